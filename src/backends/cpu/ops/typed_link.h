// The links of an element-wise chain other than float32 arithmetic: casts, selection, comparisons,
// and functions of float64, plain integers and bool. A type that lacks a kernel computes in the
// next wider one, and the widest fall back on the function's definition.
#ifndef ULNA_CPU_OPS_TYPED_LINK_H
#define ULNA_CPU_OPS_TYPED_LINK_H

#include "backends/cpu/ops/maps.h"

// The most that a piece may hold, in any of its link's types, and the scratch that a link needs.
#define CPU_PIECE_BYTES ((size_t)8192)
#define CPU_LINK_SCRATCH (6 * CPU_PIECE_BYTES)

// The type in which the layer computes, or 0 if it is no such link.
ulna_type ulna_cpu_working_type(const cpu_kernels *kernels, const ulna_layer *layer);

typedef struct cpu_typed_link {
    const ulna_layer *layer;
    ulna_type working_type;
    cpu_operand inputs[3];
    cpu_block output; // dense; it may be an input whose elements are as large
    void *scratch;
} cpu_typed_link;

// Returns the first element that divides an integer by zero, or else their count.
size_t ulna_cpu_run_typed_link(const cpu_kernels *kernels, const cpu_typed_link *link);

#endif
