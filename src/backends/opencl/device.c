#include "backends/opencl/device.h"

#include "base/errors.h"
#include "os/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 64, FULL_PROFILE_ARGUMENT_BYTES = 1024 };

// From the extension cl_nv_device_attribute_query.
#define NVIDIA_COMPUTE_CAPABILITY_MAJOR 0x4000
#define FIRST_DRIVER_FOR_HOPPER 580 // the oldest on which its kernel has run

typedef struct device_list {
    cl_uint count;
    cl_device_id ids[MOST_DEVICES];
} device_list;

typedef struct device_text {
    char text[8192];
} device_text;

// What a device does not report is empty, or 0.
static device_text text_of(const opencl_api *cl, cl_device_id id, cl_device_info what) {
    device_text result = {""};
    cl->GetDeviceInfo(id, what, sizeof result.text - 1, result.text, NULL);
    return result;
}

static cl_uint number_of(const opencl_api *cl, cl_device_id id, cl_device_info what) {
    cl_uint result = 0;
    cl->GetDeviceInfo(id, what, sizeof result, &result, NULL);
    return result;
}

static cl_ulong wide_number_of(const opencl_api *cl, cl_device_id id, cl_device_info what) {
    cl_ulong result = 0;
    cl->GetDeviceInfo(id, what, sizeof result, &result, NULL);
    return result;
}

static ulna_status list_context(const opencl_api *cl, cl_context context, device_list *list,
                                ulna_error *error) {
    size_t size = 0;
    const cl_int code =
        cl->GetContextInfo(context, CL_CONTEXT_DEVICES, sizeof list->ids, list->ids, &size);
    list->count = (cl_uint)(size / sizeof *list->ids);
    return ulna_opencl_check(code, "list the context's devices", error);
}

static ulna_status list_all(const opencl_api *cl, device_list *list, ulna_error *error) {
    cl_platform_id platforms[MOST_DEVICES];
    cl_uint count = 0;
    ULNA_TRY(ulna_opencl_check(cl->GetPlatformIDs(MOST_DEVICES, platforms, &count),
                               "list the platforms", error));
    for (cl_uint i = 0; i < count && i < MOST_DEVICES && list->count < MOST_DEVICES; i++) {
        const cl_uint room = MOST_DEVICES - list->count;
        cl_uint found = 0;
        if (cl->GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, list->ids + list->count,
                             &found) == CL_SUCCESS) {
            list->count += found < room ? found : room;
        }
    }
    return list->count ? ULNA_OK
                       : ULNA_FAIL(error, ULNA_UNSUPPORTED, "no OpenCL driver finds a device");
}

// 0 if it will not do; of the others, the first with the highest rank is taken.
static int rank(const opencl_api *cl, const device_list *list, cl_uint index, const char *wanted) {
    cl_device_id id = list->ids[index];
    const cl_device_type type = wide_number_of(cl, id, CL_DEVICE_TYPE);
    char *end = NULL;
    const unsigned long number = strtoul(wanted, &end, 10);
    if (strcmp(wanted, "auto") == 0) {
        return type & CL_DEVICE_TYPE_GPU ? 2 : 1;
    }
    if (strcmp(wanted, "gpu") == 0) {
        return (type & CL_DEVICE_TYPE_GPU) != 0;
    }
    if (strcmp(wanted, "cpu") == 0) {
        return (type & CL_DEVICE_TYPE_CPU) != 0;
    }
    if (end != wanted && !*end && number < MOST_DEVICES) {
        return number == index;
    }
    return ulna_contains_ignoring_case(text_of(cl, id, CL_DEVICE_NAME).text, wanted);
}

static bool denies(const opencl_api *cl, cl_device_id id, cl_device_info what) {
    cl_bool answer = CL_TRUE;
    cl->GetDeviceInfo(id, what, sizeof answer, &answer, NULL);
    return !answer;
}

