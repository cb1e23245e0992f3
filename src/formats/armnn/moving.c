// Arm NN's layers that reshape, move, join and resize.
#include "formats/armnn/mapping.h"
#include "graph/shapes.h"

#include <math.h>

// Arm NN's own reader overrules what the file declares of the output.
static void map_reshape(ulna_armnn_op *op) {
    const ulna_tensor *y = reshape(op, op->inputs[0], ulna_armnn_list(op, 0));
    if (y) {
        *op->declared = info_of(y);
    }
    op->outputs[0] = y;
}

// The variant is the operator, whose second input is the descriptor's list, or the layer's own.
static void map_with_list(ulna_armnn_op *op) {
    const ulna_tensor *inputs[] = {op->inputs[0],
                                   op->inputs[1] ? op->inputs[1] : ulna_armnn_list(op, 0)};
    op->outputs[0] = ulna_add_op(op->network, op->variant, NULL, NULL, 0, inputs, 2);
}

static void map_permute(ulna_armnn_op *op) {
    const ulna_axes destinations = ulna_armnn_axes(op, op->options, 0);
    op->outputs[0] = ulna_add_permute(op->network, NULL, op->inputs[0], &destinations);
}

static void map_shape(ulna_armnn_op *op) {
    const ulna_shape_desc desc = {ULNA_INT32};
    op->outputs[0] = ulna_add_op(op->network, op->variant, NULL, &desc, sizeof desc, op->inputs, 1);
}

// CpuRef fills the declared shape, and never reads its input. One that is computed is taken all the
// same, so that it follows the sizes of the network's inputs.
static void map_fill(ulna_armnn_op *op) {
    const ulna_shape *declared = &op->declared->shape;
    const ulna_tensor *shape = op->inputs[0];
    if (!shape->producer && ulna_shape_is_known(declared)) {
        shape = ulna_add_integers(op->network, declared->dims, (size_t)declared->rank);
    }
    const ulna_tensor *value = ulna_add_float(op->network, float_option(op, 0));
    op->outputs[0] = broadcast(op, ulna_armnn_conform(op, value, op->declared), shape);
}

static const ulna_tensor *pairs_option(ulna_armnn_op *op, size_t field) {
    return reshape(op, ulna_armnn_list(op, field), INTEGERS(op, -1, 2));
}

// For a quantised output, padValue is the stored number.
static void map_pad(ulna_armnn_op *op) {
    enum { PADS, VALUE, MODE };
    static const uint8_t modes[] = {ULNA_PAD_CONSTANT, ULNA_PAD_REFLECT, ULNA_PAD_SYMMETRIC};
    const ulna_pad_mode mode = CHOOSE(op, MODE, "paddingMode", modes);
    const ulna_quantization *quantization = &op->declared->quantization;
    float value = float_option(op, VALUE);
    if (quantization->scale != 0) {
        value = (roundf(value) - (float)quantization->zero_point) * quantization->scale;
    } else if (!ulna_type_is_float(op->declared->type)) {
        value = truncf(value);
    }
    const bool has_value = mode == ULNA_PAD_CONSTANT && value != 0;
    const ulna_tensor *x = ulna_armnn_conform(op, op->inputs[0], op->declared);
    op->outputs[0] =
        ulna_add_pad(op->network, NULL, x, pairs_option(op, PADS),
                     has_value ? ulna_add_float(op->network, value) : NULL, NULL, mode);
}

static void map_channel_shuffle(ulna_armnn_op *op) {
    enum { AXIS, GROUPS };
    op->outputs[0] =
        ulna_add_channel_shuffle(op->network, NULL, op->inputs[0], int_option(op, AXIS),
                                 need_positive(op, "numGroups", int_option(op, GROUPS)));
}

static void map_batch_blocks(ulna_armnn_op *op) {
    enum { BLOCK, MARGINS, LAYOUT };
    const ulna_batch_blocks_desc desc = {ulna_armnn_layout(op, LAYOUT, NHWC)};
    const ulna_tensor *block = ulna_armnn_list(op, BLOCK);
    const ulna_tensor *inputs[] = {op->inputs[0], block, pairs_option(op, MARGINS)};
    op->outputs[0] = ulna_add_op(op->network, op->variant, NULL, &desc, sizeof desc, inputs, 3);
}

