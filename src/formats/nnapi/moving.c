// Operations that shape, move or pick elements.
#include "formats/nnapi/mapping.h"

// The variant is an operator that takes the same inputs, and no descriptor.
static void map_as_it_is(ulna_nnapi_op *op) {
    op->outputs[0] =
        ulna_add_op(op->network, (ulna_op)op->variant, NULL, NULL, 0, op->inputs, op->input_count);
}

static void map_squeeze(ulna_nnapi_op *op) {
    const ulna_tensor *y = ulna_add_squeeze(op->network, NULL, op->inputs[0], op->inputs[1]);
    op->outputs[0] = ulna_nnapi_at_least_a_list(op, y);
}

static void map_rank(ulna_nnapi_op *op) {
    op->outputs[0] = ulna_add_rank(op->network, NULL, op->inputs[0], ULNA_INT32);
}

static void map_fill(ulna_nnapi_op *op) {
    if (op->inputs[1]->type != op->declared->type) {
        REFUSE(op, "its value and its output differ in type");
    }
    op->outputs[0] = broadcast(op, op->inputs[1], op->inputs[0]);
}

static void map_concatenation(ulna_nnapi_op *op) {
    const size_t count = op->input_count - 1;
    for (size_t i = 0; i < count; i++) {
        op->inputs[i] = ulna_nnapi_like_output(op, op->inputs[i]);
    }
    op->outputs[0] = ulna_add_concat(op->network, NULL, op->inputs, count, next_int(op));
}

static void map_pack(ulna_nnapi_op *op) {
    op->outputs[0] =
        ulna_add_stack(op->network, NULL, op->inputs + 1, op->input_count - 1, next_int(op));
}

// The sizes are given, so that an axis that does not divide evenly is an error.
static void map_split(ulna_nnapi_op *op) {
    ulna_network *network = op->network;
    const int32_t axis = next_int(op);
    const int32_t count = next_positive(op, "number of parts");
    if ((size_t)count != op->output_count) {
        REFUSE(op, "it has %zu outputs for %d parts", op->output_count, count);
    }
    const ulna_tensor *length = length_list(op, op->inputs[0], axis);
    const ulna_tensor *size = binary(op, ULNA_DIV, length, INTEGERS(op, count));
    ulna_add_split(network, NULL, op->inputs[0],
                   ulna_add_tile(network, NULL, size, INTEGERS(op, count)), axis, op->outputs,
                   op->output_count);
}

static void map_slice(ulna_nnapi_op *op) {
    op->outputs[0] =
        ulna_add_slice_by_size(op->network, NULL, op->inputs[0], op->inputs[1], op->inputs[2]);
}

// NNAPI shrinks an axis only if its slice has one element and runs forwards.
static void map_strided_slice(ulna_nnapi_op *op) {
    const ulna_tensor *strides = op->inputs[3];
    ulna_strided_slice_desc desc = {next_int(op)};
    desc.end_mask = next_int(op);
    const uint32_t shrink_mask = (uint32_t)next_int(op);
    const size_t rank = ulna_tensor_count(strides);
    int64_t shrunk[ULNA_MAX_RANK];
    size_t count = 0;
    for (size_t axis = 0; axis < (rank && rank < 4 ? rank : 4); axis++) {
        if (shrink_mask >> axis & 1) {
            shrunk[count++] = (int64_t)axis;
            if (strides->is_constant && axis < rank && ulna_parameter_at(strides, axis) < 0) {
                REFUSE(op, "axis %zu is shrunk, so its stride cannot be negative", axis);
            }
        }
    }
    const ulna_tensor *y = ulna_add_strided_slice(op->network, NULL, op->inputs[0], op->inputs[1],
                                                  op->inputs[2], strides, &desc);
    if (count) {
        y = ulna_add_squeeze(op->network, NULL, y, ulna_add_integers(op->network, shrunk, count));
    }
    op->outputs[0] = ulna_nnapi_at_least_a_list(op, y);
}

// The value for a quantised tensor is a stored number.
static void map_pad(ulna_nnapi_op *op) {
    const ulna_tensor *x = op->inputs[0];
    const ulna_tensor *value = op->inputs[2];
    if (value && ulna_is_quantized(x)) {
        value = ulna_add_cast(op->network, NULL, value, x->type);
    }
    op->outputs[0] =
        ulna_add_pad(op->network, NULL, x, op->inputs[1], value, NULL, ULNA_PAD_CONSTANT);
}

