#include "backends/opencl/api.h"

#include "base/memory.h"
#include "os/drivers.h"
#include "os/library.h"

static const char *const usual_libraries[] = {ULNA_OPENCL_LIBRARIES};

// The library is never closed: drivers leave threads and exit handlers behind.
static ulna_status take_functions(void *library, const char *name, opencl_api *api,
                                  ulna_error *error) {
#define OPENCL_SYMBOL(function) {"cl" #function, (void **)&api->function},
    const struct {
        const char *name;
        void **address;
    } symbols[] = {OPENCL_FUNCTIONS(OPENCL_SYMBOL)};
    for (size_t i = 0; i < ULNA_COUNT_OF(symbols); i++) {
        *symbols[i].address = ulna_library_symbol(library, symbols[i].name);
        if (!*symbols[i].address) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "%s has no %s", name, symbols[i].name);
        }
    }
    cl_uint count = 0;
    return api->GetPlatformIDs(0, NULL, &count) == CL_SUCCESS && count
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_UNSUPPORTED, "%s finds no driver; install your GPU's", name);
}

ulna_status ulna_opencl_load(const char *library, opencl_api *api, ulna_error *error) {
    const char *const *names = *library ? &library : usual_libraries;
    const size_t count = *library ? 1 : ULNA_COUNT_OF(usual_libraries);
    bool has_opened = false;
    for (size_t i = 0; i < count; i++) {
        // The complaint is about the first library that opens, or else the first of all.
        void *opened = ulna_library_search(names[i]);
        if (opened && take_functions(opened, names[i], api, has_opened ? NULL : error) == ULNA_OK) {
            return ULNA_OK;
        }
        if (!opened && i == 0) {
            ulna_error_set(error, ULNA_UNSUPPORTED, "no OpenCL library can be opened (%s)",
                           ulna_library_failure());
        }
        has_opened = has_opened || opened;
    }
    return ULNA_UNSUPPORTED;
}

// The failures that are the machine's or the caller's. Any other code means a fault in Ulna.
static const char *meaning(cl_int code) {
    switch (code) {
    case CL_DEVICE_NOT_AVAILABLE:
        return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE:
        return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        return "the device is out of memory";
    case CL_INVALID_BUFFER_SIZE:
        return "that is more than the device allows in one buffer";
    case CL_OUT_OF_HOST_MEMORY:
        return "the driver is out of memory";
    case CL_OUT_OF_RESOURCES:
        return "the device failed or is out of resources";
    case CL_INVALID_CONTEXT:
    case CL_INVALID_MEM_OBJECT:
        return "a context or buffer is not valid, or they do not belong together";
    default:
        return "the driver refused";
    }
}

ulna_status ulna_opencl_check(cl_int code, const char *action, ulna_error *error) {
    if (code == CL_SUCCESS) {
        return ULNA_OK;
    }
    const bool lacks_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                              code == CL_INVALID_BUFFER_SIZE || code == CL_OUT_OF_HOST_MEMORY;
    return ULNA_FAIL(error, lacks_memory ? ULNA_OUT_OF_MEMORY : ULNA_BACKEND_ERROR,
                     "cannot %s: %s (OpenCL error %d)", action, meaning(code), code);
}
