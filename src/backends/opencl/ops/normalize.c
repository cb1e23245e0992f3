// Normalize and GroupNorm, of floats.
#include "backends/opencl/kernels/statistics.h"
#include "backends/opencl/ops/sharing.h"
#include "backends/opencl/registry.h"

#include <ulna/ops/normalizing.h>

enum { INPUT, SCALE, BIAS };

static unsigned mask_of(const ulna_shape *shape, const ulna_axes *axes) {
    unsigned mask = 0;
    for (int32_t i = 0; i < axes->count; i++) {
        mask |= 1U << ulna_axis_index(shape, axes->values[i]);
    }
    return mask;
}

// The axes from an operand's first to its last that is not 1.
typedef struct axis_range {
    int32_t first, end;
} axis_range;

static axis_range spanned_axes(const ulna_shape *shape) {
    axis_range range = {0, shape->rank};
    while (range.first < range.end && shape->dims[range.first] == 1) {
        range.first++;
    }
    while (range.first < range.end && shape->dims[range.end - 1] == 1) {
        range.end--;
    }
    return range;
}

static ulna_status check_operand(const ulna_tensor *operand, ulna_error *reason) {
    if (!operand) {
        return ULNA_OK;
    }
    const axis_range range = spanned_axes(&operand->shape);
    bool fits = opencl_is_float(operand) && operand->shape.rank >= 0;
    for (int32_t axis = range.first + 1; axis < range.end - 1; axis++) {
        fits = fits && operand->shape.dims[axis] > 1;
    }
    return fits ? ULNA_OK
                : ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                            "its scale and bias must be floats along adjacent axes");
}

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_shape *shape = &layer->inputs[INPUT]->shape;
    if (!opencl_maps_floats(layer) || shape->rank < 0) {
        return ULNA_UNSUPPORTED;
    }
    if (layer->op == ULNA_OP_NORMALIZE) {
        const ulna_normalize_desc *desc = layer->desc;
        ULNA_TRY(ulna_opencl_check_runs(mask_of(shape, &desc->axes), reason));
    }
    ULNA_TRY(check_operand(layer->inputs[SCALE], reason));
    return check_operand(layer->inputs[BIAS], reason);
}

static spread_operand pass_operand(const opencl_planner *planner, opencl_call *call, size_t index) {
    const ulna_tensor *x = planner->layer->inputs[INPUT];
    const ulna_tensor *operand = planner->layer->inputs[index];
    ulna_opencl_define_type(call, index == SCALE ? "SCALE" : "BIAS", (operand ? operand : x)->type);
    opencl_pass(call, ulna_opencl_input(planner, planner->layer, index));
    if (!operand) {
        return (spread_operand){false};
    }
    const int32_t inner_axes = operand->shape.rank - spanned_axes(&operand->shape).end;
    const size_t inner = ulna_count_between(&x->shape, x->shape.rank - inner_axes, x->shape.rank);
    return (spread_operand){true, ulna_opencl_divisor(inner),
                            ulna_opencl_divisor(ulna_tensor_count(operand))};
}

// For a call that has its grid and its input: adds the scale, the bias and the epilogue.
static void complete_call(const opencl_planner *planner, normalize_parameters p, int lanes,
                          opencl_call *call) {
    p.scale = pass_operand(planner, call, SCALE);
    p.bias = pass_operand(planner, call, BIAS);
    ulna_opencl_set_parameters(call, &p, sizeof p);
    ulna_opencl_add_epilogue(planner, call, lanes);
}

static bool is_along_rows(const ulna_tensor *operand, const opencl_lines *lines) {
    return !operand || (ulna_tensor_count(operand) == lines->columns &&
                        spanned_axes(&operand->shape).end == operand->shape.rank);
}

