// A unit: a convolution or matrix product with constant weights, the element-wise layers after
// it that its kernel applies as it stores, and the source from which it reads.
#ifndef ULNA_CPU_MATRIX_UNIT_H
#define ULNA_CPU_MATRIX_UNIT_H

#include "backends/cpu/matrix/source.h"

// The head, an addition, a clamp and an activation.
#define CPU_UNIT_MAX_LAYERS 4

typedef struct cpu_unit {
    const ulna_layer *layers[CPU_UNIT_MAX_LAYERS];
    size_t layer_count;
    cpu_source source;
    size_t columns; // of the output; 0 for a pooling layer, which takes in nothing
    const ulna_tensor *result;
    size_t pitch; // from one row of the result to the next
    const ulna_tensor *residual;
    bool residual_is_late; // added after the activation
    float low, high;
    cpu_activation activation;
    const ulna_tensor *slopes; // or NULL, and `slope` is that of every column
    float slope;
    int stage; // of the last layer taken, in the order of cpu_finish
} cpu_unit;

cpu_unit ulna_cpu_begin_unit(const ulna_layer *head);

// Takes in a layer that reads the unit's result, if the kernels can apply it.
bool ulna_cpu_extend_unit(cpu_unit *unit, const ulna_layer *next);

// Its layers, with those of its source.
static inline size_t cpu_unit_size(const cpu_unit *unit) {
    return unit->source.layer_count + unit->layer_count;
}

// The unit that a layer is, or that starts at that position in a Fused layer's body. It has no
// layers if none starts there.
cpu_unit ulna_cpu_read_unit(const ulna_layer *layer, size_t position);

// Whether the layer is an `op` from float32 to float32 with constant weights, or a Fused layer that
// is one such unit. The second also takes one with a source.
ulna_status ulna_cpu_supports_unit(const ulna_layer *layer, ulna_op op, ulna_error *reason);
ulna_status ulna_cpu_supports_sourced(const ulna_layer *layer, ulna_op op, ulna_error *reason);

#endif