static void map_depth_blocks(ulna_armnn_op *op) {
    enum { BLOCK_SIZE, LAYOUT };
    const ulna_depth_blocks_desc desc = {
        ulna_armnn_layout(op, LAYOUT, NHWC),
        need_positive(op, "blockSize", int_option(op, BLOCK_SIZE))};
    op->outputs[0] = ulna_add_op(op->network, op->variant, NULL, &desc, sizeof desc, op->inputs, 1);
}

// ResizeBilinear, the variant, has its width first and no method.
static void map_resize(ulna_armnn_op *op) {
    enum { METHOD = 2 };
    enum { LAYOUT, ALIGN_CORNERS, HALF_PIXEL }; // counted from `rest`
    const bool is_old = op->variant;
    const size_t rest = is_old ? METHOD : METHOD + 1;
    const bool is_linear = is_old || ulna_armnn_choice(op, METHOD, "method", 2);
    const int32_t height_axis =
        ulna_armnn_layout(op, rest + LAYOUT, NHWC) == ULNA_CHANNELS_LAST ? 1 : 2;
    ulna_resize_desc desc = {{2, {height_axis, height_axis + 1}},
                             is_linear ? ULNA_SAMPLE_LINEAR : ULNA_SAMPLE_NEAREST,
                             .by_size_ratio = true};
    if (bool_option(op, rest + HALF_PIXEL)) {
        desc.coordinates = is_linear ? ULNA_HALF_PIXEL : ULNA_SHIFTED;
    }
    if (bool_option(op, rest + ALIGN_CORNERS)) {
        if (desc.coordinates != ULNA_ASYMMETRIC) {
            REJECT(op, "it cannot both align corners and use half-pixel centres");
        }
        desc.coordinates = ULNA_ALIGN_CORNERS;
        desc.rounding = is_linear ? ULNA_NEAREST_FLOOR : ULNA_NEAREST_HALF_UP;
    }
    const int32_t height = int_option(op, is_old ? 1 : 0);
    const int32_t width = int_option(op, is_old ? 0 : 1);
    const ulna_tensor *sizes = INTEGERS(op, height, width);
    op->outputs[0] = ulna_add_resize(op->network, NULL, op->inputs[0], sizes, NULL, NULL, &desc);
}

// ---- Joining

// The inputs in the output's encoding.
static const ulna_tensor **conformed_inputs(ulna_armnn_op *op) {
    const ulna_tensor **parts =
        ulna_graph_check(op->network, ULNA_NEW(op->arena, const ulna_tensor *, op->input_count));
    for (size_t i = 0; parts && i < op->input_count; i++) {
        parts[i] = ulna_armnn_conform(op, op->inputs[i], op->declared);
    }
    return ulna_graph_ok(op->network) ? parts : NULL;
}

static void map_stack(ulna_armnn_op *op) {
    enum { AXIS, COUNT, SHAPE };
    const ulna_axes dims = ulna_armnn_axes(op, op->options, SHAPE);
    bool fits = (uint32_t)int_option(op, COUNT) == op->input_count;
    for (int32_t axis = 0; axis < dims.count; axis++) {
        fits = fits && ulna_dims_agree(dim_of(op->inputs[0], axis), dims.values[axis]);
    }
    if (!fits) {
        REJECT(op, "its numInputs and inputShape are not those of its inputs");
    }
    op->outputs[0] = ulna_add_stack(op->network, NULL, conformed_inputs(op), op->input_count,
                                    int_option(op, AXIS));
}

// Whether each view starts where the one before it ends on that axis, as far as is known.
static bool are_in_a_row(ulna_armnn_op *op, ulna_flat_vector views, int32_t axis) {
    int64_t end = 0;
    for (size_t i = 0; i < views.count; i++) {
        const ulna_axes origin = ulna_armnn_view(op, views, i);
        for (int32_t other = 0; other < origin.count; other++) {
            if (!ulna_dims_agree(origin.values[other], other == axis ? end : 0)) {
                return false;
            }
        }
        const int64_t length = dim_of(op->inputs[i], axis);
        end = end < 0 || length < 0 || end > INT32_MAX ? ULNA_UNKNOWN : end + length;
    }
    return true;
}