// ULNA_UNSUPPORTED unless the lines are rows that a group of this device can hold in registers.
static ulna_status launch_rows(opencl_planner *planner, const opencl_lines *lines,
                               normalize_parameters p) {
    enum { WARP = 32, SMALLEST_GROUP = 64 };
    const ulna_tensor *const *inputs = planner->layer->inputs;
    const int lanes = ulna_opencl_lanes(planner, lines->columns, 8);
    size_t parts = 1;
    while (parts * ROW_VECTORS * (size_t)lanes < lines->columns) {
        parts *= 2;
    }
    if (!p.is_mean || lines->inner != 1 || lines->rows != 1 || lanes == 1 ||
        parts > SHARING_GROUP || !is_along_rows(inputs[SCALE], lines) ||
        !is_along_rows(inputs[BIAS], lines)) {
        return ULNA_UNSUPPORTED;
    }
    opencl_call call = {&ulna_opencl_normalize_rows_cl, .items = opencl_line_count(lines) * parts,
                        .group_size = ulna_max_size(parts, SMALLEST_GROUP),
                        .needs_whole_group = true, .stores_last = true};
    p.lines = ulna_opencl_lay_out_lines(lines);
    p.lines.sharing = (sharing){(int)opencl_line_count(lines), (int)parts, true};
    ulna_opencl_define(&call, "SHARED", true);
    ulna_opencl_define(&call, "IN_A_WARP", planner->model->matrix_units && parts <= WARP);
    ulna_opencl_define_type(&call, "INPUT", inputs[INPUT]->type);
    opencl_pass(&call, ulna_opencl_input(planner, planner->layer, INPUT));
    complete_call(planner, p, lanes, &call);
    return ulna_opencl_launch(planner, &call);
}

static ulna_status launch(opencl_planner *planner, opencl_lines lines, ulna_norm norm,
                          float epsilon) {
    normalize_parameters p = {.epsilon = epsilon,
                              .is_centred = norm == ULNA_NORM_MEAN_VARIANCE,
                              .is_squared = norm != ULNA_NORM_L1,
                              .is_mean = norm == ULNA_NORM_MEAN_VARIANCE || norm == ULNA_NORM_RMS};
    const ulna_status status = launch_rows(planner, &lines, p);
    if (status != ULNA_UNSUPPORTED) {
        return status;
    }
    opencl_call call = {&ulna_opencl_normalize_lines_cl};
    p.lines = ulna_opencl_share_lines(planner, &call, &lines);
    complete_call(planner, p, 1, &call);
    return ulna_opencl_launch(planner, &call);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_normalize_desc *desc = planner->layer->desc;
    const ulna_shape *shape = &planner->layer->inputs[INPUT]->shape;
    return launch(planner, ulna_opencl_lines(shape, mask_of(shape, &desc->axes)), desc->norm,
                  desc->epsilon);
}

static ulna_status plan_groups(opencl_planner *planner) {
    const ulna_group_norm_desc *desc = planner->layer->desc;
    const ulna_tensor *x = planner->layer->inputs[INPUT];
    const int64_t channels = ulna_last_dim(x);
    const int64_t groups = desc->groups ? desc->groups : channels;
    const int64_t pixels = (int64_t)ulna_count_between(&x->shape, 1, x->shape.rank - 1);
    const ulna_shape grouped = ULNA_SHAPE(x->shape.dims[0], pixels, groups, channels / groups);
    const unsigned within_group = (1U << 1) | (1U << 3); // the pixels, and a group's channels
    return launch(planner, ulna_opencl_lines(&grouped, within_group), ULNA_NORM_MEAN_VARIANCE,
                  desc->epsilon);
}

const opencl_implementation ulna_opencl_normalize = {
    .name = "normalize",
    .op = ULNA_OP_NORMALIZE,
    .has_epilogue = true,
    .supports = supports,
    .plan = plan,
};
const opencl_implementation ulna_opencl_group_norm = {
    .name = "group_norm",
    .op = ULNA_OP_GROUP_NORM,
    .has_epilogue = true,
    .supports = supports,
    .plan = plan_groups,
};
