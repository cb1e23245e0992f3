// Eight threads on one model, while others come and go. It is meant for ThreadSanitizer too.
#include "reliability/subject.h"

#include <pthread.h>

enum { THREADS = 8, CHURNING = 2 };

typedef struct worker {
    pthread_t thread;
    const fixture *f;
    const uint64_t *expected; // by size
    size_t number, wrong;
    ulna_session *session;
} worker;

static void check(worker *self, ulna_session *session, size_t turn) {
    const size_t size = ((turn * 7) + self->number) % SUBJECT_SIZES;
    self->wrong += !session || run_subject(session, size) != self->expected[size];
}

static void *keep_running(void *argument) {
    worker *self = argument;
    for (size_t turn = 0; turn < repeats(6, 300); turn++) {
        check(self, self->session, turn);
    }
    ulna_session_free(self->session); // the last of these frees the model
    return NULL;
}

// The model is gone before its session runs.
static void *churn(void *argument) {
    worker *self = argument;
    for (size_t turn = 0; turn < repeats(3, 100); turn++) {
        ulna_model *model = NULL;
        ulna_session *session = NULL;
        self->wrong += ulna_optimize(self->f->network, &self->f->options, &model, NULL) ||
                       ulna_session_create(model, &session, NULL);
        ulna_model_free(model);
        check(self, session, turn);
        ulna_session_free(session);
    }
    return NULL;
}

static void threads_share_a_model_while_others_are_made_and_freed(void **state) {
    fixture *f = *state;
    build_subject(f);
    fixture_optimize(f);
    uint64_t expected[SUBJECT_SIZES];
    for (size_t size = 0; size < SUBJECT_SIZES; size++) {
        expected[size] = run_subject(f->session, size);
        assert_true(expected[size]);
    }
    worker workers[THREADS + CHURNING];
    for (size_t i = 0; i < THREADS + CHURNING; i++) {
        workers[i] = (worker){.f = f, .expected = expected, .number = i};
        if (i < THREADS) {
            expect_ok(f, ulna_session_create(f->model, &workers[i].session, &f->error));
        }
        assert_int_equal(pthread_create(&workers[i].thread, NULL,
                                        i < THREADS ? keep_running : churn, &workers[i]),
                         0);
    }
    ulna_session_free(f->session);
    ulna_model_free(f->model);
    f->session = NULL;
    f->model = NULL;
    size_t wrong = 0;
    for (size_t i = 0; i < THREADS + CHURNING; i++) {
        pthread_join(workers[i].thread, NULL);
        wrong += workers[i].wrong;
    }
    assert_int_equal(wrong, 0);
}

static void *cancel(void *session) {
    ulna_session_cancel(session);
    return NULL;
}

static void a_cancel_from_another_thread_ends_exactly_one_run(void **state) {
    fixture *f = *state;
    build_subject(f);
    fixture_optimize(f);
    const uint64_t expected = run_subject(f->session, SUBJECT_SIZES - 1);
    for (size_t turn = 0; turn < repeats(3, 100); turn++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, cancel, f->session), 0);
        const uint64_t first = run_subject(f->session, SUBJECT_SIZES - 1);
        pthread_join(thread, NULL);
        const uint64_t second = run_subject(f->session, SUBJECT_SIZES - 1);
        assert_true((first == 0 && second == expected) || (first == expected && second == 0));
    }
}

#ifdef __GLIBC__
static void a_session_that_can_start_no_thread_gives_the_same_result(void **state) {
    fixture *f = *state;
    build_subject(f);
    fixture_optimize(f);
    const uint64_t expected = run_subject(f->session, SUBJECT_SIZES - 1);
    fixture_optimize(f);
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, SIZE_MAX / 2 & ~(size_t)0xFFFF);
    pthread_setattr_default_np(&impossible);
    const uint64_t found = run_subject(f->session, SUBJECT_SIZES - 1);
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&impossible);
    pthread_attr_destroy(&usual);
    assert_true(found && found == expected);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(threads_share_a_model_while_others_are_made_and_freed),
        FIXTURE_TEST(a_cancel_from_another_thread_ends_exactly_one_run),
#ifdef __GLIBC__
        FIXTURE_TEST(a_session_that_can_start_no_thread_gives_the_same_result),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
