// The backends that every new runtime starts with.
#include <ulna/backend.h>

extern const ulna_backend ulna_ref_backend;
extern const ulna_backend ulna_cpu_backend;
extern const ulna_backend ulna_opencl_backend;

const ulna_backend *const ulna_builtin_backends[] = {
#ifdef ULNA_WITH_CPU
    &ulna_cpu_backend,
#endif
#ifdef ULNA_WITH_OPENCL
    &ulna_opencl_backend,
#endif
    &ulna_ref_backend,
    NULL,
};
