#include "backends/opencl/fusion/views.h"

#include "backends/opencl/ops/words.h"

#include <string.h>
#include <ulna/ops/indexing.h>

enum { SLICE_STEPS = 4 }; // among a Slice's inputs

static int32_t gathered_axis(const ulna_layer *gather) {
    return ulna_axis_index(&gather->inputs[0]->shape,
                           ((const ulna_gather_desc *)gather->desc)->axis);
}

static bool has_unit_steps(const ulna_layer *slice) {
    const ulna_tensor *steps = ulna_optional_input(slice, SLICE_STEPS);
    bool all = true;
    for (size_t i = 0; all && steps && i < ulna_tensor_count(steps); i++) {
        all = ulna_parameter_at(steps, i) == 1;
    }
    return all;
}

static bool has_constant_parameters(const ulna_layer *layer) {
    bool all = true;
    for (size_t i = 1; i < layer->input_count; i++) {
        all = all && (!layer->inputs[i] || layer->inputs[i]->is_constant);
    }
    return all;
}

static bool is_reshape(const ulna_layer *layer) {
    return layer->op == ULNA_OP_RESHAPE || layer->op == ULNA_OP_SQUEEZE;
}

static ulna_shape without_unit_axes(const ulna_shape *shape) {
    ulna_shape rest = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            rest.dims[rest.rank++] = shape->dims[axis];
        }
    }
    return rest;
}

bool ulna_opencl_moves_unit_axes(const ulna_layer *layer) {
    if (!is_reshape(layer) || !has_constant_parameters(layer)) {
        return false;
    }
    const ulna_shape *from = &layer->inputs[0]->shape;
    const ulna_shape *to = &layer->outputs[0]->shape;
    const ulna_shape before = without_unit_axes(from);
    const ulna_shape after = without_unit_axes(to);
    // With one unknown size on each side, the two must be equal.
    int32_t unknown = 0;
    for (int32_t axis = 0; axis < before.rank; axis++) {
        unknown += before.dims[axis] < 0;
    }
    return from->rank > 0 && to->rank > 0 && from->dims[from->rank - 1] > 1 && unknown <= 1 &&
           to->dims[to->rank - 1] > 1 && before.rank == after.rank &&
           memcmp(before.dims, after.dims, sizeof before.dims) == 0;
}

bool ulna_opencl_is_view(const ulna_layer *layer) {
    if (!has_constant_parameters(layer)) {
        return false;
    }
    if (layer->op == ULNA_OP_GATHER) {
        const int32_t rank = layer->inputs[0]->shape.rank;
        return layer->inputs[1]->shape.rank == 0 && rank > 0 && gathered_axis(layer) < rank - 1;
    }
    return layer->op == ULNA_OP_SPLIT || (layer->op == ULNA_OP_SLICE && has_unit_steps(layer));
}

// The strides of a dense tensor, less one axis if `skipped` is not negative.
static void set_strides(opencl_view *view, const ulna_shape *shape, int32_t skipped) {
    for (int32_t axis = 0, own = 0; axis < shape->rank; axis++) {
        if (axis != skipped) {
            view->strides[own++] = (int64_t)ulna_count_between(shape, axis + 1, shape->rank);
        }
    }
}

// The constant has no data by now, so the index is read from the prepared bytes. Those may have
// come from a damaged file.
static ulna_status view_gathered(const opencl_planner *planner, const ulna_layer *gather,
                                 opencl_view *view) {
    const ulna_shape *shape = &gather->inputs[0]->shape;
    const int32_t axis = gathered_axis(gather);
    ulna_tensor stored = *gather->inputs[1];
    stored.data =
        (char *)planner->step->prepared->bytes.data + ulna_opencl_input(planner, gather, 1).offset;
    const int64_t index = ulna_parameter_at(&stored, 0);
    if (index < -shape->dims[axis] || index >= shape->dims[axis]) {
        return ULNA_FAIL(planner->error, ULNA_INVALID_DATA, "an index is out of range");
    }
    set_strides(view, shape, axis);
    view->start = (index < 0 ? index + shape->dims[axis] : index) *
                  (int64_t)ulna_count_between(shape, axis + 1, shape->rank);
    return ULNA_OK;
}

typedef struct search {
    const ulna_tensor *part;
    opencl_view *view;
} search;

static void take_start(void *user, const ulna_strided_copy *copy) {
    const search *wanted = user;
    if (copy->to.tensor == wanted->part) {
        wanted->view->start = copy->from.start;
    }
}

static const ulna_layer *source_of(const opencl_fused_group *fused, const ulna_tensor *tensor) {
    for (size_t i = 0; i < fused->prologue_count; i++) {
        for (size_t j = 0; j < fused->layers[i]->output_count; j++) {
            if (fused->layers[i]->outputs[j] == tensor) {
                return fused->layers[i];
            }
        }
    }
    return NULL;
}

// The axes that are not 1 keep their strides, in order.
static void move_unit_axes(const ulna_layer *reshape, opencl_view *view) {
    const ulna_shape *from = &reshape->inputs[0]->shape;
    const ulna_shape *to = &reshape->outputs[0]->shape;
    const opencl_view before = *view;
    for (int32_t axis = 0, source = 0; axis < to->rank; axis++) {
        while (source < from->rank - 1 && from->dims[source] == 1) {
            source++;
        }
        view->strides[axis] = to->dims[axis] == 1 ? 0 : before.strides[source++];
    }
}

ulna_status ulna_opencl_view(const opencl_planner *planner, size_t index, opencl_view *view) {
    const ulna_tensor *part = planner->layer->inputs[index];
    const ulna_layer *source = source_of(&planner->fused, part);
    const ulna_layer *reshape = source && is_reshape(source) ? source : NULL;
    if (reshape) {
        part = reshape->inputs[0];
        source = source_of(&planner->fused, part);
    }
    *view = (opencl_view){source ? ulna_opencl_input(planner, source, 0)
                                 : ulna_opencl_input(planner, planner->layer, index)};
    if (source && source->op == ULNA_OP_GATHER) {
        ULNA_TRY(view_gathered(planner, source, view));
    } else {
        set_strides(view, &(source ? source->inputs[0] : part)->shape, -1);
        if (source && ulna_tensor_count(part)) {
            ulna_visit_copies(source, (ulna_copy_visitor){take_start, &(search){part, view}});
        }
    }
    if (reshape) {
        move_unit_axes(reshape, view);
    }
    view->place.offset += (size_t)view->start * opencl_element_size(part);
    return ULNA_OK;
}
