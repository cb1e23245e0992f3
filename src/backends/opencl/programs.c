#include "backends/opencl/programs.h"

#include "backends/opencl/cache.h"
#include "backends/opencl/hopper.h"
#include "base/errors.h"

#include <string.h>

typedef struct build_options {
    char text[96];
} build_options;

// Some drivers print their warnings, and the library must not.
static build_options options_for(const opencl_model *model, const opencl_call *call) {
    build_options options;
    (void)snprintf(options.text, sizeof options.text, "-w -DFAST_MATH=%d -DNVIDIA=%d%s",
                   model->fast_math, model->matrix_units,
                   call->divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    return options;
}

ulna_hash ulna_opencl_program_key(const opencl_model *model, const opencl_call *call) {
    ulna_hash key = {0};
    ulna_hash_text(&key, call->source->checksum);
    ulna_hash_bytes(&key, call->defines, call->defines_length);
    ulna_hash_text(&key, options_for(model, call).text);
    return key;
}

static cl_int build(const opencl_model *model, const opencl_call *call, cl_program program) {
    const opencl_device *device = model->device;
    return device->cl->BuildProgram(program, 1, &device->id, options_for(model, call).text, NULL,
                                    NULL);
}

// NULL if the driver refuses it.
static cl_program from_binary(const opencl_model *model, const opencl_call *call,
                              ulna_bytes binary) {
    const opencl_device *device = model->device;
    const unsigned char *data = binary.data;
    cl_program program = device->cl->CreateProgramWithBinary(device->context, 1, &device->id,
                                                             &binary.size, &data, NULL, NULL);
    if (program && build(model, call, program) != CL_SUCCESS) {
        device->cl->ReleaseProgram(program);
        return NULL;
    }
    return program;
}

// NULL if there is none, or the driver refuses it.
static cl_program load(const opencl_model *model, const opencl_call *call, ulna_hash key) {
    ulna_bytes binary;
    ulna_blob *file = ulna_opencl_cache_load(model, key, &binary);
    cl_program program = file ? from_binary(model, call, binary) : NULL;
    ulna_blob_release(file);
    return program;
}

// New memory with two zeros after its `size` bytes, or NULL. A program has an entry for each device
// of its context, but was built for one.
static char *binary_of(const opencl_model *model, cl_program program, size_t *size) {
    enum { MOST_DEVICES = 64 };
    const opencl_api *cl = model->device->cl;
    size_t sizes[MOST_DEVICES] = {0};
    char *binaries[MOST_DEVICES] = {0};
    size_t used = 0;
    if (cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &used)) {
        return NULL;
    }
    size_t built = 0;
    while (built + 1 < MOST_DEVICES && !sizes[built]) {
        built++;
    }
    *size = sizes[built];
    binaries[built] = ulna_allocate_zeroed(&model->host->allocator, *size + 2, 1);
    if (binaries[built] &&
        cl->GetProgramInfo(program, CL_PROGRAM_BINARIES, used, (void *)binaries, NULL)) {
        ulna_release(&model->host->allocator, binaries[built]);
        return NULL;
    }
    return binaries[built];
}

static void store(const opencl_model *model, ulna_hash key, cl_program program) {
    size_t size = 0;
    char *binary = binary_of(model, program, &size);
    if (binary) {
        ulna_opencl_cache_store(model, key, (ulna_bytes){binary, size});
    }
    ulna_release(&model->host->allocator, binary);
}

static void append_log(const opencl_device *device, cl_program program, ulna_error *error) {
    size_t size = 0;
    device->cl->GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = ulna_allocate_zeroed(device->arena.allocator, size + 1, 1);
    if (log) {
        device->cl->GetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
        ulna_error_append(error, ": %s", log);
    }
    ulna_release(device->arena.allocator, log);
}

static ulna_status compile(const opencl_model *model, const opencl_call *call, cl_program *program,
                           ulna_error *error) {
    const opencl_device *device = model->device;
    const char *texts[1 + OPENCL_MOST_PARTS] = {call->defines};
    cl_uint count = 1;
    for (; count <= OPENCL_MOST_PARTS && call->source->parts[count - 1]; count++) {
        texts[count] = call->source->parts[count - 1];
    }
    cl_int code = CL_SUCCESS;
    *program = device->cl->CreateProgramWithSource(device->context, count, texts, NULL, &code);
    ULNA_TRY(ulna_opencl_check(code, "make a program", error));
    const ulna_status status = ulna_opencl_check(build(model, call, *program), "compile it", error);
    if (status != ULNA_OK) {
        append_log(device, *program, error);
        device->cl->ReleaseProgram(*program);
    }
    return status;
}

