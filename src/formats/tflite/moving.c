// TFLite's operators that copy elements to other positions.
#include "formats/tflite/axis.h"

// The operators whose layer takes the same inputs and has nothing to describe.
static void map_directly(ulna_tflite_op *op) {
    op->outputs[0] =
        ulna_add_op(op->network, op->variant, NULL, NULL, 0, op->inputs, op->input_count);
}

// Parts may each have a scale of their own.
static const ulna_tensor *const *conformed_inputs(ulna_tflite_op *op) {
    const ulna_tensor **parts = ULNA_GRAPH_NEW(op->network, const ulna_tensor *, op->input_count);
    for (size_t i = 0; parts && i < op->input_count; i++) {
        parts[i] = ulna_tflite_conform(op->network, op->inputs[i], &op->declared[0]);
    }
    return parts;
}

static void map_concatenation(ulna_tflite_op *op) {
    enum { AXIS, ACTIVATION };
    const ulna_tensor *y = ulna_add_concat(op->network, NULL, conformed_inputs(op), op->input_count,
                                           ulna_flat_int(op->options, AXIS, 0));
    ulna_tflite_activate(op, y, ACTIVATION);
}

static void map_pack(ulna_tflite_op *op) {
    enum { COUNT, AXIS };
    op->outputs[0] = ulna_add_stack(op->network, NULL, conformed_inputs(op), op->input_count,
                                    ulna_flat_int(op->options, AXIS, 0));
}

static void split_evenly(ulna_tflite_op *op, const ulna_tensor *x, int32_t axis) {
    const int64_t size = dim_of(x, axis);
    if (size > 0 && size % (int64_t)op->output_count != 0) {
        REJECT(op, "an axis of %lld cannot be cut into %zu equal parts", (long long)size,
               op->output_count);
    }
    ulna_add_split(op->network, NULL, x, NULL, axis, op->outputs, op->output_count);
}

static void leave_view(ulna_tflite_op *op, const ulna_tflite_axis_view *view) {
    for (size_t i = 0; i < op->output_count; i++) {
        op->outputs[i] = ulna_tflite_leave_view(op, view, op->outputs[i]);
    }
}

static void map_split(ulna_tflite_op *op) {
    const ulna_tflite_axis_view view = ulna_tflite_view_on_axis(op, op->inputs[1], op->inputs[0]);
    split_evenly(op, view.x, view.axis);
    leave_view(op, &view);
}

static void map_split_v(ulna_tflite_op *op) {
    const ulna_tflite_axis_view view = ulna_tflite_view_on_axis(op, op->inputs[0], op->inputs[2]);
    ulna_add_split(op->network, NULL, view.x, op->inputs[1], view.axis, op->outputs,
                   op->output_count);
    leave_view(op, &view);
}

static void map_unpack(ulna_tflite_op *op) {
    enum { COUNT, AXIS };
    const int32_t axis = ulna_flat_int(op->options, AXIS, 0);
    split_evenly(op, op->inputs[0], axis);
    for (size_t i = 0; i < op->output_count; i++) {
        op->outputs[i] = SQUEEZE(op, op->outputs[i], axis);
    }
}

static void map_slice(ulna_tflite_op *op) {
    op->outputs[0] =
        ulna_add_slice_by_size(op->network, NULL, op->inputs[0], op->inputs[1], op->inputs[2]);
}

static void map_strided_slice(ulna_tflite_op *op) {
    enum { BEGIN, END, ELLIPSIS, NEW_AXIS, SHRINK_AXIS, OFFSET };
    const ulna_flat_table options = op->options;
    const ulna_strided_slice_desc desc = {
        ulna_flat_int(options, BEGIN, 0),       ulna_flat_int(options, END, 0),
        ulna_flat_int(options, ELLIPSIS, 0),    ulna_flat_int(options, NEW_AXIS, 0),
        ulna_flat_int(options, SHRINK_AXIS, 0), ulna_flat_byte(options, OFFSET, false)};
    op->outputs[0] = ulna_add_strided_slice(op->network, NULL, op->inputs[0], op->inputs[1],
                                            op->inputs[2], op->inputs[3], &desc);
}

static void map_update_slice(ulna_tflite_op *op) {
    op->outputs[0] =
        ulna_add_update_slice(op->network, NULL, op->inputs[0], op->inputs[1], op->inputs[2]);
}

static void map_pad(ulna_tflite_op *op) {
    op->outputs[0] = ulna_add_pad(op->network, NULL, op->inputs[0], op->inputs[1], op->inputs[2],
                                  NULL, ULNA_PAD_CONSTANT);
}

static void map_mirror_pad(ulna_tflite_op *op) {
    enum { REFLECT, SYMMETRIC };
    const int mode = ulna_flat_byte(op->options, 0, REFLECT);
    if (mode > SYMMETRIC) {
        REFUSE(op, "mirror mode %d is not supported", mode);
    }
    op->outputs[0] = ulna_add_pad(op->network, NULL, op->inputs[0], op->inputs[1], NULL, NULL,
                                  mode == REFLECT ? ULNA_PAD_REFLECT : ULNA_PAD_SYMMETRIC);
}

