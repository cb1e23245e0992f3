// Operators that copy elements to positions that do not depend on data.
#include "formats/onnx/mapping.h"

static const ulna_tensor *map_transpose(ulna_onnx_node *node) {
    return transpose(node, node->inputs[0], ulna_onnx_constant(node, "perm"));
}

static bool is_empty_list(const ulna_tensor *x) {
    return rank_of(x) == 1 && x->is_constant && count_of(x) == 0;
}

static const ulna_tensor *map_concat(ulna_onnx_node *node) {
    if (node->opset >= 4 && !ulna_onnx_has(node, "axis")) {
        return REJECT(node, "the attribute 'axis' is missing");
    }
    // PyTorch lets an empty list join tensors of any rank.
    const ulna_tensor **parts = ULNA_ONNX_NEW(node, const ulna_tensor *, node->input_count);
    size_t count = 0;
    for (size_t i = 0; parts && i < node->input_count; i++) {
        if (!is_empty_list(node->inputs[i]) || (!count && i + 1 == node->input_count)) {
            parts[count++] = node->inputs[i];
        }
    }
    return ulna_add_concat(node->network, NULL, parts, count, ulna_onnx_int(node, "axis", 1));
}

static const ulna_tensor *map_split(ulna_onnx_node *node) {
    const ulna_tensor *sizes = ulna_onnx_parameter(node, "split", 13, 1);
    const int64_t count = (int64_t)node->output_count;
    if (ulna_onnx_int64(node, "num_outputs", count) != count) {
        return REJECT(node, "num_outputs is not the number of outputs");
    }
    return ulna_add_split(node->network, NULL, node->inputs[0], count_of(sizes) ? sizes : NULL,
                          ulna_onnx_int(node, "axis", 0), node->outputs, node->output_count);
}

// Whether it is a constant whose elements are all from `low` to `high`.
static bool lies_within(const ulna_tensor *list, int64_t low, int64_t high) {
    bool is_within = has_values(list) && ulna_type_is_integer(list->type);
    for (size_t i = 0; is_within && i < ulna_tensor_count(list); i++) {
        is_within = ulna_load_integer(list, i) >= low && ulna_load_integer(list, i) <= high;
    }
    return is_within;
}

// Going backwards, a start before the first element means that element, and not an empty slice.
static const ulna_tensor *clamp_starts(ulna_onnx_node *node, const ulna_tensor *starts,
                                       const ulna_tensor *axes) {
    if (lies_within(starts, -1, INT64_MAX)) {
        return starts;
    }
    axes = axes ? axes : count_to(node, length_of(node, starts, 0));
    const ulna_tensor *lengths = gather(node, shape_of(node, node->inputs[0]), axes, 0);
    return binary(node, ULNA_MAX, cast(node, starts, ULNA_INT64), unary(node, ULNA_NEG, lengths));
}

// In ONNX Runtime the largest int32 or int64 means "as far as possible" in either direction.
static const ulna_tensor *open_ends(ulna_onnx_node *node, const ulna_tensor *ends,
                                    const ulna_tensor *steps) {
    if (lies_within(ends, INT64_MIN, INT32_MAX - 1)) {
        return ends;
    }
    ends = cast(node, ends, ULNA_INT64);
    const ulna_tensor *is_open =
        binary(node, ULNA_OR, with_number(node, ULNA_EQUAL, ends, INT32_MAX),
               binary(node, ULNA_EQUAL, ends, integer(node, INT64_MAX)));
    const ulna_tensor *is_backward = with_number(node, ULNA_LESS, steps, 0);
    return where(node, binary(node, ULNA_AND, is_open, is_backward), integer(node, INT64_MIN),
                 ends);
}

static const ulna_tensor *map_slice(ulna_onnx_node *node) {
    const ulna_tensor *starts = ulna_onnx_parameter(node, "starts", 10, 1);
    const ulna_tensor *ends = ulna_onnx_parameter(node, "ends", 10, 2);
    const ulna_tensor *axes = ulna_onnx_parameter(node, "axes", 10, 3);
    const ulna_tensor *steps = node->inputs[4];
    if (starts && ends && steps && !lies_within(steps, 1, INT64_MAX)) {
        starts = clamp_starts(node, starts, axes);
        ends = open_ends(node, ends, steps);
    }
    return ulna_add_slice(node->network, NULL, node->inputs[0], starts, ends, axes, steps);
}

