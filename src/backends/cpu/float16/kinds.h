// The kinds of float16 layers. Pooling and moving share theirs with other 16-bit types.
#ifndef ULNA_CPU_FLOAT16_KINDS_H
#define ULNA_CPU_FLOAT16_KINDS_H

#include "backends/cpu/fusing.h"

#include <ulna/ops/elementwise.h>

extern const cpu_kind ulna_cpu_half_depthwise, ulna_cpu_half_conv, ulna_cpu_half_matmul;
extern const cpu_kind ulna_cpu_half_unary, ulna_cpu_half_binary;

// Joins a convolution or product with its epilogue.
void ulna_cpu_fuse_halves(cpu_fuser *fuser, const ulna_layer *layer);

// Applies the function in float32. `y` may be `x`.
void ulna_cpu_apply_to_halves(const cpu_model *model, const ulna_unary_desc *desc,
                              const cpu_half *x, cpu_half *y, size_t count);

static inline bool cpu_has_float16(const cpu_model *model) {
    return model->kernels.float16.multiply != NULL;
}

// Whether all its tensors are float16, and this processor computes with that.
static inline bool cpu_runs_in_float16(const cpu_model *model, const ulna_layer *layer) {
    bool all = cpu_has_float16(model) && layer->outputs[0]->type == ULNA_FLOAT16;
    for (size_t i = 0; i < layer->input_count; i++) {
        all = all && (!layer->inputs[i] || layer->inputs[i]->type == ULNA_FLOAT16);
    }
    return all;
}

#endif