static void map_mirror_pad(ulna_nnapi_op *op) {
    const int32_t mode = next_int(op);
    if (mode != 0 && mode != 1) {
        REFUSE(op, "there is no mirroring mode %d", mode);
    }
    op->outputs[0] = ulna_add_pad(op->network, NULL, op->inputs[0], op->inputs[1], NULL, NULL,
                                  mode ? ULNA_PAD_SYMMETRIC : ULNA_PAD_REFLECT);
}

static void map_gather(ulna_nnapi_op *op) {
    op->outputs[0] = gather(op, op->inputs[0], op->inputs[2], next_int(op));
}

static void map_embedding_lookup(ulna_nnapi_op *op) {
    op->outputs[0] = gather(op, op->inputs[1], op->inputs[0], 0);
}

static void map_channel_shuffle(ulna_nnapi_op *op) {
    const int32_t groups = next_positive(op, "groups");
    op->outputs[0] =
        ulna_add_channel_shuffle(op->network, NULL, op->inputs[0], next_int(op), groups);
}

// These two have the operator as their variant.
static void map_depth_blocks(ulna_nnapi_op *op) {
    const ulna_depth_blocks_desc desc = {.block_size = next_positive(op, "block size")};
    const ulna_tensor *x = ulna_nnapi_image(op);
    op->outputs[0] =
        ulna_add_op(op->network, (ulna_op)op->variant, NULL, &desc, sizeof desc, &x, 1);
}

static void map_batch_blocks(ulna_nnapi_op *op) {
    const size_t count = op->next;
    op->inputs[0] = ulna_nnapi_image(op);
    op->outputs[0] =
        ulna_add_op(op->network, (ulna_op)op->variant, NULL, NULL, 0, op->inputs, count);
}

const ulna_nnapi_mapping ulna_nnapi_moving[] = {
    {2, "CONCATENATION", map_concatenation, "TT*i>T", REALS, 4},
    {5, "DEPTH_TO_SPACE", map_depth_blocks, "Ti|b>T", REALS, 4, ULNA_OP_DEPTH_TO_SPACE},
    {7, "EMBEDDING_LOOKUP", map_embedding_lookup, "IT>T", NUMBERS},
    {22, "RESHAPE", map_as_it_is, "TI>T", NUMBERS, 4, ULNA_OP_RESHAPE},
    {26, "SPACE_TO_DEPTH", map_depth_blocks, "Ti|b>T", REALS, 4, ULNA_OP_SPACE_TO_DEPTH},
    {29, "BATCH_TO_SPACE_ND", map_batch_blocks, "TI|b>T", REALS, 4, ULNA_OP_BATCH_TO_SPACE},
    {32, "PAD", map_pad, "TI>T", REALS, 4},
    {33, "SPACE_TO_BATCH_ND", map_batch_blocks, "TII|b>T", REALS, 4, ULNA_OP_SPACE_TO_BATCH},
    {34, "SQUEEZE", map_squeeze, "TI?>T", REALS, 4},
    {35, "STRIDED_SLICE", map_strided_slice, "TI3i3>T", REALS, 4},
    {37, "TRANSPOSE", map_as_it_is, "TI?>T", REALS, 4, ULNA_OP_TRANSPOSE},
    {46, "CHANNEL_SHUFFLE", map_channel_shuffle, "Tii>T", REALS, 4},
    {50, "EXPAND_DIMS", map_as_it_is, "Ti>T", NUMBERS, 0, ULNA_OP_UNSQUEEZE},
    {51, "GATHER", map_gather, "TiI>T", NUMBERS},
    {69, "PAD_V2", map_pad, "TIN>T", REALS, 4},
    {86, "SLICE", map_slice, "TII>T", NUMBERS},
    {87, "SPLIT", map_split, "Tii>TT*", NUMBERS},
    {89, "TILE", map_as_it_is, "TI>T", NUMBERS, 0, ULNA_OP_TILE},
    {100, "FILL", map_fill, "IA>T", FLOATS | INTS},
    {101, "RANK", map_rank, "X>i"},
    {103, "PACK", map_pack, "iTT*>T", NUMBERS},
    {104, "MIRROR_PAD", map_mirror_pad, "TIi>T", NUMBERS},
    {105, "REVERSE", map_as_it_is, "TI>T", NUMBERS, 0, ULNA_OP_REVERSE},
    {0},
};
