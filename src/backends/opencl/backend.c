// The opencl backend's table, options and contexts.
#include "backends/opencl/programs.h"
#include "backends/opencl/stages.h"
#include "os/file.h"

#include <string.h>

enum { DEVICE, CONTEXT, FAST_MATH, MATRIX_UNITS, TUNING, CACHE, LIBRARY };

static const ulna_option_spec options[] = {
    [DEVICE] = {{"device", ULNA_OPTION_TEXT, {.text = "auto"}},
                "auto, gpu, cpu, a device's number from 0, or part of its name",
                .ignored_by_cache = true},
    [CONTEXT] = {{"context", ULNA_OPTION_POINTER, {.pointer = NULL}},
                 "a cl_context of the caller's, so that its buffers can be bound",
                 .ignored_by_cache = true},
    [FAST_MATH] = {{"fast_math", ULNA_OPTION_FLAG, {.flag = false}},
                   "allow faster float kernels that are less accurate",
                   .ignored_by_cache = true},
    [MATRIX_UNITS] = {{"matrix_units", ULNA_OPTION_FLAG, {.flag = true}},
                      "use the matrix units of NVIDIA's GPUs in place of the portable kernels"},
    [TUNING] = {{"tuning", ULNA_OPTION_TEXT, {.text = "none"}},
                "time the likeliest kernels for each layer, or all of them, and keep the fastest",
                "none|quick|full",
                .ignored_by_cache = true},
    [CACHE] = {{"cache", ULNA_OPTION_TEXT, {.text = ""}},
               "a folder for compiled programs and tuning results; by default, the model's cache",
               .ignored_by_cache = true},
    [LIBRARY] = {{"library", ULNA_OPTION_TEXT, {.text = ""}},
                 "the path or name of the OpenCL loader or driver, if it is not a usual one",
                 .ignored_by_cache = true},
};

typedef struct opencl_runtime {
    const ulna_host *host;
    ulna_mutex lock;
    opencl_device *devices; // those in contexts of the backend's own
} opencl_runtime;

static ulna_status open_runtime(const ulna_host *host, void **runtime, ulna_error *error) {
    opencl_runtime *self = ulna_allocate(&host->allocator, sizeof *self);
    ULNA_NEED_MEMORY(self, error);
    *self = (opencl_runtime){host};
    ulna_mutex_init(&self->lock);
    *runtime = self;
    return ULNA_OK;
}

static void close_runtime(void *runtime) {
    opencl_runtime *self = runtime;
    for (opencl_device *device = self->devices, *next = NULL; device; device = next) {
        next = device->next;
        ulna_opencl_close_device(device);
    }
    ulna_mutex_destroy(&self->lock);
    ulna_release(&self->host->allocator, self);
}

static ulna_status take_device(opencl_runtime *runtime, const ulna_option *values,
                               opencl_device **device, ulna_error *error) {
    cl_context context = values[CONTEXT].value.pointer;
    cl_device_id id = NULL;
    if (runtime->devices) {
        ULNA_TRY(ulna_opencl_check_process(runtime->devices, error));
    }
    opencl_api cl;
    ULNA_TRY(ulna_opencl_load(values[LIBRARY].value.text, &cl, error));
    ULNA_TRY(ulna_opencl_find_device(&cl, values[DEVICE].value.text, context, &id, error));
    for (*device = context ? NULL : runtime->devices; *device; *device = (*device)->next) {
        if ((*device)->id == id) {
            return ULNA_OK;
        }
    }
    ULNA_TRY(ulna_opencl_open_device(&cl, &runtime->host->allocator, id, context, device, error));
    if (!context) {
        (*device)->next = runtime->devices;
        runtime->devices = *device;
    }
    return ULNA_OK;
}

static void describe(const opencl_model *model, ulna_device *device) {
    static const ulna_memory_kind *const memories[] = {&ulna_opencl_memory};
    (void)snprintf(device->identity, sizeof device->identity, "%s, packed layout %d",
                   model->device->identity, OPENCL_PACKED_LAYOUT);
    device->fp16 = true;
    device->times_steps = true;
    device->one_run_at_a_time = model->device->one_run_at_a_time;
    device->no_host_inputs = device->no_host_outputs = true;
    device->cheap_prepare = true;
    device->memory_kind_count = ULNA_COUNT_OF(memories);
    device->memory_kinds = memories;
    device->largest_buffer = model->device->largest_buffer;
    // An estimate: PCIe moves some 12 GB a second, and a processor does some 100 G multiply-adds.
    device->macs_per_copied_byte = 8;
}

