// The implementations, and which of them gets a layer.
#ifndef ULNA_CPU_REGISTRY_H
#define ULNA_CPU_REGISTRY_H

#include "backends/cpu/fusion/group.h"

// In the order in which they are asked: of two that could take a layer, the quicker comes first.
// X(name) stands for the record ulna_cpu_name.
// clang-format off
#define CPU_IMPLEMENTATIONS(X)                                                                     \
    /* conv/ and gemm/ */                                                                          \
    X(depthwise_f32) X(depthwise_dots) X(depthwise_q8) X(depthwise_wide) X(depthwise_f16)          \
    X(winograd_f32) X(winograd_lean_f32) X(winograd_q8) X(winograd_1d)                             \
    X(gemm_plain) X(transposed_depthwise) X(gemm_shared)                                           \
    X(gemm) X(gemm_wide) X(gemm_dynamic) X(gemm_batched_constant) X(gemm_batched)                  \
    X(transposed_f32) X(transposed_computed) X(transposed_q8) X(transposed_wide) X(pipeline)       \
    /* Element-wise */                                                                             \
    X(unary) X(binary) X(chain) X(elementwise_f16) X(function_quantized) X(binary_quantized)       \
    X(select) X(convert_q8) X(convert) X(cast) X(convert_scaled)                                   \
    X(table_q16) X(function_q16) X(binary_dequantized)                                             \
    /* Pooling, reducing and normalising */                                                        \
    X(pool) X(pool_low_precision) X(reduce_low_precision) X(reduce) X(pool_separable)              \
    X(arg_reduce_q8) X(arg_reduce) X(top_k) X(cumulate) X(range)                                   \
    X(max_pool_indices) X(local_response_norm) X(rows_f64) X(instance_norm_planes)                 \
    X(softmax) X(softmax_q8) X(softmax_q16) X(normalize) X(normalize_any) X(group_norm)            \
    /* Sequences and signals */                                                                    \
    X(attention) X(recurrent) X(lstm_fixed) X(svdf) X(svdf_quantized)                              \
    X(rotary_embedding) X(rotate_half) X(linear_attention) X(dft) X(windowed_dft) X(detection)     \
    /* Random numbers and classical models */                                                      \
    X(random) X(trees)                                                                             \
    /* Moving and resampling */                                                                    \
    X(resize_q8) X(resize) X(resize_nearest) X(grid_sample) X(roi_align) X(non_max_suppression)    \
    X(gather_tied) X(gather_narrow)                                                                \
    X(gather) X(gather_scaled) X(gather_nd) X(index_elements) X(scatter_nd) X(one_hot) X(non_zero) \
    X(update_slice) X(triangle) X(reverse_sequence) X(space_to_batch) X(batch_to_space)            \
    X(transpose) X(concat) X(split) X(slice) X(strided_slice) X(mirror) X(pad)                     \
    X(reverse) X(tile) X(broadcast) X(channel_shuffle) X(interleave) X(space_to_depth)             \
    X(depth_to_space) X(identity) X(reshape) X(squeeze) X(unsqueeze) X(bitcast) X(deform_sample) \
    X(depth_blocks) X(preprocess)
// clang-format on

#define CPU_DECLARE(name) extern const cpu_implementation ulna_cpu_##name;
CPU_IMPLEMENTATIONS(CPU_DECLARE)
#undef CPU_DECLARE

// The one that gets the layer, or NULL and why. `reason` may be NULL.
const cpu_implementation *ulna_cpu_choose(const cpu_model *model, const ulna_layer *layer,
                                          ulna_error *reason);

// A layer, as its implementation sees it and has packed it:
//
//     the implementation's name   the group's constants   the implementation's own bytes
typedef struct cpu_prepared_layer {
    const ulna_layer *layer; // the head, if it has a `fusion`
    cpu_group group;         // if so
    size_t group_start, own_start;
} cpu_prepared_layer;

// False if the layer is not one that the implementation could be offered.
bool ulna_cpu_read_layer(const cpu_model *model, const cpu_implementation *implementation,
                         const ulna_layer *layer, cpu_prepared_layer *read);

#endif
