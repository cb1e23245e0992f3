// One launch of a kernel, as an implementation describes it.
#ifndef ULNA_OPENCL_CALL_H
#define ULNA_OPENCL_CALL_H

#include "backends/opencl/contexts.h"
#include "backends/opencl/kernels/indexing.h"

#include <opencl_sources.h>

// Kernels count elements in 32 bits, with room to round up.
#define OPENCL_MOST_ELEMENTS ((size_t)1 << 30)
#define OPENCL_MOST_PLACES 16

// Where a kernel finds one of its TENSOR arguments. All zeros is an argument that it does not use.
typedef struct opencl_place {
    enum {
        OPENCL_NOWHERE,
        OPENCL_IN_TENSOR,
        OPENCL_IN_CONSTANTS, // the layer's prepared bytes
        OPENCL_IN_SCRATCH,
        OPENCL_IN_FAULT, // an int to set to 1 on meeting an index that is out of range
    } home;
    const ulna_tensor *tensor;
    size_t offset, size; // in bytes
    bool is_written;
    const void *contents; // for scratch: what to copy there first, from the step's own memory
} opencl_place;

// A kernel takes its parameters by value, then its places, then those of kernels/epilogue.cl.
typedef struct opencl_call {
    const opencl_source *source; // its kernel is named as its file is
    // What the source is compiled with. Programs are kept by it, so sizes belong in `parameters`.
    char defines[6144];
    size_t defines_length;
    bool divides_exactly;
    bool is_for_hopper; // see hopper.h
    // The kernel has an epilogue, and its loads come before its stores, so it loses nothing if the
    // compiler cannot tell its tensors apart. See SHARES_BUFFERS in kernels/prelude.cl.
    bool stores_last;
    bool shares_buffers; // which ulna_opencl_add_epilogue() decides

    // The grid has one dimension. Give `items`, which is rounded up to whole groups, or `groups`.
    size_t items, groups;
    size_t group_size; // a power of two, which is halved until the device takes it
    bool needs_whole_group;

    uint32_t parameters[128];
    size_t parameters_size;
    opencl_place places[OPENCL_MOST_PLACES];
    size_t place_count;
    uint32_t epilogue_words[192];
    size_t epilogue_word_count;
} opencl_call;

// Adds to the text before the source. Nothing in it may come from a model but numbers.
ULNA_PRINTF(2, 3) void ulna_opencl_write(opencl_call *call, const char *format, ...);

void ulna_opencl_define(opencl_call *call, const char *name, int64_t value);

// Defines `name` as the type's name in OpenCL C, for LOAD and STORE.
void ulna_opencl_define_type(opencl_call *call, const char *name, ulna_type type);

// NULL for a type that no kernel reads as a number.
const char *ulna_opencl_type_name(ulna_type type);

void ulna_opencl_set_parameters(opencl_call *call, const void *parameters, size_t size);

static inline void opencl_pass(opencl_call *call, opencl_place place) {
    call->places[call->place_count++] = place;
}

static inline void opencl_pass_output(opencl_call *call, opencl_place place) {
    place.is_written = true;
    opencl_pass(call, place);
}

// For divide() in kernels/prelude.cl. 0 counts as 1.
fast_divisor ulna_opencl_divisor(size_t value);

#endif
