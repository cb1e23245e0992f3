// Simplifying rules. Each looks at one layer and those before it, and returns whether it changed
// anything. It must keep the network's results, bit for bit where they are integers.
//
// A rule is called with the cursor before its layer, and with that layer freshly inferred. It
// builds with the public builder, and ends with ulna_replace_layer(). The layers that it adds are
// visited next, so constants that they compute are folded for it.
// Constants then have `data` and `is_constant`, except dequantised weights, which wait until the
// other rules have settled. A tensor that is also an output counts that among its readers.
// Rules run to a fixed point: each must make progress that no other undoes, in constant time.
#ifndef ULNA_OPTIMIZE_PASSES_PASSES_H
#define ULNA_OPTIMIZE_PASSES_PASSES_H

#include "ops/ops.h"

typedef bool ulna_rule(ulna_network *network, ulna_node *node);

// Layers that move data
ulna_rule ulna_simplify_view, ulna_simplify_slice, ulna_gather_to_slice, ulna_slices_to_split;
ulna_rule ulna_merge_bitcasts, ulna_drop_scale_later;
ulna_rule ulna_merge_across_reshape, ulna_merge_across_transpose;
ulna_rule ulna_unflatten_dense, ulna_sink_through_dense, ulna_sink_through_gather;
ulna_rule ulna_transpose_weights, ulna_transpose_to_reshape, ulna_transpose_into_matmul;

// Layers that compute
ulna_rule ulna_simplify_conversion, ulna_quantize_apart, ulna_sink_dequantize;
ulna_rule ulna_fuse_qdq, ulna_keep_weights_quantized;
ulna_rule ulna_simplify_clamp, ulna_quantize_before_clamp;
ulna_rule ulna_drop_unit_factor, ulna_keep_reduced_axes;
ulna_rule ulna_fold_pad, ulna_fold_affine, ulna_hoist_stride;
ulna_rule ulna_recognize_activation, ulna_recognize_norm, ulna_recognize_instance_norm;
ulna_rule ulna_absorb_attention_scale, ulna_pack_heads;

// These make no layer that is newer than that minor version of the backend interface.
bool ulna_recognize_attention(ulna_network *network, ulna_node *node, uint32_t minor);
bool ulna_absorb_mask_choice(ulna_network *network, ulna_node *node, uint32_t minor);

// Loops, once their bodies have been simplified. The first changes only a body.
ulna_rule ulna_update_lists, ulna_recognize_recurrence;

// Passes over a whole network, which likewise return whether they changed anything.
bool ulna_merge_common_subexpressions(ulna_network *network);
bool ulna_fold_shapes(ulna_network *network, uint32_t minor);
bool ulna_merge_equal_sizes(ulna_network *network);
bool ulna_move_transposes(ulna_network *network);
bool ulna_tie_weights(ulna_network *network);

// Replaces a layer's one output, unless `replacement` is NULL. Returns whether it did.
static inline bool ulna_replace_layer(const ulna_node *node, const ulna_tensor *replacement) {
    ulna_graph_replace(node->layer.outputs[0], replacement);
    return replacement != NULL;
}

#endif
