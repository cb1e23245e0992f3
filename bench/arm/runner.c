// Runs a model with one input twice on one thread, and marks the second run for counter.c.
//
//     arm_runner MODEL INPUT OUTPUT [libLiteRt.so]
//
// INPUT and OUTPUT, the model's first, are raw bytes. With a library, LiteRT runs the model.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/ulna.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 26, MOST_OUTPUTS = 16, RUNS = 2 };

typedef struct job {
    const char *model, *output;
    ulna_bytes input;
} job;

static void require(bool holds, const char *what) {
    if (!holds) {
        (void)fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void mark(int run) {
    if (run == RUNS - 1) {
        (void)getppid();
    }
}

static void save(const job *work, const void *data, size_t size) {
    FILE *file = fopen(work->output, "wb");
    require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, work->output);
}

static void run_ulna(const job *work) {
    const ulna_option threads = {"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 1}};
    const ulna_option cache = {"cpu.cache_kib", ULNA_OPTION_INTEGER, {.integer = 512}};
    const ulna_model_options options = {NULL, (ulna_option[]){threads, cache}, 2};
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;
    require(!ulna_runtime_create(NULL, &runtime, &error) &&
                !ulna_model_load(runtime, work->model, &options, &model, &error) &&
                !ulna_session_create(model, &session, &error) &&
                !ulna_session_set_input(session, 0, work->input.data, work->input.size,
                                        &ulna_model_input(model, 0)->tensor->typical_shape, &error),
            error.message);
    for (int run = 0; run < RUNS; run++) {
        mark(run);
        require(!ulna_session_run(session, &error), error.message);
        mark(run);
    }
    const ulna_tensor *output = ulna_session_output(session, 0);
    save(work, output->data, ulna_tensor_bytes(output));
}

// ---- LiteRT. Its wheel has no headers. Each of these functions takes up to six handles, pointers
// and integers, which are all passed alike, and returns 0 for success.

typedef int litert_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

typedef struct litert {
    void *library;
    uintptr_t environment, signature, compiled;
} litert;

#define AT(variable) ((uintptr_t)(&(variable)))
#define CALL(peer, name, ...) call(peer, "LiteRt" name, (uintptr_t[6]){__VA_ARGS__})

enum { LITERT_CPU = 1, LITERT_READ_WRITE = 2 };

static void call(const litert *peer, const char *name, const uintptr_t with[6]) {
    litert_function *function = (litert_function *)dlsym(peer->library, name);
    require(function && !function(with[0], with[1], with[2], with[3], with[4], with[5]), name);
}

static uintptr_t make_buffer(const litert *peer, bool is_input, size_t index) {
    uintptr_t tensor = 0;
    uintptr_t needs = 0;
    uintptr_t buffer = 0;
    uint64_t type[32]; // more than a LiteRtRankedTensorType
    if (is_input) {
        CALL(peer, "GetSignatureInputTensorByIndex", peer->signature, index, AT(tensor));
        CALL(peer, "GetCompiledModelInputBufferRequirements", peer->compiled, 0, index, AT(needs));
    } else {
        CALL(peer, "GetSignatureOutputTensorByIndex", peer->signature, index, AT(tensor));
        CALL(peer, "GetCompiledModelOutputBufferRequirements", peer->compiled, 0, index, AT(needs));
    }
    CALL(peer, "GetRankedTensorType", tensor, AT(type));
    CALL(peer, "CreateManagedTensorBufferFromRequirements", peer->environment, AT(type), needs,
         AT(buffer));
    return buffer;
}

static void run_litert(const job *work, const char *library) {
    litert peer = {dlopen(library, RTLD_NOW)};
    require(peer.library, library);
    uintptr_t model = 0;
    uintptr_t options = 0;
    size_t output_count = 0;
    CALL(&peer, "CreateEnvironment", 0, 0, AT(peer.environment));
    CALL(&peer, "CreateModelFromFile", peer.environment, (uintptr_t)work->model, AT(model));
    CALL(&peer, "CreateOptions", AT(options));
    CALL(&peer, "SetOptionsHardwareAccelerators", options, LITERT_CPU);
    CALL(&peer, "CreateCompiledModel", peer.environment, model, options, AT(peer.compiled));
    CALL(&peer, "GetModelSignature", model, 0, AT(peer.signature));
    CALL(&peer, "GetNumSignatureOutputs", peer.signature, AT(output_count));
    require(output_count <= MOST_OUTPUTS, "too many outputs");
    uintptr_t input = make_buffer(&peer, true, 0);
    uintptr_t outputs[MOST_OUTPUTS] = {0};
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = make_buffer(&peer, false, i);
    }
    void *data = NULL;
    CALL(&peer, "LockTensorBuffer", input, AT(data), LITERT_READ_WRITE);
    require(data, "the input has no memory");
    memcpy(data, work->input.data, work->input.size);
    CALL(&peer, "UnlockTensorBuffer", input);
    for (int run = 0; run < RUNS; run++) {
        mark(run);
        CALL(&peer, "RunCompiledModel", peer.compiled, 0, 1, AT(input), output_count, AT(outputs));
        mark(run);
    }
    size_t size = 0;
    CALL(&peer, "GetTensorBufferPackedSize", outputs[0], AT(size));
    CALL(&peer, "LockTensorBuffer", outputs[0], AT(data), LITERT_READ_WRITE);
    save(work, data, size);
}

int main(int count, char **words) {
    static char input[MOST_BYTES];
    require(count == 4 || count == 5, "usage: arm_runner MODEL INPUT OUTPUT [libLiteRt.so]");
    FILE *file = fopen(words[2], "rb");
    require(file, words[2]);
    const job work = {words[1], words[3], {input, fread(input, 1, sizeof input, file)}};
    (void)fclose(file);
    if (count == 5) {
        run_litert(&work, words[4]);
    } else {
        run_ulna(&work);
    }
    return 0;
}
