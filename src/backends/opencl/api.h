// The OpenCL functions that the backend calls. They are looked up in a loader or driver when a
// model first asks for `opencl`, so that Ulna starts on a machine that has none.
#ifndef ULNA_OPENCL_API_H
#define ULNA_OPENCL_API_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <ulna/status.h>

#define OPENCL_FUNCTIONS(X)                                                                        \
    X(BuildProgram)                                                                                \
    X(CreateBuffer)                                                                                \
    X(CreateCommandQueue)                                                                          \
    X(CreateContext)                                                                               \
    X(CreateKernel)                                                                                \
    X(CreateProgramWithBinary)                                                                     \
    X(CreateProgramWithSource)                                                                     \
    X(EnqueueFillBuffer)                                                                           \
    X(EnqueueNDRangeKernel)                                                                        \
    X(EnqueueReadBuffer)                                                                           \
    X(EnqueueWriteBuffer)                                                                          \
    X(Finish)                                                                                      \
    X(Flush)                                                                                       \
    X(GetContextInfo)                                                                              \
    X(GetDeviceIDs)                                                                                \
    X(GetDeviceInfo)                                                                               \
    X(GetEventProfilingInfo)                                                                       \
    X(GetKernelWorkGroupInfo)                                                                      \
    X(GetPlatformIDs)                                                                              \
    X(GetProgramBuildInfo)                                                                         \
    X(GetProgramInfo)                                                                              \
    X(ReleaseCommandQueue)                                                                         \
    X(ReleaseContext)                                                                              \
    X(ReleaseEvent)                                                                                \
    X(ReleaseKernel)                                                                               \
    X(ReleaseMemObject)                                                                            \
    X(ReleaseProgram)                                                                              \
    X(RetainContext)                                                                               \
    X(SetKernelArg)

typedef struct opencl_api {
#define OPENCL_MEMBER(name) __typeof__(cl##name) *(name);
    OPENCL_FUNCTIONS(OPENCL_MEMBER)
#undef OPENCL_MEMBER
} opencl_api;

// From `library`, a path or a name; if that is empty, from the first of the usual ones that has a
// platform. ULNA_UNSUPPORTED, and why, if none will do.
ulna_status ulna_opencl_load(const char *library, opencl_api *api, ulna_error *error);

// ULNA_OK for CL_SUCCESS; otherwise "cannot <action>: <what the code means>".
ulna_status ulna_opencl_check(cl_int code, const char *action, ulna_error *error);

#endif
