// Memory stays flat however long a session lives, and a session outlives any failed allocation.
#include "reliability/subject.h"

enum { SETTLING_RUNS = 4 * SUBJECT_SIZES };

static void memory_is_flat_while_shapes_change(void **state) {
    fixture *f = *state;
    build_subject(f);
    fixture_optimize(f);
    uint64_t expected[SUBJECT_SIZES] = {0};
    uint64_t seed = 1;
    size_t live = 0;
    size_t arena_bytes = 0;
    for (size_t run = 0; run < repeats(2 * SETTLING_RUNS, 100000); run++) {
        const size_t size = run < SUBJECT_SIZES ? run : random_below(&seed, SUBJECT_SIZES);
        const uint64_t found = run_subject(f->session, size);
        expected[size] = expected[size] ? expected[size] : found;
        assert_true(found && found == expected[size]);
        if (run == SETTLING_RUNS) {
            live = f->live;
            arena_bytes = ulna_session_statistics(f->session)->arena_bytes;
        }
    }
    assert_int_equal(f->live, live);
    assert_int_equal(ulna_session_statistics(f->session)->arena_bytes, arena_bytes);
}

static void a_session_runs_again_after_any_failed_allocation(void **state) {
    fixture *f = *state;
    build_subject(f);
    fixture_optimize(f);
    const uint64_t expected = run_subject(f->session, 2);
    for (size_t n = 1; f->allocations >= f->failing; n++) {
        ulna_session_trim(f->session);
        f->failing = f->allocations + n;
        const uint64_t first = run_subject(f->session, 2);
        assert_true(first == expected || (first == 0 && f->allocations >= f->failing));
        assert_true(run_subject(f->session, 2) == expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(memory_is_flat_while_shapes_change),
        FIXTURE_TEST(a_session_runs_again_after_any_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
