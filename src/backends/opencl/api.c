#include "backends/opencl/api.h"

#include "base/memory.h"
#include "os/library.h"

ulna_status ulna_opencl_load(opencl_api *api, ulna_error *error) {
    // It is never closed: drivers leave threads and exit handlers behind.
    void *loader = ulna_library_search("libOpenCL.so.1");
    if (!loader) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "no OpenCL loader is installed (%s)",
                         ulna_library_failure());
    }
#define OPENCL_SYMBOL(name) {"cl" #name, (void **)&api->name},
    const struct {
        const char *name;
        void **address;
    } symbols[] = {OPENCL_FUNCTIONS(OPENCL_SYMBOL)};
    for (size_t i = 0; i < ULNA_COUNT_OF(symbols); i++) {
        *symbols[i].address = ulna_library_symbol(loader, symbols[i].name);
        if (!*symbols[i].address) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "the OpenCL loader has no %s",
                             symbols[i].name);
        }
    }
    return ULNA_OK;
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