// What a device of the embedded profile lacks that the kernels need, or NULL.
static const char *embedded_lack(const opencl_api *cl, cl_device_id id) {
    const cl_device_fp_config needed = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
    size_t argument_bytes = 0;
    cl->GetDeviceInfo(id, CL_DEVICE_MAX_PARAMETER_SIZE, sizeof argument_bytes, &argument_bytes,
                      NULL);
    if (!strstr(text_of(cl, id, CL_DEVICE_EXTENSIONS).text, "cles_khr_int64")) {
        return "it has no 64-bit integers";
    }
    if ((wide_number_of(cl, id, CL_DEVICE_SINGLE_FP_CONFIG) & needed) != needed) {
        return "its floats lack infinity or rounding to nearest";
    }
    return argument_bytes < FULL_PROFILE_ARGUMENT_BYTES ? "its kernels take too few arguments"
                                                        : NULL;
}

// Why the kernels cannot run on the device, or NULL.
static const char *objection_to(const opencl_api *cl, cl_device_id id) {
    // The versions read "OpenCL <major>.<minor> ..." and "OpenCL C <major>.<minor> ...".
    if (strcmp(text_of(cl, id, CL_DEVICE_VERSION).text, "OpenCL 1.2") < 0) {
        return "it is older than OpenCL 1.2";
    }
    if (denies(cl, id, CL_DEVICE_AVAILABLE)) {
        return "it is not available";
    }
    if (denies(cl, id, CL_DEVICE_COMPILER_AVAILABLE)) {
        return "it has no compiler";
    }
    if (strcmp(text_of(cl, id, CL_DEVICE_OPENCL_C_VERSION).text, "OpenCL C 1.2") < 0) {
        return "its compiler is older than OpenCL C 1.2";
    }
    if (denies(cl, id, CL_DEVICE_ENDIAN_LITTLE)) {
        return "it is big-endian";
    }
    const bool is_embedded = strstr(text_of(cl, id, CL_DEVICE_PROFILE).text, "EMBEDDED");
    return is_embedded ? embedded_lack(cl, id) : NULL;
}

ulna_status ulna_opencl_find_device(const opencl_api *cl, const char *wanted, cl_context context,
                                    cl_device_id *id, ulna_error *error) {
    device_list list = {0};
    ULNA_TRY(context ? list_context(cl, context, &list, error) : list_all(cl, &list, error));
    int best = 0;
    for (cl_uint i = 0; i < list.count; i++) {
        const int its_rank = objection_to(cl, list.ids[i]) ? 0 : rank(cl, &list, i, wanted);
        if (its_rank > best) {
            best = its_rank;
            *id = list.ids[i];
        }
    }
    if (best) {
        return ULNA_OK;
    }
    ulna_error_set(error, ULNA_UNSUPPORTED, "no usable device matches '%s'; found", wanted);
    for (cl_uint i = 0; i < list.count; i++) {
        const char *objection = objection_to(cl, list.ids[i]);
        ulna_error_append(error, "%s %u: %s (%s)", i ? "," : "", i,
                          text_of(cl, list.ids[i], CL_DEVICE_NAME).text,
                          objection ? objection : text_of(cl, list.ids[i], CL_DEVICE_VERSION).text);
    }
    return ULNA_UNSUPPORTED;
}

