#include "backends/cpu/general/kinds.h"

#include "backends/cpu/float16/kinds.h"

static ulna_status supports_view(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    (void)model;
    (void)layer;
    (void)reason;
    return ULNA_OK;
}

// A view makes no step, so it needs no other stage. Taking it keeps a partition whole.
static const cpu_kind views[] = {
    {"identity", ULNA_OP_IDENTITY, supports_view}, {"reshape", ULNA_OP_RESHAPE, supports_view},
    {"squeeze", ULNA_OP_SQUEEZE, supports_view},   {"unsqueeze", ULNA_OP_UNSQUEEZE, supports_view},
    {"bitcast", ULNA_OP_BITCAST, supports_view},
};

const cpu_kind *const ulna_cpu_general_kinds[] = {
    &ulna_cpu_unary,
    &ulna_cpu_binary,
    &ulna_cpu_chain,
    &ulna_cpu_select,
    &ulna_cpu_logic,
    &ulna_cpu_dft,
    &ulna_cpu_windowed_dft,
    &ulna_cpu_pool,
    &ulna_cpu_reduce,
    &ulna_cpu_arg_reduce,
    &ulna_cpu_softmax,
    &ulna_cpu_normalize,
    &ulna_cpu_group_norm,
    &ulna_cpu_attention,
    &ulna_cpu_resize,
    &ulna_cpu_gather,
    &ulna_cpu_transpose,
    &ulna_cpu_concat,
    &ulna_cpu_split,
    &ulna_cpu_slice,
    &ulna_cpu_mirror,
    &ulna_cpu_pad,
    &ulna_cpu_reverse,
    &ulna_cpu_tile,
    &ulna_cpu_broadcast,
    &ulna_cpu_channel_shuffle,
    &ulna_cpu_interleave,
    &ulna_cpu_space_to_depth,
    &ulna_cpu_depth_to_space,
    &ulna_cpu_lstm,
    &ulna_cpu_detection,
    &ulna_cpu_random,
    &ulna_cpu_trees,
    &ulna_cpu_deform_sample,
    &ulna_cpu_half_depthwise,
    &ulna_cpu_half_conv,
    &ulna_cpu_half_matmul,
    &ulna_cpu_half_unary,
    &ulna_cpu_half_binary,
    &views[0],
    &views[1],
    &views[2],
    &views[3],
    &views[4],
    NULL,
};

void ulna_cpu_fuse_general(cpu_fuser *fuser, const ulna_layer *layer) {
    ulna_cpu_fuse_chain(fuser, layer);
    ulna_cpu_fuse_window(fuser, layer);
    ulna_cpu_fuse_interleave(fuser, layer);
    ulna_cpu_fuse_halves(fuser, layer);
}
