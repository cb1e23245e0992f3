// The functions of the backend's table, and what they hand from one stage to the next.
#ifndef ULNA_OPENCL_STAGES_H
#define ULNA_OPENCL_STAGES_H

#include "backends/opencl/implementation.h"

// A prepared layer's handle.
typedef struct opencl_prepared {
    const opencl_implementation *implementation;
    cl_mem constants; // NULL if it has none
} opencl_prepared;

// ULNA_UNSUPPORTED if the device cannot build even a trivial kernel.
ulna_status ulna_opencl_try_compiler(const opencl_model *model, ulna_error *error);

// Plans a layer that has these prepared bytes, if its shapes are known, and throws the plan away.
ulna_status ulna_opencl_dry_run(const opencl_model *model, const ulna_layer *layer,
                                const opencl_fused_group *fused, ulna_bytes bytes,
                                ulna_error *error);

ulna_status ulna_opencl_supports(void *model, const ulna_layer *layer, ulna_error *reason);
ulna_status ulna_opencl_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                                ulna_error *error);
ulna_status ulna_opencl_prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                                ulna_error *error);
ulna_status ulna_opencl_adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                              ulna_error *error);
void ulna_opencl_release(void *model, void *handle);
ulna_status ulna_opencl_plan(void *session, ulna_step *step, ulna_error *error);
ulna_status ulna_opencl_run(void *session, ulna_run *run, ulna_error *error);

#endif
