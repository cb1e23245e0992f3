// An OpenCL device, with the context and the compiled programs that models on it share.
#ifndef ULNA_OPENCL_DEVICE_H
#define ULNA_OPENCL_DEVICE_H

#include "backends/opencl/api.h"
#include "base/hash.h"
#include "os/thread.h"

typedef struct opencl_device {
    const opencl_api *cl; // its `api`
    cl_device_id id;
    cl_context context;
    int64_t process; // that made the context
    opencl_api api;
    char identity[200];
    size_t units;          // compute units
    size_t local_memory;   // bytes for one work-group
    size_t largest_buffer; // bytes, in whole cache lines
    size_t host_alignment; // at which it works in host memory; 0 if it has memory of its own
    bool is_gpu;
    // A Mali or an Adreno: a work-item should keep to some 64 registers, and work starts only when
    // its queue is flushed.
    bool is_mobile;
    bool has_fast_local_memory; // a Mali's is only global memory by another name
    bool has_half_arithmetic;
    bool divides_exactly;
    bool one_run_at_a_time;
    bool has_matrix_units; // NVIDIA's, from compute capability 8.0
    bool is_hopper;        // 9.0, with a driver that is known to take its own instructions

    ulna_mutex lock; // over all that follows
    ulna_arena arena;
    ulna_map programs, tunings;
    ulna_list all_programs;
    struct opencl_device *next;
} opencl_device;

// Finds the device that the option `device` asks for: among the context's, if there is one.
ulna_status ulna_opencl_find_device(const opencl_api *cl, const char *wanted, cl_context context,
                                    cl_device_id *id, ulna_error *error);

// Without a context it makes its own.
ulna_status ulna_opencl_open_device(const opencl_api *cl, const ulna_allocator *allocator,
                                    cl_device_id id, cl_context context, opencl_device **device,
                                    ulna_error *error);
void ulna_opencl_close_device(opencl_device *device);

// ULNA_UNSUPPORTED if that many bytes do not fit in one buffer.
ulna_status ulna_opencl_check_fit(const opencl_device *device, const char *what, size_t size,
                                  ulna_error *error);

// No driver survives `fork`, so a child must not call it at all, even to release something.
bool ulna_opencl_is_inherited(const opencl_device *device);
ulna_status ulna_opencl_check_process(const opencl_device *device, ulna_error *error);

#endif