// Each view is written at its origin. Where two overlap, the earlier one counts.
static const ulna_tensor *paste(ulna_armnn_op *op, ulna_flat_vector views,
                                const ulna_tensor **parts) {
    const ulna_shape *shape = &op->declared->shape;
    if (!ulna_shape_is_known(shape)) {
        return REFUSE(op, "views that are not in a row need a declared output shape");
    }
    const ulna_tensor *y =
        broadcast(op, scalar_like(op, parts[0], 0),
                  ulna_add_integers(op->network, shape->dims, (size_t)shape->rank));
    for (size_t i = views.count; y && i-- > 0;) {
        const ulna_axes origin = ulna_armnn_view(op, views, i);
        for (int32_t axis = 0; axis < origin.count; axis++) {
            if ((uint32_t)origin.values[axis] + dim_of(parts[i], axis) > dim_of(y, axis)) {
                return REJECT(op, "its view %zu reaches outside the output", i);
            }
        }
        y = ulna_add_update_slice(op->network, NULL, y, parts[i],
                                  integer_list(op, origin.values, (size_t)origin.count));
    }
    return y;
}

// The origins decide. A program that sets them by hand may leave concatAxis at its default.
static void map_concat(ulna_armnn_op *op) {
    const ulna_flat_vector views = ulna_armnn_origins(op, op->options, op->input_count);
    const ulna_tensor **parts = conformed_inputs(op);
    if (!parts) {
        return;
    }
    const ulna_axes last = ulna_armnn_view(op, views, views.count - 1);
    int32_t axis = views.count > 1 ? int_option(op, 0) : 0;
    for (int32_t other = 0; other < last.count; other++) {
        axis = last.values[other] ? other : axis;
    }
    op->outputs[0] = are_in_a_row(op, views, axis)
                         ? ulna_add_concat(op->network, NULL, parts, views.count, axis)
                         : paste(op, views, parts);
}

const ulna_armnn_mapping ulna_armnn_moving[] = {
    {14, "Reshape", map_reshape, 2, 1, 1, 1, 1},
    {12, "Permute", map_permute, 2, 1, 1, 1, 1, .copies_bytes = true},
    {56, "Transpose", map_with_list, 2, 1, 1, 1, 1, ULNA_OP_TRANSPOSE, .copies_bytes = true},
    {72, "Tile", map_with_list, 2, 1, 1, 1, 1, ULNA_OP_TILE},
    {71, "ReverseV2", map_with_list, 1, 0, 2, 2, 1, ULNA_OP_REVERSE},
    {63, "Shape", map_shape, 1, 0, 1, 1, 1, ULNA_OP_SHAPE},
    {59, "Rank", map_shape, 1, 0, 1, 1, 1, ULNA_OP_RANK},
    {58, "Fill", map_fill, 2, 1, 1, 1, 1},
    {22, "Pad", map_pad, 2, 3, 1, 1, 1},
    {65, "ChannelShuffle", map_channel_shuffle, 2, 2, 1, 1, 1},
    {16, "SpaceToBatchNd", map_batch_blocks, 2, 3, 1, 1, 1, ULNA_OP_SPACE_TO_BATCH},
    {3, "BatchToSpaceNd", map_batch_blocks, 2, 3, 1, 1, 1, ULNA_OP_BATCH_TO_SPACE},
    {42, "SpaceToDepth", map_depth_blocks, 2, 2, 1, 1, 1, ULNA_OP_SPACE_TO_DEPTH},
    {50, "DepthToSpace", map_depth_blocks, 2, 2, 1, 1, 1, ULNA_OP_DEPTH_TO_SPACE,
     .copies_bytes = true},
    {45, "Resize", map_resize, 2, 6, 1, 1, 1, false},
    {26, "ResizeBilinear", map_resize, 2, 5, 1, 1, 1, true},
    {46, "Stack", map_stack, 2, 3, 1, MANY, 1},
    {41, "Concat", map_concat, 2, 4, 1, MANY, 1},
    {31, "Merger", map_concat, 2, 4, 1, MANY, 1},
    {0},
};
