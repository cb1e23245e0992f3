// Times one model of one input and one output on the opencl backend, for bench/gpu.py.
//
//   gpu_runner MODEL.onnx fp32|fp16 INPUT OUTPUT [opencl.KEY=VALUE...]
//
// INPUT holds raw float32 pictures of [3, 224, 224]. It writes OUTPUT likewise, and prints JSON.
#define CL_TARGET_OPENCL_VERSION 120
#include "os/clock.h"

#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/ulna.h>

enum { PICTURE_BYTES = 3 * 224 * 224 * 4, MOST_PICTURES = 64, CLASSES = 1000 };
enum { FIRST_OPTION = 5, MOST_OPTIONS = 8, MOST_RUNS = 1000 };

static ulna_error error;
static char pictures[MOST_PICTURES * PICTURE_BYTES];
static float scores[MOST_PICTURES * CLASSES];

static void check(int failure, const char *action) {
    if (failure) {
        (void)fprintf(stderr, "cannot %s (%d): %s\n", action, failure, error.message);
        exit(1);
    }
}

static double milliseconds_since(uint64_t start) {
    return (double)(ulna_nanoseconds() - start) / 1e6;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_run(ulna_session *session) {
    static double times[MOST_RUNS];
    size_t count = 0;
    for (double total = 0; count < MOST_RUNS && total < 250; total += times[count++]) {
        const uint64_t start = ulna_nanoseconds();
        check(ulna_session_run(session, &error), "run");
        times[count] = milliseconds_since(start);
    }
    qsort(times, count, sizeof *times, by_value);
    return times[count / 2];
}

static cl_context open_gpu(cl_command_queue *queue) {
    cl_platform_id platforms[16] = {0};
    cl_device_id device = NULL;
    cl_int code = CL_DEVICE_NOT_FOUND;
    check(clGetPlatformIDs(15, platforms, NULL), "find a platform");
    for (size_t i = 0; platforms[i] && code != CL_SUCCESS; i++) {
        code = clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    }
    check(code, "find a GPU");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    check(code, "make a context");
    *queue = clCreateCommandQueue(context, device, 0, &code);
    check(code, "make a queue");
    return context;
}

static ulna_session *open_session(int count, char **words, cl_context context) {
    ulna_option given[MOST_OPTIONS + 1] = {
        {"opencl.context", ULNA_OPTION_POINTER, {.pointer = context}}};
    ulna_model_options options = {"opencl", given, 1};
    options.precision = strcmp(words[2], "fp16") == 0 ? ULNA_PRECISION_FP16 : ULNA_PRECISION_FP32;
    for (int i = FIRST_OPTION; i < count; i++) {
        ulna_option *option = &given[options.backend_option_count++];
        option->name = strsep(&words[i], "=");
        option->value.text = words[i];
    }
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    check(ulna_runtime_create(NULL, &runtime, &error), "start");
    check(ulna_model_load(runtime, words[1], &options, &model, &error), "load the model");
    check(ulna_session_create(model, &session, &error), "make a session");
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return session;
}

static ulna_buffer *on_device(ulna_session *session, cl_context context, void *data, size_t size,
                              cl_mem *memory) {
    cl_int code = CL_SUCCESS;
    ulna_buffer *buffer = NULL;
    *memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, data, &code);
    check(code, "make a buffer");
    check(ulna_buffer_from_handle(session, "opencl", *memory, size, &buffer, &error), "import it");
    return buffer;
}

int main(int count, char **words) {
    check(count < FIRST_OPTION || count > FIRST_OPTION + MOST_OPTIONS, "follow the arguments");
    FILE *file = fopen(words[3], "rb");
    check(!file, "read the input");
    const size_t batch = fread(pictures, PICTURE_BYTES, MOST_PICTURES, file);
    const size_t size = batch * PICTURE_BYTES;
    const size_t scores_size = batch * CLASSES * sizeof *scores;
    const ulna_shape shape = ULNA_SHAPE((int64_t)batch, 3, 224, 224);
    (void)fclose(file);

    uint64_t start = ulna_nanoseconds();
    cl_command_queue queue = NULL;
    cl_context context = open_gpu(&queue);
    const double driver = milliseconds_since(start);

    start = ulna_nanoseconds();
    ulna_session *session = open_session(count, words, context);
    const double load = milliseconds_since(start);
    check(ulna_session_bind_input(session, 0, pictures, size, &shape, &error), "bind the input");
    check(ulna_session_run(session, &error), "run");
    const double first = milliseconds_since(start);
    const double with_transfers = median_run(session);

    cl_mem memories[2];
    ulna_buffer *input = on_device(session, context, pictures, size, &memories[0]);
    ulna_buffer *output = on_device(session, context, scores, scores_size, &memories[1]);
    check(ulna_session_bind_input_buffer(session, 0, input, &shape, &error), "bind the input");
    check(ulna_session_bind_output_buffer(session, 0, output, &error), "bind the output");
    const double on_card = median_run(session);

    check(clEnqueueReadBuffer(queue, memories[1], CL_TRUE, 0, scores_size, scores, 0, NULL, NULL),
          "read the output");
    file = fopen(words[4], "wb");
    check(!file || fwrite(scores, scores_size, 1, file) != 1 || fclose(file), "write the output");
    printf("{\"driver_ms\": %g, \"load_ms\": %g, \"first_result_ms\": %g, \"on_card_ms\": %g, "
           "\"with_transfers_ms\": %g}\n",
           driver, load, first, on_card, with_transfers);
    ulna_session_free(session);
    return 0;
}
