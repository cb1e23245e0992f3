// Continues a prompt with a language model, and prints each token as soon as it is chosen.
// Tokens are numbers here. To SmolLM2, these are "The capital of France is":
//
//     generate smollm2/model.onnx 20 504 3575 282 4649 314
#include <stdlib.h>
#include <ulna/ulna.h>

enum { MOST_TOKENS = 2048 };

static int64_t tokens[MOST_TOKENS], positions[MOST_TOKENS], ones[MOST_TOKENS];

// Exporters differ in which inputs they give a model, so one that it lacks is passed over.
static ulna_status set_row(const ulna_model *model, ulna_session *session, const char *name,
                           const int64_t *values, size_t count, ulna_error *error) {
    const size_t index = ulna_model_find_input(model, name);
    if (index == SIZE_MAX) {
        return ULNA_OK;
    }
    const ulna_shape shape = ULNA_SHAPE(1, (int64_t)count);
    return ulna_session_set_input(session, index, values, count * sizeof *values, &shape, error);
}

static int64_t likeliest(const ulna_tensor *logits) {
    const float *values = logits->data;
    const size_t count = ulna_tensor_count(logits);
    size_t best = 0;
    for (size_t token = 1; token < count; token++) {
        best = values[token] > values[best] ? token : best;
    }
    return (int64_t)best;
}

// The session's cache holds the first `seen` tokens, so each run is given only the rest.
static ulna_status generate(const ulna_model *model, ulna_session *session, size_t length,
                            size_t end, ulna_error *error) {
    for (size_t seen = 0; length < end; seen = length++) {
        ULNA_TRY(set_row(model, session, "input_ids", tokens + seen, length - seen, error));
        ULNA_TRY(set_row(model, session, "position_ids", positions + seen, length - seen, error));
        ULNA_TRY(set_row(model, session, "attention_mask", ones, length, error));
        ULNA_TRY(ulna_session_run(session, error));
        const ulna_tensor *logits = ulna_session_output(session, 0);
        if (logits->type != ULNA_FLOAT32) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "this example reads only float32 logits");
        }
        tokens[length] = likeliest(logits);
        printf("%lld\n", (long long)tokens[length]);
        fflush(stdout);
    }
    return ULNA_OK;
}

int main(int argc, char **argv) {
    const long length = argc - 3;
    const long count = length > 0 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || count > MOST_TOKENS - length) {
        fprintf(stderr, "usage: generate MODEL COUNT TOKEN...   (%d in all at most)\n",
                MOST_TOKENS);
        return 2;
    }
    for (long i = 0; i < length + count; i++) {
        tokens[i] = i < length ? strtol(argv[3 + i], NULL, 10) : 0;
        positions[i] = i;
        ones[i] = 1;
    }
    const ulna_model_options options = {.states = "auto", .last_token = true};
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;

    const bool failed = ulna_runtime_create(NULL, &runtime, &error) ||
                        ulna_model_load(runtime, argv[1], &options, &model, &error) ||
                        ulna_session_create(model, &session, &error) ||
                        generate(model, session, (size_t)length, (size_t)(length + count), &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    }

    ulna_session_free(session);
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return failed;
}
