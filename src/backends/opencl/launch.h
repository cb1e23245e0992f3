// A call with its kernel compiled and its grid settled, ready for a queue.
#ifndef ULNA_OPENCL_LAUNCH_H
#define ULNA_OPENCL_LAUNCH_H

#include "backends/opencl/call.h"

// A step's state is the first of a list of these.
typedef struct opencl_launch {
    cl_kernel kernel;
    size_t items, group_size;
    ulna_bytes parameters, epilogue;
    const opencl_place *places;
    size_t place_count;
    bool shares_buffers;
    cl_event event; // while a timed run lasts
    struct opencl_launch *next;
} opencl_launch;

// The launch points into the call. ULNA_UNSUPPORTED means that the device cannot take its group.
ulna_status ulna_opencl_make_launch(opencl_session *session, const opencl_call *call,
                                    opencl_launch *launch, ulna_error *error);

// `storages` says where each of its places is. `event` may be NULL.
cl_int ulna_opencl_enqueue(const opencl_api *cl, cl_command_queue queue,
                           const opencl_launch *launch, const ulna_storage *storages,
                           cl_event *event);

// Makes the session's timing queue, unless it has one.
ulna_status ulna_opencl_need_timing(opencl_session *session, ulna_error *error);

// The device's clock at the start and the end of a finished launch. It releases the event.
typedef struct opencl_interval {
    cl_ulong start, end;
} opencl_interval;
opencl_interval ulna_opencl_take_interval(const opencl_api *cl, cl_event event);

#endif
