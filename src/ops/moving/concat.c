// Concat, and Stack, which is made of it.
#include "base/sizes.h"
#include "graph/graph.h"
#include "ops/copy.h"
#include "ops/scales.h"

#include <ulna/ops/moving.h>
#include <ulna/ops/shaping.h>

static bool adds_nothing(const ulna_tensor *x, int32_t axis) {
    return axis >= -x->shape.rank && axis < x->shape.rank && ulna_dim(x, axis) == 0;
}

static bool is_empty_beside(const ulna_tensor *x, int32_t axis) {
    bool is_empty = false;
    for (int32_t other = 0; other < x->shape.rank; other++) {
        const bool is_joined = other == axis || other - x->shape.rank == axis;
        is_empty = is_empty || (!is_joined && x->shape.dims[other] == 0);
    }
    return is_empty;
}

// Whether all the inputs are empty, and so is an output that has the first one's other sizes.
static bool joins_nothing(const ulna_op_call *call, int32_t axis) {
    const bool stays_empty = is_empty_beside(call->inputs[0], axis);
    bool is_empty = true;
    for (size_t i = 0; i < call->input_count; i++) {
        const ulna_tensor *x = call->inputs[i];
        is_empty = is_empty && (adds_nothing(x, axis) || (stays_empty && is_empty_beside(x, axis)));
    }
    return is_empty;
}

// As in ONNX Runtime, the other sizes of an input that adds nothing do not count, and if all the
// inputs are empty, only the first one's do.
static ulna_status infer(const ulna_op_call *call) {
    const ulna_axis_desc *desc = call->desc;
    const bool is_empty = joins_nothing(call, desc->axis);
    ulna_shape shape = ulna_unknown_shape(ULNA_UNKNOWN); // but for the joined axis
    int32_t axis = 0;
    int64_t total = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        const ulna_tensor *x = call->inputs[i];
        ULNA_TRY(ulna_need_same_encoding(call, call->inputs[0], x, "its inputs"));
        if (x->shape.rank < 0) {
            total = ULNA_UNKNOWN;
            continue;
        }
        ULNA_TRY(ulna_resolve_axis(call, desc->axis, x->shape.rank, &axis));
        const bool counts = is_empty ? i == 0 : !adds_nothing(x, axis);
        ulna_shape rest = counts ? x->shape : ulna_unknown_shape(x->shape.rank);
        rest.dims[axis] = ULNA_UNKNOWN;
        if (!ulna_shapes_agree(&shape, &rest)) {
            return ULNA_INVALID(call, "input %zu must have shape %s, not %s", i,
                                ulna_shape_text(&shape).text, ulna_shape_text(&x->shape).text);
        }
        ulna_shape_refine(&shape, &rest);
        const int64_t length = x->shape.dims[axis];
        total = total < 0 || length < 0 ? ULNA_UNKNOWN : ulna_int_add(total, length);
    }
    if (shape.rank >= 0) {
        shape.dims[axis] = total;
    }
    call->outputs[0]->shape = shape;
    return ulna_keep_scales(call, shape.rank < 0 ? ULNA_ALL_AXES : 1U << axis);
}

static void expand_stack(ulna_network *network, const ulna_layer_spec *spec,
                         const ulna_tensor **outputs) {
    const ulna_axis_desc *desc = spec->desc;
    const int64_t axis = desc->axis;
    const ulna_tensor *axes = ulna_add_integers(network, &axis, 1);
    const ulna_tensor **parts = ULNA_GRAPH_NEW(network, const ulna_tensor *, spec->input_count);
    for (size_t i = 0; parts && i < spec->input_count; i++) {
        parts[i] = ulna_add_unsqueeze(network, spec->name, spec->inputs[i], axes);
    }
    outputs[0] = ulna_add_concat(network, spec->name, parts, spec->input_count, desc->axis);
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_axis_desc, axis, INT32)}, {0}};

const ulna_op_def ulna_op_concat_def = {
    .flags = ULNA_PURE | ULNA_MOVES_DATA | ULNA_ALIGNS_INPUTS,
    .desc_size = sizeof(ulna_axis_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = ULNA_MANY,
    .axes_field = "axis",
    .infer = infer,
    .run = ulna_run_copies,
};

const ulna_op_def ulna_op_stack_def = {
    .desc_size = sizeof(ulna_axis_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = ULNA_MANY,
    .expand = expand_stack,
};
