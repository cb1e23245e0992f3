// The part of cmocka that the tests use, for the static musl build and for Windows: Debian's cmocka
// is a shared library for glibc. Here the first failure ends the program.
#ifndef ULNA_TESTS_STATIC_CMOCKA_H
#define ULNA_TESTS_STATIC_CMOCKA_H

#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define print_message(...) (void)printf(__VA_ARGS__)
#define print_error(...) (void)fprintf(stderr, __VA_ARGS__)
#define fail_msg(...)                                                                              \
    (print_error(__VA_ARGS__), print_error("\n%s:%d: failed\n", __FILE__, __LINE__), exit(1))

static inline bool lies_in_range(uintmax_t value, uintmax_t least, uintmax_t most) {
    return value >= least && value <= most;
}

#define assert_true(condition) ((condition) ? (void)0 : fail_msg("%s", #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) assert_true((uintmax_t)(a) != (uintmax_t)(b))
#define assert_in_range(value, least, most) assert_true(lies_in_range(value, least, most))
#define assert_ptr_equal(a, b) assert_int_equal((uintptr_t)(a), (uintptr_t)(b))
#define assert_ptr_not_equal(a, b) assert_int_not_equal((uintptr_t)(a), (uintptr_t)(b))
#define assert_null(pointer) assert_ptr_equal(pointer, NULL)
#define assert_non_null(pointer) assert_ptr_not_equal(pointer, NULL)
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_string_not_equal(a, b) assert_true(strcmp(a, b) != 0)
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)
#define assert_memory_not_equal(a, b, size) assert_true(memcmp(a, b, size) != 0)

#define test_malloc malloc
#define test_calloc calloc
#define test_free free

struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
    int (*setup_func)(void **state), (*teardown_func)(void **state);
    void *initial_state;
};

// It is common so that all of a program's files share it.
__attribute__((common)) jmp_buf end_of_test;
#define skip() (print_error("skipped\n"), longjmp(end_of_test, 1))

static inline void run_test_body(const struct CMUnitTest *test, void **state) {
    if (!setjmp(end_of_test)) {
        test->test_func(state);
    }
}

static inline int run_each_test(const struct CMUnitTest *tests, size_t count) {
    for (const struct CMUnitTest *test = tests; test < tests + count; test++) {
        void *state = test->initial_state;
        print_error("%s\n", test->name);
        assert_true(!test->setup_func || test->setup_func(&state) == 0);
        run_test_body(test, &state);
        assert_true(!test->teardown_func || test->teardown_func(&state) == 0);
    }
    return 0;
}

// clang-format off
#define cmocka_unit_test_setup_teardown(test, setup, teardown) {#test, test, setup, teardown, NULL}
// clang-format on
#define cmocka_unit_test(test) cmocka_unit_test_setup_teardown(test, NULL, NULL)
#define cmocka_set_test_filter(pattern) fail_msg("this build cannot pick '%s'", pattern)

// A group's own setup and teardown are not supported, and must be NULL.
#define _cmocka_run_group_tests(name, tests, count, setup, teardown)                               \
    (assert_true(!(setup) && !(teardown)), run_each_test(tests, count))
#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    _cmocka_run_group_tests("", tests, sizeof(tests) / sizeof *(tests), setup, teardown)

#endif
