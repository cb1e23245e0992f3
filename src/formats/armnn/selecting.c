// Arm NN's layers that pick out elements, boxes or branches, and its placeholder.
#include "base/sizes.h"
#include "formats/armnn/mapping.h"

// ---- Slicing

// An axis that is taken whole stays so if the input is given another size.
static const ulna_tensor *cut_box(ulna_armnn_op *op, ulna_axes starts, ulna_axes sizes) {
    const ulna_tensor *x = op->inputs[0];
    for (int32_t axis = 0; axis < sizes.count; axis++) {
        if (starts.values[axis] == 0 && sizes.values[axis] == dim_of(x, axis)) {
            sizes.values[axis] = -1;
        }
    }
    const ulna_tensor *first = integer_list(op, starts.values, (size_t)starts.count);
    return ulna_add_slice_by_size(op->network, NULL, x, first,
                                  integer_list(op, sizes.values, (size_t)sizes.count));
}

static void map_slice(ulna_armnn_op *op) {
    enum { BEGIN, SIZE };
    op->outputs[0] = cut_box(op, ulna_armnn_axes(op, op->options, BEGIN),
                             ulna_armnn_axes(op, op->options, SIZE));
}

// The last two fields name the axis on which the views differ, and add nothing to them.
static void map_splitter(ulna_armnn_op *op) {
    enum { ORIGINS, SIZES };
    const ulna_flat_vector origins =
        ulna_armnn_origins(op, ulna_flat_child(op->options, ORIGINS), op->output_count);
    const ulna_flat_vector sizes = ulna_flat_tables(op->options, SIZES);
    if (sizes.count != op->output_count) {
        REJECT(op, "it has %zu viewSizes for %zu outputs", sizes.count, op->output_count);
    }
    for (size_t i = 0; i < op->output_count && ulna_graph_ok(op->network); i++) {
        op->outputs[i] =
            cut_box(op, ulna_armnn_view(op, origins, i), ulna_armnn_view(op, sizes, i));
    }
}

// A start outside its axis moves to the nearest element. The last field, a layout, has no effect in
// Arm NN either.
static void map_strided_slice(ulna_armnn_op *op) {
    enum { BEGIN, END, STRIDES, BEGIN_MASK, END_MASK, SHRINK_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK };
    const ulna_tensor *x = op->inputs[0];
    const ulna_strided_slice_desc desc = {
        int_option(op, BEGIN_MASK), int_option(op, END_MASK), int_option(op, ELLIPSIS_MASK),
        int_option(op, NEW_AXIS_MASK), int_option(op, SHRINK_MASK)};
    ulna_axes starts = ulna_armnn_axes(op, op->options, BEGIN);
    for (int32_t axis = 0; !desc.ellipsis_mask && !desc.new_axis_mask && axis < starts.count;
         axis++) {
        const int64_t length = dim_of(x, axis);
        if (length > 0) {
            starts.values[axis] =
                (int32_t)ulna_max_int(-length, ulna_min_int(starts.values[axis], length - 1));
        }
    }
    const ulna_tensor *begin = integer_list(op, starts.values, (size_t)starts.count);
    const ulna_tensor *end = ulna_armnn_list(op, END);
    op->outputs[0] = ulna_add_strided_slice(op->network, NULL, x, begin, end,
                                            ulna_armnn_list(op, STRIDES), &desc);
}

// ---- Indexing

static const ulna_tensor *indices_of(ulna_armnn_op *op) {
    return relabel(op, op->inputs[1], NULL);
}

static void map_gather(ulna_armnn_op *op) {
    op->outputs[0] = gather(op, op->inputs[0], indices_of(op), int_option(op, 0));
}

static void map_gather_nd(ulna_armnn_op *op) {
    op->outputs[0] = ulna_add_gather_nd(op->network, NULL, op->inputs[0], indices_of(op), 0);
}

