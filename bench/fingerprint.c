// Runs a model on one thread and on seeded bytes, so that two builds can be compared. Prints a hash
// of the outputs, and the milliseconds of the fastest run.
//
//     fingerprint MODEL ISA RUNS
#include <stdlib.h>
#include <time.h>
#include <ulna/ulna.h>

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((double)now.tv_sec * 1e3) + ((double)now.tv_nsec / 1e6);
}

static ulna_status feed(const ulna_model *model, ulna_session *session, ulna_error *error) {
    uint32_t seed = 1;
    for (size_t i = 0; i < ulna_model_input_count(model); i++) {
        const size_t size = ulna_tensor_bytes(ulna_model_input(model, i)->tensor);
        uint8_t *bytes = malloc(size);
        if (!bytes) {
            return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
        }
        for (size_t at = 0; at < size; at++) {
            seed = (seed * 1664525U) + 1013904223U;
            bytes[at] = (uint8_t)(seed >> 24);
        }
        const ulna_status status = ulna_session_set_input(session, i, bytes, size, NULL, error);
        free(bytes);
        ULNA_TRY(status);
    }
    return ULNA_OK;
}

// FNV-1a
static uint64_t hash_outputs(const ulna_model *model, ulna_session *session) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t i = 0; i < ulna_model_output_count(model); i++) {
        const ulna_tensor *output = ulna_session_output(session, i);
        for (size_t at = 0; at < ulna_tensor_bytes(output); at++) {
            hash = (hash ^ ((const uint8_t *)output->data)[at]) * 0x100000001B3U;
        }
    }
    return hash;
}

static ulna_status measure(const ulna_model *model, ulna_session *session, long runs,
                           ulna_error *error) {
    ULNA_TRY(feed(model, session, error));
    ULNA_TRY(ulna_session_run(session, error));
    double fastest = 0;
    for (long run = 0; run < runs; run++) {
        const double start = milliseconds();
        ULNA_TRY(ulna_session_run(session, error));
        const double taken = milliseconds() - start;
        fastest = run == 0 || taken < fastest ? taken : fastest;
    }
    printf("%016llx %.3f\n", (unsigned long long)hash_outputs(model, session), fastest);
    return ULNA_OK;
}

int main(int count, char **words) {
    if (count != 4) {
        (void)fputs("usage: fingerprint MODEL ISA RUNS\n", stderr);
        return 2;
    }
    const ulna_option settings[] = {{"cpu.isa", ULNA_OPTION_TEXT, {.text = words[2]}},
                                    {"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 1}}};
    const ulna_model_options options = {"cpu", settings, 2};
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;
    const bool failed = ulna_runtime_create(NULL, &runtime, &error) ||
                        ulna_model_load(runtime, words[1], &options, &model, &error) ||
                        ulna_session_create(model, &session, &error) ||
                        measure(model, session, strtol(words[3], NULL, 10), &error);
    if (failed) {
        (void)fprintf(stderr, "%s\n", error.message);
    }
    ulna_session_free(session);
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return failed;
}