// Any failure is ULNA_UNSUPPORTED, so that the layer takes another kernel.
static ulna_status compile_for_hopper(const opencl_model *model, const opencl_call *call,
                                      cl_program *program, ulna_error *error) {
    cl_program plain = NULL;
    if (compile(model, call, &plain, error) != ULNA_OK) {
        return error->status = ULNA_UNSUPPORTED;
    }
    size_t size = 0;
    char *ptx = binary_of(model, plain, &size);
    model->device->cl->ReleaseProgram(plain);
    *program = ptx && ulna_opencl_retarget_to_hopper(ptx)
                   ? from_binary(model, call, (ulna_bytes){ptx, strlen(ptx) + 1})
                   : NULL;
    ulna_release(&model->host->allocator, ptx);
    return *program ? ULNA_OK
                    : ULNA_FAIL(error, ULNA_UNSUPPORTED, "the driver takes no code for sm_90a");
}

static bool remember(ulna_map *map, ulna_hash key, const void *value) {
    const void *copy = ulna_arena_copy(map->arena, &key, sizeof key);
    return copy && ulna_map_set(map, (ulna_bytes){copy, sizeof key}, value);
}

static ulna_status find_program(const opencl_model *model, const opencl_call *call, ulna_hash key,
                                cl_program *program, ulna_error *error) {
    opencl_device *device = model->device;
    *program = ulna_map_get(&device->programs, (ulna_bytes){&key, sizeof key});
    if (*program) {
        return ULNA_OK;
    }
    *program = load(model, call, key);
    if (!*program) {
        ULNA_TRY((call->is_for_hopper ? compile_for_hopper : compile)(model, call, program, error));
        if (*model->cache) {
            store(model, key, *program);
        }
    }
    if (!ulna_list_append(&device->all_programs, &device->arena, *program)) {
        device->cl->ReleaseProgram(*program);
        return ulna_out_of_memory(error);
    }
    return remember(&device->programs, key, *program) ? ULNA_OK : ulna_out_of_memory(error);
}

static ulna_status make_kernel(opencl_session *session, const opencl_call *call, ulna_hash key,
                               opencl_kernel *kernel, ulna_error *error) {
    opencl_device *device = session->model->device;
    cl_program program = NULL;
    ulna_mutex_lock(&device->lock);
    const ulna_status status = find_program(session->model, call, key, &program, error);
    ulna_mutex_unlock(&device->lock);
    ULNA_TRY(status);
    cl_int code = CL_SUCCESS;
    kernel->handle = session->cl->CreateKernel(program, call->source->name, &code);
    ULNA_TRY(ulna_opencl_check(code, "load it", error));
    if (!ulna_list_append(&session->all_kernels, &session->arena, kernel->handle)) {
        session->cl->ReleaseKernel(kernel->handle);
        return ulna_out_of_memory(error);
    }
    code =
        session->cl->GetKernelWorkGroupInfo(kernel->handle, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                            sizeof(size_t), &kernel->largest_group, NULL);
    ULNA_TRY(ulna_opencl_check(code, "ask for its limits", error));
    cl_ulong local_memory = 0;
    session->cl->GetKernelWorkGroupInfo(kernel->handle, device->id, CL_KERNEL_LOCAL_MEM_SIZE,
                                        sizeof local_memory, &local_memory, NULL);
    // Tiles for matrix units are already chosen to fit.
    return local_memory <= device->local_memory || device->has_matrix_units
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_UNSUPPORTED,
                           "it needs more local memory than the device's %zu bytes",
                           device->local_memory);
}

ulna_status ulna_opencl_kernel(opencl_session *session, const opencl_call *call,
                               const opencl_kernel **kernel, ulna_error *error) {
    const ulna_hash key = ulna_opencl_program_key(session->model, call);
    *kernel = ulna_map_get(&session->kernels, (ulna_bytes){&key, sizeof key});
    if (*kernel) {
        return ULNA_OK;
    }
    opencl_kernel made;
    ULNA_TRY(ulna_error_within(error, make_kernel(session, call, key, &made, error), "kernel %s",
                               call->source->name));
    *kernel = ulna_arena_copy(&session->arena, &made, sizeof made);
    return *kernel && remember(&session->kernels, key, *kernel) ? ULNA_OK
                                                                : ulna_out_of_memory(error);
}

void ulna_opencl_release_kernels(const opencl_session *session) {
    for (size_t i = 0; i < session->all_kernels.count; i++) {
        session->cl->ReleaseKernel(session->all_kernels.items[i]);
    }
}
