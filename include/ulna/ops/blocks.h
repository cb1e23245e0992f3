// Layers that trade blocks of elements, of any type, between the batch, space and channels.
#ifndef ULNA_OPS_BLOCKS_H
#define ULNA_OPS_BLOCKS_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_channel_shuffle_desc {
    int32_t axis;
    int32_t groups; // 0 means 1
} ulna_channel_shuffle_desc;

// Interleaves equal groups: element i of group g goes to index i * groups + g of the axis.
static inline const ulna_tensor *ulna_add_channel_shuffle(ulna_network *network, const char *name,
                                                          const ulna_tensor *x, int32_t axis,
                                                          int32_t groups) {
    const ulna_channel_shuffle_desc desc = {axis, groups};
    return ulna_add_op(network, ULNA_OP_CHANNEL_SHUFFLE, name, &desc, sizeof desc, &x, 1);
}

typedef struct ulna_batch_blocks_desc {
    ulna_layout layout;
} ulna_batch_blocks_desc;

// `block` lists a size for each of the first n spatial axes, and `pads` is [n, 2] or NULL; both are
// int32 or int64. Those axes are padded with real zeros and divided by the block. Position p of
// each block, counted in row-major order, goes to batch p * batches + b.
static inline const ulna_tensor *
ulna_add_space_to_batch(ulna_network *network, const char *name, const ulna_tensor *x,
                        const ulna_tensor *block, const ulna_tensor *pads, ulna_layout layout) {
    const ulna_batch_blocks_desc desc = {layout};
    const ulna_tensor *inputs[] = {x, block, pads};
    return ulna_add_op(network, ULNA_OP_SPACE_TO_BATCH, name, &desc, sizeof desc, inputs, 3);
}

// The reverse: the spatial axes are multiplied by the block, and then cropped.
static inline const ulna_tensor *
ulna_add_batch_to_space(ulna_network *network, const char *name, const ulna_tensor *x,
                        const ulna_tensor *block, const ulna_tensor *crops, ulna_layout layout) {
    const ulna_batch_blocks_desc desc = {layout};
    const ulna_tensor *inputs[] = {x, block, crops};
    return ulna_add_op(network, ULNA_OP_BATCH_TO_SPACE, name, &desc, sizeof desc, inputs, 3);
}

typedef struct ulna_depth_blocks_desc {
    ulna_layout layout;
    int32_t block_size;
    // The deep side's channels are ordered [channel, row, column], as in PyTorch's pixel shuffle
    // and ONNX's "CRD", rather than [row, column, channel].
    bool channel_major;
} ulna_depth_blocks_desc;

// [batch, height, width, channels] to [batch, height / b, width / b, channels * b * b].
static inline const ulna_tensor *ulna_add_space_to_depth(ulna_network *network, const char *name,
                                                         const ulna_tensor *x,
                                                         const ulna_depth_blocks_desc *desc) {
    return ulna_add_op(network, ULNA_OP_SPACE_TO_DEPTH, name, desc, sizeof *desc, &x, 1);
}

// The reverse.
static inline const ulna_tensor *ulna_add_depth_to_space(ulna_network *network, const char *name,
                                                         const ulna_tensor *x,
                                                         const ulna_depth_blocks_desc *desc) {
    return ulna_add_op(network, ULNA_OP_DEPTH_TO_SPACE, name, desc, sizeof *desc, &x, 1);
}

ULNA_END_DECLS

#endif
