// Resizing, and sampling at grids and boxes.
#include "formats/onnx/mapping.h"

// Older opsets use the last two names.
static ulna_interpolation read_interpolation(ulna_onnx_node *node, ulna_interpolation fallback) {
    static const char *const names[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
    static const ulna_interpolation modes[] = {ULNA_SAMPLE_NEAREST, ULNA_SAMPLE_LINEAR,
                                               ULNA_SAMPLE_CUBIC, ULNA_SAMPLE_LINEAR,
                                               ULNA_SAMPLE_CUBIC};
    return ulna_onnx_has(node, "mode") ? modes[ulna_onnx_choice(node, "mode", names)] : fallback;
}

// ONNX Runtime truncates a linear interpolation of integers, where the layer would round it.
static const ulna_tensor *resize(ulna_onnx_node *node, const ulna_tensor *sizes,
                                 const ulna_tensor *scales, const ulna_tensor *region,
                                 const ulna_resize_desc *desc) {
    const ulna_tensor *x = node->inputs[0];
    const int64_t rank = desc->axes.count ? ULNA_UNKNOWN : count_of(sizes ? sizes : scales);
    x = rank > 0 ? with_rank(node, x, (size_t)rank) : x;
    if (!x || !ulna_type_is_integer(x->type) || desc->interpolation != ULNA_SAMPLE_LINEAR ||
        desc->antialias) {
        return ulna_add_resize(node->network, NULL, x, sizes, scales, region, desc);
    }
    const ulna_tensor *y = ulna_add_resize(node->network, NULL, cast(node, x, ULNA_FLOAT32), sizes,
                                           scales, region, desc);
    // Two float32 roundings more, so that a whole number is not truncated to the one below.
    return cast(node, with_number(node, ULNA_MUL, y, 1 + 0x1p-22), x->type);
}

// Upsample, and Resize at opset 10.
static const ulna_tensor *map_upsample(ulna_onnx_node *node) {
    const ulna_resize_desc desc = {.interpolation = read_interpolation(node, ULNA_SAMPLE_NEAREST),
                                   .coordinates = ULNA_ASYMMETRIC,
                                   .rounding = ULNA_NEAREST_BY_SCALE};
    return resize(node, NULL, ulna_onnx_parameter(node, "scales", 9, 1), NULL, &desc);
}

static ulna_coordinates read_coordinates(ulna_onnx_node *node) {
    static const char *const names[] = {
        "half_pixel",           "asymmetric",           "align_corners",      "pytorch_half_pixel",
        "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const ulna_coordinates modes[] = {
        ULNA_HALF_PIXEL,           ULNA_ASYMMETRIC, ULNA_ALIGN_CORNERS, ULNA_PYTORCH_HALF_PIXEL,
        ULNA_HALF_PIXEL_SYMMETRIC, ULNA_SHIFTED,    ULNA_CROP};
    return modes[ulna_onnx_choice(node, "coordinate_transformation_mode", names)];
}

static ulna_nearest_rounding read_rounding(ulna_onnx_node *node) {
    static const char *const names[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};
    static const ulna_nearest_rounding modes[] = {ULNA_NEAREST_HALF_DOWN, ULNA_NEAREST_HALF_UP,
                                                  ULNA_NEAREST_FLOOR, ULNA_NEAREST_CEIL};
    return modes[ulna_onnx_choice(node, "nearest_mode", names)];
}

// Exporters write an empty tensor for an input that they leave out.
static const ulna_tensor *unless_empty(const ulna_tensor *x) {
    return count_of(x) ? x : NULL;
}

static const ulna_tensor *map_resize(ulna_onnx_node *node) {
    static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
    if (node->opset < 11) {
        return map_upsample(node);
    }
    ulna_resize_desc desc = {
        .interpolation = read_interpolation(node, ULNA_SAMPLE_NEAREST),
        .coordinates = read_coordinates(node),
        .rounding = read_rounding(node),
        .aspect = (ulna_aspect)ulna_onnx_choice(node, "keep_aspect_ratio_policy", aspects),
        .antialias = ulna_onnx_int(node, "antialias", 0),
        .exclude_outside = ulna_onnx_int(node, "exclude_outside", 0),
        .cubic_a = ulna_onnx_float(node, "cubic_coeff_a", -0.75F),
        .outside_value = ulna_onnx_float(node, "extrapolation_value", 0)};
    desc.axes.count = (int32_t)ulna_onnx_ints(node, "axes", desc.axes.values, ULNA_MAX_RANK);
    const ulna_tensor *region =
        desc.coordinates == ULNA_CROP ? unless_empty(node->inputs[1]) : NULL;
    return resize(node, unless_empty(node->inputs[3]), unless_empty(node->inputs[2]),
                  cast(node, region, ULNA_FLOAT32), &desc);
}

static const ulna_tensor *map_grid_sample(ulna_onnx_node *node) {
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    const ulna_grid_sample_desc desc = {
        ULNA_CHANNELS_FIRST, read_interpolation(node, ULNA_SAMPLE_LINEAR),
        (ulna_grid_padding)ulna_onnx_choice(node, "padding_mode", paddings),
        ulna_onnx_int(node, "align_corners", 0)};
    const ulna_tensor *x = node->inputs[0];
    if (rank_of(x) < 0) {
        x = with_rank(node, x, node->opset < 20 ? 4 : (size_t)need_rank(node, node->inputs[1]));
    }
    return ulna_add_grid_sample(node->network, NULL, x, node->inputs[1], &desc);
}

// Positions from -1 to 1, of the outer edges or else of the centres of the first and last elements.
static const ulna_tensor *grid_line(ulna_onnx_node *node, const ulna_tensor *length, ulna_type type,
                                    bool align_corners) {
    const ulna_tensor *span = align_corners ? with_number(node, ULNA_SUB, length, 1) : length;
    span = cast(node, with_number(node, ULNA_MAX, span, 1), type);
    // Measured from the end, since ONNX Runtime puts a lone aligned element at 1.
    const ulna_tensor *left = binary(node, ULNA_SUB, count_to(node, length), length);
    const ulna_tensor *twice = with_number(node, ULNA_MUL, left, 2);
    twice = cast(node, with_number(node, ULNA_ADD, twice, align_corners ? 2 : 1), type);
    return with_number(node, ULNA_ADD, binary(node, ULNA_DIV, twice, span), 1);
}

// The last column of theta, plus each other column times the positions along its axis.
static const ulna_tensor *map_affine_grid(ulna_onnx_node *node) {
    const ulna_tensor *theta = at_least_float32(node, node->inputs[0]);
    const bool align_corners = ulna_onnx_int(node, "align_corners", 0);
    const int64_t length = count_of(node->inputs[1]);
    if (length != 4 && length != 5) {
        return REFUSE(node, "size must be known to have 4 or 5 values");
    }
    const int32_t rank = (int32_t)length - 2;
    theta = rank == 2 ? UNSQUEEZE(node, theta, 1, 2) : UNSQUEEZE(node, theta, 1, 2, 3);
    const ulna_tensor *grid = gather(node, theta, integer(node, rank), -1);
    for (int32_t column = 0; column < rank; column++) {
        const ulna_tensor *size = gather(node, node->inputs[1], integer(node, -1 - column), 0);
        const ulna_tensor *line = along_axis(
            node, grid_line(node, size, type_of(theta), align_corners), rank - column, rank + 2);
        grid = binary(node, ULNA_ADD, grid,
                      binary(node, ULNA_MUL, line, gather(node, theta, integer(node, column), -1)));
    }
    return cast(node, grid, node->inputs[0]->type);
}

static const ulna_tensor *map_roi_align(ulna_onnx_node *node) {
    static const char *const functions[] = {"avg", "max", NULL};
    static const char *const coordinates[] = {"half_pixel", "output_half_pixel", NULL};
    const int32_t samples = ulna_onnx_int(node, "sampling_ratio", 0);
    const float scale = ulna_onnx_float(node, "spatial_scale", 1);
    const ulna_roi_align_desc desc = {
        ULNA_CHANNELS_FIRST,
        (ulna_roi_function)ulna_onnx_choice(node, "mode", functions),
        {ulna_onnx_int(node, "output_height", 1), ulna_onnx_int(node, "output_width", 1)},
        {samples, samples},
        {scale, scale},
        node->opset >= 16 &&
            !ulna_onnx_choice(node, "coordinate_transformation_mode", coordinates)};
    return ulna_add_roi_align(node->network, NULL, with_rank(node, node->inputs[0], 4),
                              node->inputs[1], node->inputs[2], &desc);
}

// Each box starts with the index of its image.
static const ulna_tensor *map_max_roi_pool(ulna_onnx_node *node) {
    const float scale = ulna_onnx_float(node, "spatial_scale", 1);
    ulna_roi_align_desc desc = {ULNA_CHANNELS_FIRST, ULNA_ROI_MAX_POOL, .scales = {scale, scale}};
    ulna_onnx_ints(node, "pooled_shape", desc.output_size, 2);
    const ulna_tensor *rois = node->inputs[1];
    return ulna_add_roi_align(node->network, NULL, with_rank(node, node->inputs[0], 4),
                              gather(node, rois, INTEGERS(node, 1, 2, 3, 4), 1),
                              cast(node, gather(node, rois, integer(node, 0), 1), ULNA_INT64),
                              &desc);
}

const ulna_onnx_mapping ulna_onnx_sampling[] = {
    {"AffineGrid", map_affine_grid, 2, 2},
    {"GridSample", map_grid_sample, 2, 2},
    {"MaxRoiPool", map_max_roi_pool, 2, 2},
    {"Resize", map_resize, 1, 4},
    {"RoiAlign", map_roi_align, 3, 3},
    {"Upsample", map_upsample, 1, 2},
    {"com.microsoft:GridSample", map_grid_sample, 2, 2},
    {0},
};
