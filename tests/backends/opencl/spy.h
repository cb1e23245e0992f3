// An OpenCL layer that stands between Ulna and a real driver. It counts calls, fails them on
// demand, and makes the device look like another. The loader takes it from OPENCL_LAYERS.
//
// A C test reaches its state through the symbol `opencl_spy`. For other programs, the environment
// sets SPY_GPU_UNITS and SPY_VERSION, and names two files: SPY_KERNELS gets a line for each kernel
// that is loaded, and SPY_COUNTS some of the counts at the end.
#ifndef ULNA_TESTS_OPENCL_SPY_H
#define ULNA_TESTS_OPENCL_SPY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum spied_call {
    SPY_COMPILE,     // a program is made from source
    SPY_LOAD_BINARY, // or from a binary
    SPY_BUILD,
    SPY_MAKE_BUFFER,
    SPY_IMPORT, // a buffer is made of host memory
    SPY_LAUNCH,
    SPY_COPY, // between a buffer and host memory other than its own
    SPY_FINISH,
    SPY_TIMED_LAUNCH,
    SPY_CALLS,
} spied_call;

typedef struct spy {
    unsigned gpu_units;       // unless 0, the device is a GPU with this many compute units
    size_t largest_group;     // unless 0, no kernel takes a larger one
    const char *version;      // of the driver, unless NULL
    size_t largest_buffer;    // unless 0, in bytes
    const char *refused_text; // unless NULL, a program that has it does not compile

    // The device gives this answer to that query.
    unsigned posed_query;
    const void *posed_answer;
    size_t posed_size;

    // The call of this kind that brings its count to `failing_count` returns `failure`.
    spied_call failing_call;
    size_t failing_count;
    int failure;

    // Unless 0, timed launches are left out, and seem quickest if they end with the SPY_FINISH of
    // this count.
    size_t quickest_finish;
    const void *last_program; // to be launched

    atomic_size_t counts[SPY_CALLS];
    atomic_long live_buffers;
} spy;

#endif