// The first input is a tensor or a shape. Quantised operands each have their own scale.
static void map_scatter_nd(ulna_armnn_op *op) {
    enum { FUNCTION, INPUT_ENABLED, AXIS, AXIS_ENABLED };
    static const uint8_t functions[] = {ULNA_SCATTER_UPDATE, ULNA_SCATTER_ADD, ULNA_SCATTER_SUB,
                                        ULNA_SCATTER_MAX, ULNA_SCATTER_MIN};
    const ulna_scatter_nd_desc desc = {CHOOSE(op, FUNCTION, "m_Function", functions)};
    if (bool_option(op, AXIS_ENABLED)) {
        REFUSE(op, "m_AxisEnabled is not supported, nor is it in Arm NN");
    }
    const bool is_quantized = ulna_is_quantized(op->inputs[2]);
    const ulna_tensor *inputs[4] = {is_quantized ? as_float32(op, op->inputs[2]) : op->inputs[2]};
    inputs[1] = indices_of(op);
    if (ulna_flat_byte(op->options, INPUT_ENABLED, true)) {
        inputs[2] = is_quantized ? as_float32(op, op->inputs[0]) : op->inputs[0];
    } else {
        inputs[3] = op->inputs[0];
    }
    op->outputs[0] =
        ulna_add_op(op->network, ULNA_OP_SCATTER_ND, NULL, &desc, sizeof desc, inputs, 4);
}

// ---- Detection

static void map_detection(ulna_armnn_op *op) {
    enum { DETECTIONS, CLASSES_EACH, EACH_CLASS, SCORE, OVERLAP, CLASSES, REGULAR, X, Y, W, H };
    const ulna_detection_postprocess_desc desc = {
        .classes = int_option(op, CLASSES),
        .max_detections = int_option(op, DETECTIONS),
        .regular = bool_option(op, REGULAR),
        .detections_per_class = int_option(op, EACH_CLASS),
        .classes_per_detection = int_option(op, CLASSES_EACH),
        .score_threshold = float_option(op, SCORE),
        .iou_threshold = float_option(op, OVERLAP),
        .scales = {float_option(op, Y), float_option(op, X), float_option(op, H),
                   float_option(op, W)}};
    need_positive(op, desc.regular ? "detectionsPerClass" : "maxClassesPerDetection",
                  desc.regular ? desc.detections_per_class : desc.classes_per_detection);
    ulna_add_detection_postprocess(op->network, NULL, op->inputs[0], op->inputs[1],
                                   ulna_armnn_attribute(op, LAYER_CONSTANTS, "anchors"), &desc,
                                   op->outputs);
}

// ---- Control

static void map_switch(ulna_armnn_op *op) {
    ulna_add_switch(op->network, NULL, op->inputs[0], op->inputs[1], op->outputs);
}

static void map_merge(ulna_armnn_op *op) {
    const ulna_tensor *first = ulna_armnn_conform(op, op->inputs[0], op->declared);
    op->outputs[0] = ulna_add_merge(op->network, NULL, first,
                                    ulna_armnn_conform(op, op->inputs[1], op->declared));
}

static void map_stand_in(ulna_armnn_op *op) {
    enum { INPUTS, OUTPUTS };
    if ((uint32_t)int_option(op, INPUTS) != op->input_count ||
        (uint32_t)int_option(op, OUTPUTS) != op->output_count) {
        REJECT(op, "its numInputs and numOutputs are not those of its slots");
    }
    REFUSE(op, "the file keeps only the place of an operator that Arm NN lacked");
}

const ulna_armnn_mapping ulna_armnn_selecting[] = {
    {49, "Slice", map_slice, 2, 2, 1, 1, 1, .copies_bytes = true},
    {33, "Splitter", map_splitter, 2, 4, 1, 1, MANY},
    {28, "StridedSlice", map_strided_slice, 2, 9, 1, 1, 1, .copies_bytes = true},
    {29, "Gather", map_gather, 2, 1, 2, 2, 1},
    {68, "GatherNd", map_gather_nd, 1, 0, 2, 2, 1},
    {73, "ScatterNd", map_scatter_nd, 2, 4, 3, 3, 1},
    {34, "DetectionPostProcess", map_detection, 3, 11, 2, 2, 4},
    {40, "Switch", map_switch, 1, 0, 2, 2, 2},
    {39, "Merge", map_merge, 1, 0, 2, 2, 1},
    {54, "StandIn", map_stand_in, 2, 2, 0, MANY, MANY},
    {0},
};