static void close_model(void *model) {
    opencl_model *self = model;
    if (self->owns_device) {
        ulna_opencl_close_device(self->device);
    }
    ulna_release(&self->host->allocator, self);
}

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    opencl_runtime *owner = runtime;
    const char *cache = values[CACHE].value.text;
    const char *tuning = values[TUNING].value.text;
    ULNA_TRY(*cache ? ulna_make_folder(cache, error) : ULNA_OK);
    opencl_model *self = ulna_allocate(&owner->host->allocator, sizeof *self + strlen(cache) + 1);
    ULNA_NEED_MEMORY(self, error);
    ulna_mutex_lock(&owner->lock);
    ulna_status status = take_device(owner, values, &self->device, error);
    ulna_mutex_unlock(&owner->lock);
    if (status != ULNA_OK) {
        ulna_release(&owner->host->allocator, self);
        return status;
    }
    self->host = owner->host;
    self->owns_device = values[CONTEXT].value.pointer != NULL;
    self->fast_math = values[FAST_MATH].value.flag;
    self->matrix_units = values[MATRIX_UNITS].value.flag && self->device->has_matrix_units;
    self->tuning = strcmp(tuning, "full") == 0    ? OPENCL_TUNE_FULL
                   : strcmp(tuning, "quick") == 0 ? OPENCL_TUNE_QUICK
                                                  : OPENCL_TUNE_NONE;
    self->cache = memcpy(self + 1, cache, strlen(cache) + 1);
    status = ulna_opencl_try_compiler(self, error);
    if (status != ULNA_OK) {
        close_model(self);
        return status;
    }
    describe(self, device);
    *model = self;
    return ULNA_OK;
}

static void close_session(void *session) {
    opencl_session *self = session;
    if (!ulna_opencl_is_inherited(self->model->device)) {
        ulna_opencl_release_kernels(self);
        if (self->fault) {
            self->cl->ReleaseMemObject(self->fault);
        }
        if (self->timing_queue) {
            self->cl->ReleaseCommandQueue(self->timing_queue);
        }
        self->cl->ReleaseCommandQueue(self->queue);
    }
    ulna_arena_free(&self->arena);
    ulna_release(&self->model->host->allocator, self);
}

static ulna_status open_session(void *model, void **session, ulna_error *error) {
    const opencl_model *owner = model;
    const opencl_device *device = owner->device;
    ULNA_TRY(ulna_opencl_check_process(device, error));
    opencl_session *self = ulna_allocate(&owner->host->allocator, sizeof *self);
    ULNA_NEED_MEMORY(self, error);
    cl_int code = CL_SUCCESS;
    opencl_init_session(self, owner);
    self->queue = device->cl->CreateCommandQueue(device->context, device->id, 0, &code);
    if (code != CL_SUCCESS) {
        ulna_release(&owner->host->allocator, self);
        return ulna_opencl_check(code, "make a queue", error);
    }
    *session = self;
    return ULNA_OK;
}

const ulna_backend ulna_opencl_backend = {
    ULNA_BACKEND_VERSION,
    .name = "opencl",
    .description = "kernels for GPUs, and other devices of OpenCL 1.2 or later",
    .option_count = ULNA_COUNT_OF(options),
    .options = options,
    .open_runtime = open_runtime,
    .close_runtime = close_runtime,
    .open_model = open_model,
    .close_model = close_model,
    .open_session = open_session,
    .close_session = close_session,
    .supports = ulna_opencl_supports,
    .rewrite = ulna_opencl_rewrite,
    .prepare = ulna_opencl_prepare,
    .adopt = ulna_opencl_adopt,
    .release = ulna_opencl_release,
    .plan = ulna_opencl_plan,
    .run = ulna_opencl_run,
};
