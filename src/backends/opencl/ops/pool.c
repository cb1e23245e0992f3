// Pooling. A window that is the whole image runs as a reduction.
#include "backends/opencl/conv/window.h"
#include "backends/opencl/ops/folding.h"
#include "backends/opencl/registry.h"

#include <math.h>
#include <ulna/ops/pooling.h>

enum { MOST_TAPS = 1 << 16 }; // since one work-item goes through them all, even in the padding

static opencl_fold fold_of(const ulna_layer *layer) {
    const ulna_pool_desc *desc = layer->desc;
    const opencl_fold folds[] = {
        [ULNA_POOL_MAX] = {FOLD_MAX_NUMBER, {NAN}},
        [ULNA_POOL_AVERAGE] = {FOLD_SUM, .is_mean = true},
        [ULNA_POOL_RMS] = {FOLD_POWERS, {.power = 2}, .is_mean = true},
        [ULNA_POOL_LP] = {FOLD_POWERS, {.power = desc->p}},
    };
    return opencl_fold_for(layer, folds[desc->function]);
}

static size_t tap_count(const ulna_pool_desc *desc) {
    size_t count = 1;
    for (size_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        count = ulna_size_mul(count, ulna_max_size((size_t)desc->size[axis], 1));
    }
    return count;
}

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_pool_desc *desc = layer->desc;
    const opencl_fold fold = fold_of(layer);
    ULNA_TRY(ulna_opencl_check_fold(layer, &fold, reason));
    if (tap_count(desc) > MOST_TAPS) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its window has more than %d taps", MOST_TAPS);
    }
    const int64_t taps[] = {desc->size[0], desc->size[1], desc->size[2]};
    return desc->global ? ULNA_OK
                        : ulna_opencl_check_window(&desc->window, layer->inputs[0]->shape.rank,
                                                   taps, reason);
}

// A quantised average has a factor for each count of taps.
static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    (void)model;
    const ulna_pool_desc *desc = layer->desc;
    const bool has_factors = fold_of(layer).function == FOLD_INTEGERS && !desc->global;
    return has_factors ? (tap_count(desc) + 1) * sizeof(float) : 0;
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    (void)error;
    const opencl_fold fold = fold_of(layer);
    const size_t size = packed_size(model, layer);
    for (size_t count = 0; count < size / sizeof(float); count++) {
        ((float *)packed)[count] = ulna_opencl_fold_factor(layer, &fold, count);
    }
    return ULNA_OK;
}

static ulna_status plan_whole(opencl_planner *planner, opencl_fold fold) {
    const ulna_shape *shape = &planner->layer->inputs[0]->shape;
    const unsigned spatial_axes = (1U << (shape->rank - 1)) - 2; // all but the first and the last
    const opencl_lines lines = ulna_opencl_lines(shape, spatial_axes);
    if (opencl_line_length(&lines) == 0) {
        fold = (opencl_fold){FOLD_SUM}; // an empty window gives 0
    }
    return ulna_opencl_fold_lines(planner, &fold, &lines);
}

static bool is_whole(window_axis axis) {
    return axis.output.value == 1 && axis.taps.value == axis.input && axis.pad == 0 &&
           axis.dilation == 1;
}

// `axis` counts the layer's spatial axes, and is negative for one that it lacks.
static counted_span counted(const ulna_pool_desc *desc, window_axis along, int axis) {
    if (!desc->count_padding || desc->function == ULNA_POOL_MAX || axis < 0) {
        return (counted_span){0, along.input};
    }
    const ulna_pads pads = ulna_window_pads(&desc->window, axis, along.input, along.taps.value);
    return (counted_span){-along.pad, (int)(pads.before + along.input + pads.after)};
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_pool_desc *desc = layer->desc;
    const ulna_tensor *x = layer->inputs[0];
    const opencl_fold fold = fold_of(layer);
    if (desc->global) {
        return plan_whole(planner, fold);
    }
    const opencl_window window = ulna_opencl_window(
        layer, &desc->window, (const int64_t[]){desc->size[0], desc->size[1], desc->size[2]});
    if (is_whole(window.z) && is_whole(window.y) && is_whole(window.x)) {
        return plan_whole(planner, fold);
    }
    const size_t channels = ulna_row_length(x);
    const int lanes = ulna_opencl_lanes(planner, channels, x->type == ULNA_FLOAT16 ? 8 : 4);
    const pool_parameters p = {.folding = fold.folding,
                               .z = window.z,
                               .y = window.y,
                               .x = window.x,
                               .counted_z = counted(desc, window.z, x->shape.rank - 5),
                               .counted_y = counted(desc, window.y, x->shape.rank - 4),
                               .counted_x = counted(desc, window.x, x->shape.rank - 3),
                               .channel_tiles = ulna_opencl_divisor(channels / (size_t)lanes),
                               .images = (int)x->shape.dims[0],
                               .channels = (int)channels,
                               .is_mean = fold.is_mean};
    opencl_call call = {&ulna_opencl_pool_cl, .group_size = 128, .stores_last = true,
                        .items = ulna_tensor_count(layer->outputs[0]) / (size_t)lanes};
    ulna_opencl_define_type(&call, "INPUT", x->type);
    ulna_opencl_define(&call, "VOLUME", window.is_volume);
    ulna_opencl_define(&call, "FOLD", fold.function);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, ulna_opencl_input(planner, layer, 0));
    opencl_pass(&call, ulna_opencl_packed(planner, 0));
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_pool = {
    .name = "pool",
    .op = ULNA_OP_POOL,
    .has_epilogue = true,
    .supports = supports,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan,
};
