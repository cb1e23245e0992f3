// NaN and infinities give what the headers say, on `cpu` as on `ref`.
#include "support/layers.h"

#include <math.h>

enum { WINDOWS = 5, CHANNELS = 19 };

// Each window is a row of two pixels, whose channels are all alike.
static void expect_maxima(fixture *f, const char *backends, bool is_global, bool follows_conv) {
    static const float pairs[WINDOWS][2] = {
        {NAN, NAN}, {-INFINITY, -INFINITY}, {NAN, -INFINITY}, {NAN, 1}, {1, NAN}};
    static const float maxima[WINDOWS] = {NAN, -INFINITY, -INFINITY, 1, 1};
    float values[WINDOWS * 2 * CHANNELS];
    float expected[WINDOWS * CHANNELS];
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        values[i] = pairs[i / CHANNELS / 2][i / CHANNELS % 2];
        expected[i / 2] = maxima[i / CHANNELS / 2];
    }
    fixture_restart(f);
    f->options.backends = backends;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, WINDOWS, 1, 2, CHANNELS), values);
    if (follows_conv) {
        float ones[CHANNELS];
        for (size_t i = 0; i < CHANNELS; i++) {
            ones[i] = 1;
        }
        const ulna_tensor *weights =
            fixture_constant(f, INFO(ULNA_FLOAT32, CHANNELS, 1, 1, 1), ones);
        x = ulna_add_conv(f->network, NULL, x, weights, NULL,
                          &(ulna_conv_desc){.groups = CHANNELS});
    }
    const ulna_pool_desc pool = {ULNA_POOL_MAX, .size = {!is_global, is_global ? 0 : 2},
                                 .global = is_global};
    expect_floats(fixture_run(f, ulna_add_pool(f->network, NULL, x, &pool)),
                  SHAPE(WINDOWS, 1, 1, CHANNELS), expected, 0);
}

static void max_pooling_gives_nan_only_for_a_window_of_nothing_else(void **state) {
    for (int variant = 0; variant < 8; variant++) {
        expect_maxima(*state, variant & 4 ? "cpu" : "ref", variant & 2, variant & 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(max_pooling_gives_nan_only_for_a_window_of_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