static void describe(opencl_device *device) {
    const opencl_api *cl = device->cl;
    cl_device_id id = device->id;
    (void)snprintf(device->identity, sizeof device->identity, "%.100s, %.40s, driver %.44s",
                   text_of(cl, id, CL_DEVICE_NAME).text, text_of(cl, id, CL_DEVICE_VERSION).text,
                   text_of(cl, id, CL_DRIVER_VERSION).text);
    const cl_uint units = number_of(cl, id, CL_DEVICE_MAX_COMPUTE_UNITS);
    device->units = units ? units : 1;
    device->local_memory = (size_t)wide_number_of(cl, id, CL_DEVICE_LOCAL_MEM_SIZE);
    const cl_ulong largest = wide_number_of(cl, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->largest_buffer = (largest && largest < SIZE_MAX ? (size_t)largest : SIZE_MAX) /
                             ULNA_CACHE_LINE * ULNA_CACHE_LINE;
    if (number_of(cl, id, CL_DEVICE_HOST_UNIFIED_MEMORY)) {
        device->host_alignment = number_of(cl, id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
    }
    device->is_gpu = wide_number_of(cl, id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU;
    const bool is_mali = ulna_contains_ignoring_case(device->identity, "Mali");
    device->has_fast_local_memory = device->is_gpu && !is_mali;
    device->is_mobile = is_mali || ulna_contains_ignoring_case(device->identity, "Adreno");
    device->divides_exactly =
        wide_number_of(cl, id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    // PoCL 3.1 can abort when two queues run one kernel on grids of different sizes.
    device->one_run_at_a_time =
        ulna_contains_ignoring_case(text_of(cl, id, CL_DEVICE_VERSION).text, "PoCL");
    device->has_matrix_units = strstr(text_of(cl, id, CL_DEVICE_VERSION).text, "CUDA") &&
                               number_of(cl, id, NVIDIA_COMPUTE_CAPABILITY_MAJOR) >= 8;
    device->is_hopper =
        device->has_matrix_units && number_of(cl, id, NVIDIA_COMPUTE_CAPABILITY_MAJOR) == 9 &&
        strtoul(text_of(cl, id, CL_DRIVER_VERSION).text, NULL, 10) >= FIRST_DRIVER_FOR_HOPPER;
    device->has_half_arithmetic = strstr(text_of(cl, id, CL_DEVICE_EXTENSIONS).text, "cl_khr_fp16");
}

ulna_status ulna_opencl_check_fit(const opencl_device *device, const char *what, size_t size,
                                  ulna_error *error) {
    return size <= device->largest_buffer
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_UNSUPPORTED,
                           "%s would take %zu bytes, and the device allows %zu in one buffer", what,
                           size, device->largest_buffer);
}

ulna_status ulna_opencl_open_device(const opencl_api *cl, const ulna_allocator *allocator,
                                    cl_device_id id, cl_context context, opencl_device **device,
                                    ulna_error *error) {
    opencl_device *self = ulna_allocate(allocator, sizeof *self);
    ULNA_NEED_MEMORY(self, error);
    *self = (opencl_device){.cl = &self->api,
                            .id = id,
                            .context = context,
                            .process = ulna_process_id(),
                            .api = *cl,
                            .arena.allocator = allocator};
    self->programs.arena = self->tunings.arena = &self->arena;
    cl_int code = CL_SUCCESS;
    if (context) {
        code = cl->RetainContext(context);
    } else {
        self->context = cl->CreateContext(NULL, 1, &id, NULL, NULL, &code);
    }
    if (code != CL_SUCCESS) {
        ulna_release(allocator, self);
        ulna_opencl_check(code, "open the device", error);
        return error->status = ULNA_UNSUPPORTED;
    }
    ulna_mutex_init(&self->lock);
    describe(self);
    *device = self;
    return ULNA_OK;
}

void ulna_opencl_close_device(opencl_device *device) {
    const ulna_allocator *allocator = device->arena.allocator;
    if (!ulna_opencl_is_inherited(device)) {
        for (size_t i = 0; i < device->all_programs.count; i++) {
            device->cl->ReleaseProgram(device->all_programs.items[i]);
        }
        device->cl->ReleaseContext(device->context);
        ulna_mutex_destroy(&device->lock);
    }
    ulna_arena_free(&device->arena);
    ulna_release(allocator, device);
}

bool ulna_opencl_is_inherited(const opencl_device *device) {
    return device->process != ulna_process_id();
}

ulna_status ulna_opencl_check_process(const opencl_device *device, ulna_error *error) {
    return ulna_opencl_is_inherited(device)
               ? ULNA_FAIL(error, ULNA_BACKEND_ERROR,
                           "OpenCL does not survive fork(); fork before any model uses it")
               : ULNA_OK;
}
