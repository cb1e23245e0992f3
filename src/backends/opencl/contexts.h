// What the backend keeps for a model and for a session.
#ifndef ULNA_OPENCL_CONTEXTS_H
#define ULNA_OPENCL_CONTEXTS_H

#include "backends/opencl/device.h"
#include "base/sizes.h"

#include <ulna/backend.h>

typedef enum opencl_tuning { OPENCL_TUNE_NONE, OPENCL_TUNE_QUICK, OPENCL_TUNE_FULL } opencl_tuning;

// It never changes once it is open.
typedef struct opencl_model {
    const ulna_host *host;
    opencl_device *device;
    bool owns_device; // it is in the caller's context, so no other model shares it
    bool fast_math;
    bool matrix_units; // the device has them, and the options allow them
    opencl_tuning tuning;
    const char *cache; // a folder, or empty
} opencl_model;

// The caller's memory, in which the device works directly.
typedef struct opencl_import {
    cl_mem buffer;
    void *data;
    size_t size;
    bool is_used, is_written; // by the steps that are being run
    struct opencl_import *next;
} opencl_import;

typedef struct opencl_session {
    const opencl_model *model;
    const opencl_api *cl;
    cl_command_queue queue;
    cl_command_queue timing_queue; // made on first use, since timing slows each launch
    cl_mem fault;                  // one int, which a kernel sets when it meets invalid data
    opencl_import *imports, *spare_imports;
    ulna_arena arena;
    ulna_map kernels; // its own, as setting a kernel's arguments is not safe between threads
    ulna_list all_kernels;
} opencl_session;

// Sets up all but its queue. The session must not move afterwards.
static inline void opencl_init_session(opencl_session *session, const opencl_model *model) {
    *session = (opencl_session){.model = model,
                                .cl = model->device->cl,
                                .arena.allocator = &model->host->allocator,
                                .kernels.arena = &session->arena};
}

// The device's buffers. Their handles are cl_mem.
extern const ulna_memory_kind ulna_opencl_memory;

#endif
