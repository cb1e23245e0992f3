// A convolution or matrix product with constant weights, as a GEMM for each group.
#ifndef ULNA_CPU_GEMM_LINEAR_H
#define ULNA_CPU_GEMM_LINEAR_H

#include "backends/cpu/gemm/geometry.h"
#include "backends/cpu/gemm/packing.h"

typedef struct cpu_linear {
    const ulna_tensor *x, *weights, *bias, *y;
    cpu_geometry geometry;
    size_t depth, columns; // of one group's matrix
    bool is_depth_major;   // the weights are [depth][outputs]
    bool rounds_spans;     // of its float32 input
} cpu_linear;

// What only some implementations take.
enum {
    CPU_VOLUMES = 1 << 0,
    CPU_DYNAMIC_INPUT = 1 << 1, // which the layer quantises as it comes
    CPU_ROUNDED_SPANS = 1 << 2, // the same, a span at a time
};

// Whether the weights are one constant matrix or filter, of any type, and any bias is constant. It
// takes transposed convolutions too. `reason` may be NULL.
ulna_status ulna_cpu_supports_linear_with(unsigned extras, const ulna_layer *head,
                                          cpu_linear *linear, ulna_error *reason);

static inline ulna_status ulna_cpu_supports_linear(const ulna_layer *head, cpu_linear *linear,
                                                   ulna_error *reason) {
    return ulna_cpu_supports_linear_with(0, head, linear, reason);
}

static inline bool cpu_has_constant_weights(const ulna_layer *head) {
    const ulna_tensor *bias = ulna_optional_input(head, 2);
    return head->inputs[1]->is_constant && (!bias || bias->is_constant);
}

// Whether it is a convolution, perhaps transposed, whose weights or bias come in the run.
ulna_status ulna_cpu_supports_computed(const ulna_layer *head, ulna_error *reason);

// Of a layer that is supported.
cpu_linear ulna_cpu_linear(const ulna_layer *head);

static inline bool cpu_is_float32_linear(const cpu_linear *linear) {
    return linear->x->type == ULNA_FLOAT32 && linear->y->type == ULNA_FLOAT32;
}

// Whether the weights have one scale in all, or one for each output.
bool ulna_cpu_is_scaled_by_output(const cpu_linear *linear);

// Whether they have one for each block of the depth of each output.
bool ulna_cpu_is_scaled_by_block(const cpu_linear *linear);

// The weights as they are stored, which must be scaled in one of those ways.
cpu_packing ulna_cpu_stored_packing(const cpu_linear *linear);

// The weights as float32. Without `floats` it serves to lay them out, but not to pack them.
cpu_packing ulna_cpu_float_packing(const cpu_linear *linear, const float *floats);

// For a caller that has scratch for any microkernel: whether a float32 layer's weights stay
// bfloat16 and its rows are rounded too. That depends on no size of its input. If so, it sets
// `packing`.
bool ulna_cpu_rounds_rows(const cpu_model *model, const cpu_linear *linear, cpu_packing *packing);

// How many times as fast its GEMM then is as in float32; else 1.
double ulna_cpu_gain_by_rounding(const cpu_model *model, const cpu_linear *linear);

#endif
