// Prints the share of a text encoder's time that goes to planning, when every call has a new shape.
//
//     planning MODEL THREADS BATCHxLENGTH...
#include "os/clock.h"

#include <stdlib.h>
#include <ulna/ulna.h>

enum { PASSES = 2, MOST_TOKENS = 4096 };

static ulna_status run(const ulna_model *model, ulna_session *session, const char *sizes,
                       ulna_error *error) {
    static const int64_t tokens[MOST_TOKENS];
    char *rest = NULL;
    const long batch = strtol(sizes, &rest, 10);
    const long length = *rest == 'x' ? strtol(rest + 1, NULL, 10) : 0;
    if (batch < 1 || length < 1 || batch > MOST_TOKENS / length) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "'%s' is not a shape such as 2x40", sizes);
    }
    const ulna_shape shape = ULNA_SHAPE(batch, length);
    const size_t size = (size_t)(batch * length) * sizeof *tokens;
    for (size_t i = 0; i < ulna_model_input_count(model); i++) {
        ULNA_TRY(ulna_session_bind_input(session, i, tokens, size, &shape, error));
    }
    return ulna_session_run(session, error);
}

int main(int count, char **words) {
    if (count < 4) {
        (void)fputs("usage: planning MODEL THREADS BATCHxLENGTH...\n", stderr);
        return 2;
    }
    const ulna_option threads = {"cpu.threads", ULNA_OPTION_TEXT, {.text = words[2]}};
    const ulna_model_options options = {.backend_options = &threads, .backend_option_count = 1};
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;
    bool failed = ulna_runtime_create(NULL, &runtime, &error) ||
                  ulna_model_load(runtime, words[1], &options, &model, &error) ||
                  ulna_session_create(model, &session, &error);
    const uint64_t start = ulna_nanoseconds();
    for (int i = 0; !failed && i < PASSES * (count - 3); i++) {
        failed = run(model, session, words[3 + (i % (count - 3))], &error);
    }
    if (failed) {
        (void)fprintf(stderr, "%s\n", error.message);
    } else {
        const uint64_t planning = ulna_session_statistics(session)->planning_nanoseconds;
        printf("%.4g\n", (double)planning / (double)(ulna_nanoseconds() - start));
    }
    ulna_session_free(session);
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return failed;
}