static void map_reverse_sequence(ulna_tflite_op *op) {
    enum { SEQUENCE_AXIS, BATCH_AXIS };
    const ulna_reverse_sequence_desc desc = {ulna_flat_int(op->options, BATCH_AXIS, 0),
                                             ulna_flat_int(op->options, SEQUENCE_AXIS, 0)};
    op->outputs[0] =
        ulna_add_reverse_sequence(op->network, NULL, op->inputs[0], op->inputs[1], &desc);
}

static void map_depth_blocks(ulna_tflite_op *op) {
    const ulna_depth_blocks_desc desc = {
        .block_size = need_positive(op, "block size", ulna_flat_int(op->options, 0, 0))};
    op->outputs[0] = ulna_add_op(op->network, op->variant, NULL, &desc, sizeof desc, op->inputs, 1);
}

// ---- Resizing

static void resize(ulna_tflite_op *op, const ulna_tensor *size, ulna_resize_desc desc) {
    desc.axes = (ulna_axes){2, {1, 2}};
    desc.by_size_ratio = true;
    op->outputs[0] = ulna_add_resize(op->network, NULL, op->inputs[0], size, NULL, NULL, &desc);
}

// The earliest files have the size among the options.
static void map_resize_bilinear(ulna_tflite_op *op) {
    enum { HEIGHT, WIDTH, ALIGN_CORNERS, HALF_PIXEL };
    const bool aligns = ulna_flat_byte(op->options, ALIGN_CORNERS, false);
    const bool centres = ulna_flat_byte(op->options, HALF_PIXEL, false);
    if (aligns && centres) {
        REJECT(op, "it cannot both align corners and use half-pixel centres");
    }
    const ulna_tensor *size = op->inputs[1];
    if (!size) {
        const int32_t height = ulna_flat_int(op->options, HEIGHT, 0);
        const int32_t width = ulna_flat_int(op->options, WIDTH, 0);
        size = INTEGERS(op, need_positive(op, "height", height), need_positive(op, "width", width));
    }
    const ulna_coordinates plain = aligns ? ULNA_ALIGN_CORNERS : ULNA_ASYMMETRIC;
    resize(op, size,
           (ulna_resize_desc){.interpolation = ULNA_SAMPLE_LINEAR,
                              .coordinates = centres ? ULNA_HALF_PIXEL : plain});
}

static void map_resize_nearest(ulna_tflite_op *op) {
    enum { ALIGN_CORNERS, HALF_PIXEL };
    static const ulna_coordinates coordinates[2][2] = {{ULNA_ASYMMETRIC, ULNA_SHIFTED},
                                                       {ULNA_ALIGN_CORNERS, ULNA_SHIFTED_CORNERS}};
    const bool aligns = ulna_flat_byte(op->options, ALIGN_CORNERS, false);
    const bool centres = ulna_flat_byte(op->options, HALF_PIXEL, false);
    resize(op, op->inputs[1],
           (ulna_resize_desc){.coordinates = coordinates[aligns][centres],
                              .rounding = aligns ? ULNA_NEAREST_HALF_UP : ULNA_NEAREST_FLOOR});
}

const ulna_tflite_mapping ulna_tflite_moving[] = {
    {"TRANSPOSE", map_directly, 2, 1, ULNA_OP_TRANSPOSE},
    {"TILE", map_directly, 2, 1, ULNA_OP_TILE},
    {"REVERSE_V2", map_directly, 2, 1, ULNA_OP_REVERSE},
    {"SPACE_TO_BATCH_ND", map_directly, 3, 1, ULNA_OP_SPACE_TO_BATCH},
    {"BATCH_TO_SPACE_ND", map_directly, 3, 1, ULNA_OP_BATCH_TO_SPACE},
    {"SPACE_TO_DEPTH", map_depth_blocks, 1, 1, ULNA_OP_SPACE_TO_DEPTH},
    {"DEPTH_TO_SPACE", map_depth_blocks, 1, 1, ULNA_OP_DEPTH_TO_SPACE},
    {"CONCATENATION", map_concatenation, 1, 1},
    {"PACK", map_pack, 1, 1},
    {"SPLIT", map_split, 2, 1},
    {"SPLIT_V", map_split_v, 3, 1},
    {"UNPACK", map_unpack, 1, 1},
    {"SLICE", map_slice, 3, 1},
    {"STRIDED_SLICE", map_strided_slice, 4, 1},
    {"DYNAMIC_UPDATE_SLICE", map_update_slice, 3, 1},
    {"PAD", map_pad, 2, 1},
    {"PADV2", map_pad, 2, 1},
    {"MIRROR_PAD", map_mirror_pad, 2, 1},
    {"REVERSE_SEQUENCE", map_reverse_sequence, 2, 1},
    {"RESIZE_BILINEAR", map_resize_bilinear, 1, 1},
    {"RESIZE_NEAREST_NEIGHBOR", map_resize_nearest, 2, 1},
    {0},
};
