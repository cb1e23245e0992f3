// The Fourier transform, against the sum that defines it.
#include "support/fixture.h"

#include <math.h>

enum { LONGEST = 40 };

static void every_length_agrees_with_the_defining_sum(void **state) {
    fixture *f = *state;
    uint64_t seed = 1;
    for (int n = 1; n <= LONGEST; n++) {
        float x[2 * LONGEST];
        float expected[2 * LONGEST] = {0};
        for (int t = 0; t < 2 * n; t += 2) {
            x[t] = random_float(&seed);
            x[t + 1] = random_float(&seed);
            for (int k = 0; k < n; k++) {
                const double angle = -M_PI * k * t / n;
                expected[2 * k] += (float)((x[t] * cos(angle)) - (x[t + 1] * sin(angle)));
                expected[(2 * k) + 1] += (float)((x[t] * sin(angle)) + (x[t + 1] * cos(angle)));
            }
        }
        const ulna_tensor *signal = fixture_input(f, INFO(ULNA_FLOAT32, n, 2), x);
        expect_floats(fixture_run(f, ulna_add_dft(f->network, NULL, signal, NULL, NULL, NULL)),
                      SHAPE(n, 2), expected, 1e-5F);
        fixture_restart(f);
    }
}

static void a_one_sided_inverse_restores_the_signal(void **state) {
    fixture *f = *state;
    const float x[] = {3, -1, 4, 1, -5, 9, 2, 6, -5, 3};
    for (int n = 2; n <= 5; n++) {
        const ulna_tensor *y = fixture_input(f, INFO(ULNA_FLOAT32, n, 2, 1), x);
        const ulna_tensor *axis = INTEGERS(f, 0);
        y = ulna_add_dft(f->network, NULL, y, axis, NULL, &(ulna_dft_desc){false, true});
        y = ulna_add_dft(f->network, NULL, y, axis, n % 2 ? INTEGERS(f, n) : NULL,
                         &(ulna_dft_desc){true, true});
        expect_floats(fixture_run(f, y), SHAPE(n, 2, 1), x, 1e-5F);
        fixture_restart(f);
    }
}

static void expect_dft_refused(fixture *f, int parts, int axis, int64_t length, const char *part) {
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 4, parts), NULL);
    ulna_add_dft(f->network, NULL, x, INTEGERS(f, axis), INTEGERS(f, length),
                 &(ulna_dft_desc){.one_sided = true});
    expect_refused(f, part);
}

static void impossible_transforms_are_refused(void **state) {
    expect_dft_refused(*state, 3, 0, 4, "1 (real) or 2 (complex)");
    expect_dft_refused(*state, 2, 0, 4, "needs a real signal");
    expect_dft_refused(*state, 1, -1, 4, "is not transformed");
    expect_dft_refused(*state, 1, 0, 0, "the length must be from 1");
    expect_dft_refused(*state, 1, 0, INT64_MAX, "the length must be from 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_length_agrees_with_the_defining_sum),
        FIXTURE_TEST(a_one_sided_inverse_restores_the_signal),
        FIXTURE_TEST(impossible_transforms_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
