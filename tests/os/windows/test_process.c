// What the library takes from the process and the thread: affinity, variables, locale, x87, stack.
#include "os/cores.h"
#include "os/float_mode.h"
#include "os/text.h"
#include "os/thread_count.h"
#include "support/fixture.h"

#include <fenv.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <windows.h>

static void the_default_count_obeys_the_variable_and_the_affinity(void **state) {
    (void)state;
    size_t count = 0;
    ulna_error error;
    SetEnvironmentVariableA("ULNA_THREADS", "5");
    assert_int_equal(ulna_default_thread_count(&count, &error), ULNA_OK);
    assert_int_equal(count, 5);
    SetEnvironmentVariableA("ULNA_THREADS", "two");
    assert_int_equal(ulna_default_thread_count(&count, &error), ULNA_INVALID_ARGUMENT);
    SetEnvironmentVariableA("ULNA_THREADS", NULL);

    DWORD_PTR own = 0;
    DWORD_PTR all = 0;
    assert_true(GetProcessAffinityMask(GetCurrentProcess(), &own, &all));
    assert_true(ulna_processor_count() > 1 || __builtin_popcountll(own) == 1);
    assert_true(SetProcessAffinityMask(GetCurrentProcess(), own & (0 - own)));
    assert_int_equal(ulna_default_thread_count(&count, &error), ULNA_OK);
    assert_int_equal(count, 1);
    assert_true(SetProcessAffinityMask(GetCurrentProcess(), own));
}

static void a_real_has_a_point_in_any_locale(void **state) {
    (void)state;
    assert_non_null(setlocale(LC_NUMERIC, "German"));
    char *end = NULL;
    assert_true(ulna_parse_real("1.5e1", &end) == 15 && !*end);
    assert_true(ulna_parse_real("1,5", &end) == 1 && *end == ',');
    assert_true(isinf(ulna_parse_real("inf", &end)) && !*end);
    assert_non_null(setlocale(LC_NUMERIC, "C"));
}

static void the_float_mode_reaches_the_mathematical_library(void **state) {
    (void)state;
    volatile float number = 2.25F;
    float (*volatile round_by_mode)(float) = nearbyintf;
    assert_int_equal(fesetround(FE_UPWARD), 0);
    const uint64_t callers = ulna_swap_float_mode(ULNA_FLUSHING_FLOAT_MODE);
    assert_true(round_by_mode(number) == 2);
    ulna_swap_float_mode(callers);
    assert_true(round_by_mode(number) == 3);
    assert_int_equal(fesetround(FE_TONEAREST), 0);
}

// The kernels count on this of the compiler, though it cannot align the stack itself.
static __attribute__((noinline)) uintptr_t misalignment_of_variable(volatile char *padding) {
    _Alignas(64) volatile char line[64];
    line[0] = *padding;
    volatile uintptr_t place = (uintptr_t)line;
    return place % 64;
}

static void a_variable_on_the_stack_gets_the_alignment_that_it_asks_for(void **state) {
    (void)state;
    for (size_t i = 0; i < 8; i++) {
        char *padding = __builtin_alloca(1 + (16 * i));
        *padding = 0;
        assert_int_equal(misalignment_of_variable(padding), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_count_obeys_the_variable_and_the_affinity),
        cmocka_unit_test(a_real_has_a_point_in_any_locale),
        cmocka_unit_test(the_float_mode_reaches_the_mathematical_library),
        cmocka_unit_test(a_variable_on_the_stack_gets_the_alignment_that_it_asks_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