static const ulna_tensor *map_pad(ulna_onnx_node *node) {
    static const char *const names[] = {"constant", "reflect", "edge", "wrap", NULL};
    static const ulna_pad_mode modes[] = {ULNA_PAD_CONSTANT, ULNA_PAD_REFLECT, ULNA_PAD_EDGE,
                                          ULNA_PAD_WRAP};
    const ulna_pad_mode mode = modes[ulna_onnx_choice(node, "mode", names)];
    const ulna_tensor *pads = as_list(node, ulna_onnx_parameter(node, "pads", 11, 1));
    const ulna_tensor *value = ulna_onnx_parameter(node, "value", 11, 2);
    value = mode == ULNA_PAD_CONSTANT && count_of(value) ? value : NULL;
    return ulna_add_pad(node->network, NULL, node->inputs[0], pads, value, node->inputs[3], mode);
}

// Half the difference, rounded towards zero, goes before; a negative pad crops.
static const ulna_tensor *map_center_crop_pad(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *axes = ulna_onnx_constant(node, "axes");
    const ulna_tensor *sizes = axes ? gather(node, shape_of(node, x), axes, 0) : shape_of(node, x);
    const ulna_tensor *growth =
        binary(node, ULNA_SUB, cast(node, node->inputs[1], ULNA_INT64), sizes);
    const ulna_tensor *before = with_number(node, ULNA_DIV, growth, 2);
    const ulna_tensor *pads = JOIN(node, before, binary(node, ULNA_SUB, growth, before));
    return ulna_add_pad(node->network, NULL, x, pads, NULL, axes, ULNA_PAD_CONSTANT);
}

static const ulna_tensor *map_tile(ulna_onnx_node *node) {
    return ulna_add_tile(node->network, NULL, node->inputs[0], node->inputs[1]);
}

static const ulna_tensor *map_expand(ulna_onnx_node *node) {
    return broadcast(node, node->inputs[0], as_list(node, node->inputs[1]));
}

static const ulna_tensor *map_trilu(ulna_onnx_node *node) {
    return ulna_add_triangle(node->network, NULL, node->inputs[0], node->inputs[1],
                             ulna_onnx_int(node, "upper", 1));
}

static const ulna_tensor *map_reverse_sequence(ulna_onnx_node *node) {
    const ulna_reverse_sequence_desc desc = {ulna_onnx_int(node, "batch_axis", 1),
                                             ulna_onnx_int(node, "time_axis", 0)};
    return ulna_add_reverse_sequence(node->network, NULL, node->inputs[0], node->inputs[1], &desc);
}

static const ulna_tensor *map_depth_blocks(ulna_onnx_node *node) {
    static const char *const modes[] = {"DCR", "CRD", NULL};
    const ulna_depth_blocks_desc desc = {ULNA_CHANNELS_FIRST, ulna_onnx_int(node, "blocksize", 0),
                                         ulna_onnx_choice(node, "mode", modes)};
    const ulna_tensor *x = with_rank(node, node->inputs[0], 4);
    return ulna_add_op(node->network, (ulna_op)node->variant, NULL, &desc, sizeof desc, &x, 1);
}

const ulna_onnx_mapping ulna_onnx_moving[] = {
    {"CenterCropPad", map_center_crop_pad, 2, 2},
    {"Concat", map_concat, 1, ULNA_ONNX_MANY},
    {"DepthToSpace", map_depth_blocks, 1, 1, ULNA_OP_DEPTH_TO_SPACE},
    {"Expand", map_expand, 2, 2},
    {"Pad", map_pad, 1, 4},
    {"ReverseSequence", map_reverse_sequence, 2, 2},
    {"Slice", map_slice, 1, 5},
    {"SpaceToDepth", map_depth_blocks, 1, 1, ULNA_OP_SPACE_TO_DEPTH},
    {"Split", map_split, 1, 2},
    {"Tile", map_tile, 2, 2},
    {"Transpose", map_transpose, 1, 1},
    {"Trilu", map_trilu, 1, 2},
    {"com.microsoft:Trilu", map_trilu, 1, 2},
    {0},
};
