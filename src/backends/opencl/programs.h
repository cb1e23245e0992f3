// From a call's source and definitions to a kernel: kept by the session, else by the device, else
// in the cache, else compiled.
#ifndef ULNA_OPENCL_PROGRAMS_H
#define ULNA_OPENCL_PROGRAMS_H

#include "backends/opencl/call.h"

typedef struct opencl_kernel {
    cl_kernel handle;
    size_t largest_group;
} opencl_kernel;

// Of all that the call's program depends on, but for the device.
ulna_hash ulna_opencl_program_key(const opencl_model *model, const opencl_call *call);

// The kernel lasts as long as the session.
ulna_status ulna_opencl_kernel(opencl_session *session, const opencl_call *call,
                               const opencl_kernel **kernel, ulna_error *error);
void ulna_opencl_release_kernels(const opencl_session *session);

#endif
