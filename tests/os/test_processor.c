// AMX belongs to the whole process: the system may refuse it, and other libraries may use it.
#include "os/processor.h"
#include "support/fixture.h"

#include <signal.h>
#include <string.h>

enum { SIZE = 64 };

// Doubles whole numbers by a product in bfloat16, and says whether that ran on the tiles.
__attribute__((unused)) static bool doubles_on_tiles(fixture *f, const char *isa) {
    static float x[SIZE][SIZE];
    static float weights[SIZE][SIZE];
    static float doubled[SIZE][SIZE];
    for (size_t i = 0; i < SIZE; i++) {
        weights[i][i] = 2;
        x[i][SIZE - 1 - i] = (float)i;
        doubled[i][SIZE - 1 - i] = (float)(2 * i);
    }
    const ulna_option option = {"cpu.isa", .value.text = isa};
    f->options = (ulna_model_options){"cpu", &option, 1, .precision = ULNA_PRECISION_BF16};
    const ulna_tensor *y = ulna_add_fully_connected(
        f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, SIZE, SIZE), x),
        fixture_constant(f, INFO(ULNA_FLOAT32, SIZE, SIZE), weights), NULL);
    expect_floats(fixture_run(f, y), SHAPE(SIZE, SIZE), doubled[0], 0);
    return strstr(ulna_model_report(f->model)->placements[0]->kernel, "tiles") != NULL;
}

#ifdef __linux__
// The tiles alone would fill this stack. It must come first, as a permission is never taken back.
static void a_model_does_without_tiles_that_are_refused(void **state) {
    static char memory[8192];
    stack_t earlier;
    assert_int_equal(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, &earlier),
                     0);
    assert_int_equal(ulna_cpu_features(ULNA_CPU_AMX), 0);
    assert_false(doubles_on_tiles(*state, "auto"));
    assert_int_equal(sigaltstack(&earlier, NULL), 0);
}
#endif

static void the_callers_configuration_of_the_tiles_is_kept(void **state) {
    if (!ulna_cpu_features(ULNA_CPU_AMX)) {
        skip();
    }
#if defined(__x86_64__)
    // Palette 1, with one tile of 3 rows of 8 bytes; and then none.
    const uint8_t configurations[2][64] = {{1, [16] = 8, [48] = 3}, {0}};
    for (size_t i = 0; i < 2; i++) {
        uint8_t found[64];
        fixture_restart(*state);
        __asm__ volatile("ldtilecfg %0" ::"m"(configurations[i]));
        assert_true(doubles_on_tiles(*state, "amx"));
        __asm__ volatile("sttilecfg %0" : "=m"(found));
        assert_memory_equal(found, configurations[i], sizeof found);
    }
#else
    (void)state;
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifdef __linux__
        FIXTURE_TEST(a_model_does_without_tiles_that_are_refused),
#endif
        FIXTURE_TEST(the_callers_configuration_of_the_tiles_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
