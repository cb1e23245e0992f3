// TFLite's operators that pool, normalise, reduce or rank.
#include "formats/tflite/axis.h"

static void map_pool(ulna_tflite_op *op) {
    enum { WIDTH = 3, HEIGHT, ACTIVATION };
    const ulna_pool_desc desc = {
        .function = op->variant,
        .size = {need_positive(op, "height", ulna_flat_int(op->options, HEIGHT, 0)),
                 need_positive(op, "width", ulna_flat_int(op->options, WIDTH, 0))},
        .window = ulna_tflite_window(op)};
    if (ulna_flat_byte(op->options, ACTIVATION, 0) && ulna_type_is_integer(op->declared[0].type) &&
        !ulna_tflite_is_scaled(&op->declared[0].quantization)) {
        REFUSE(op, "its activation needs an output with a scale");
    }
    ulna_tflite_activate(op, ulna_add_pool(op->network, NULL, op->inputs[0], &desc), ACTIVATION);
}

static void map_softmax(ulna_tflite_op *op) {
    const bool log = op->variant;
    const ulna_softmax_desc desc = {-1, log ? 1 : ulna_flat_float(op->options, 0), log};
    op->outputs[0] = ulna_add_softmax(op->network, NULL, op->inputs[0], &desc);
}

static void map_l2_normalization(ulna_tflite_op *op) {
    const ulna_normalize_desc desc = {ULNA_NORM_L2, {1, {-1}}, 1e-6F};
    ulna_tflite_activate(
        op, ulna_add_normalize(op->network, NULL, op->inputs[0], NULL, NULL, &desc), 0);
}

static void map_local_response_norm(ulna_tflite_op *op) {
    enum { RADIUS, BIAS, ALPHA, BETA };
    const int32_t radius = ulna_flat_int(op->options, RADIUS, 0);
    if (radius < 0 || radius >= INT32_MAX / 2) {
        REJECT(op, "its radius cannot be %d", (int)radius);
        return;
    }
    const ulna_local_response_norm_desc desc = {{1, {-1}},
                                                (2 * radius) + 1,
                                                ulna_flat_float(op->options, BIAS),
                                                ulna_flat_float(op->options, ALPHA),
                                                ulna_flat_float(op->options, BETA)};
    op->outputs[0] = ulna_add_local_response_norm(op->network, NULL, op->inputs[0], &desc);
}

// The axes may be stored in any shape.
static void map_reduce(ulna_tflite_op *op) {
    const ulna_reduce_desc desc = {op->variant, ulna_flat_byte(op->options, 0, false)};
    const ulna_tensor *x = op->inputs[0];
    const ulna_tensor *axes =
        rank_of(op->inputs[1]) == 0 ? op->inputs[1] : as_list(op, op->inputs[1]);
    op->outputs[0] = ulna_add_reduce(op->network, NULL, x, axes, &desc);
}

static bool may_be_empty_along(const ulna_tensor *x, const ulna_tensor *axes) {
    bool may = !has_values(axes);
    for (size_t i = 0; !may && i < ulna_tensor_count(axes); i++) {
        may = dim_of(x, (int32_t)ulna_load_integer(axes, i)) <= 0;
    }
    return may && count_of(x) <= 0;
}

// LiteRT's mean of no floats is NaN, where the layer's is 0.
static void map_mean(ulna_tflite_op *op) {
    const ulna_tensor *x = op->inputs[0];
    map_reduce(op);
    if (op->outputs[0] && ulna_type_is_float(x->type) && may_be_empty_along(x, op->inputs[1])) {
        const ulna_tensor *has_any =
            cast(op, cast(op, as_scalar(op, extent_of(op, x, 0, TO_END)), ULNA_BOOL), x->type);
        op->outputs[0] =
            binary(op, ULNA_MUL, op->outputs[0], binary(op, ULNA_DIV, has_any, has_any));
    }
}

// Where there is nothing to multiply, LiteRT copies the bytes.
static void map_product(ulna_tflite_op *op) {
    const ulna_tensor *x = op->inputs[0];
    map_reduce(op);
    const int64_t count = ulna_shape_count(&x->shape);
    if (op->outputs[0] && ulna_is_quantized(x) && count > 0 &&
        count == ulna_shape_count(&op->outputs[0]->shape)) {
        op->inputs[0] = relabel(op, x, &op->declared[0].quantization);
        map_reduce(op);
    }
}

static ulna_type index_type(const ulna_tensor_info *declared) {
    return declared->type == ULNA_INT64 ? ULNA_INT64 : ULNA_INT32;
}

static void map_arg_reduce(ulna_tflite_op *op) {
    const ulna_tflite_axis_view view = ulna_tflite_view_on_axis(op, op->inputs[0], op->inputs[1]);
    const ulna_arg_reduce_desc desc = {
        .function = op->variant, .axis = view.axis, .index_type = index_type(&op->declared[0])};
    op->outputs[0] =
        ulna_tflite_leave_view(op, &view, ulna_add_arg_reduce(op->network, NULL, view.x, &desc));
}

static void map_cumsum(ulna_tflite_op *op) {
    enum { EXCLUSIVE, REVERSE };
    const ulna_cumulate_desc desc = {ULNA_REDUCE_SUM, ulna_flat_byte(op->options, EXCLUSIVE, false),
                                     ulna_flat_byte(op->options, REVERSE, false)};
    op->outputs[0] = ulna_add_cumulate(op->network, NULL, op->inputs[0], op->inputs[1], &desc);
}

static void map_top_k(ulna_tflite_op *op) {
    const ulna_top_k_desc desc = {.axis = -1, .index_type = index_type(&op->declared[1])};
    const ulna_tensor *k = cast(op, op->inputs[1], ULNA_INT32);
    ulna_add_top_k(op->network, NULL, op->inputs[0], k, &desc, op->outputs);
}

// An element's bucket is the number of boundaries that it is not below, so NaN gets the last.
static void map_bucketize(ulna_tflite_op *op) {
    ulna_network *network = op->network;
    const ulna_flat_vector list = ulna_flat_list(op->options, 0, sizeof(float));
    const ulna_tensor_info info = {ULNA_FLOAT32, {1, {(int64_t)list.count}}};
    const ulna_tensor *boundaries = ulna_graph_new_constant(network, NULL, &info);
    for (size_t i = 0; boundaries && i < list.count; i++) {
        ((float *)boundaries->data)[i] = ulna_flat_float_at(list, i);
    }
    const ulna_tensor_info real = {op->inputs[0]->type == ULNA_FLOAT64 ? ULNA_FLOAT64 : info.type};
    const ulna_tensor *x = UNSQUEEZE(op, ulna_tflite_conform(network, op->inputs[0], &real), -1);
    const ulna_tensor *reached =
        unary(op, ULNA_NOT, binary(op, ULNA_LESS, x, cast(op, boundaries, real.type)));
    op->outputs[0] =
        reduce(op, ULNA_REDUCE_SUM, cast(op, reached, ULNA_INT32), INTEGERS(op, -1), false);
}

const ulna_tflite_mapping ulna_tflite_reducing[] = {
    {"AVERAGE_POOL_2D", map_pool, 1, 1, ULNA_POOL_AVERAGE},
    {"MAX_POOL_2D", map_pool, 1, 1, ULNA_POOL_MAX},
    {"L2_POOL_2D", map_pool, 1, 1, ULNA_POOL_RMS},
    {"SOFTMAX", map_softmax, 1, 1, false},
    {"LOG_SOFTMAX", map_softmax, 1, 1, true},
    {"L2_NORMALIZATION", map_l2_normalization, 1, 1},
    {"LOCAL_RESPONSE_NORMALIZATION", map_local_response_norm, 1, 1},
    {"MEAN", map_mean, 2, 1, ULNA_REDUCE_MEAN},
    {"SUM", map_reduce, 2, 1, ULNA_REDUCE_SUM},
    {"REDUCE_PROD", map_product, 2, 1, ULNA_REDUCE_PRODUCT},
    {"REDUCE_MAX", map_reduce, 2, 1, ULNA_REDUCE_MAX},
    {"REDUCE_MIN", map_reduce, 2, 1, ULNA_REDUCE_MIN},
    {"REDUCE_ANY", map_reduce, 2, 1, ULNA_REDUCE_ANY},
    {"REDUCE_ALL", map_reduce, 2, 1, ULNA_REDUCE_ALL},
    {"ARG_MAX", map_arg_reduce, 2, 1, ULNA_REDUCE_MAX},
    {"ARG_MIN", map_arg_reduce, 2, 1, ULNA_REDUCE_MIN},
    {"CUMSUM", map_cumsum, 2, 1},
    {"TOPK_V2", map_top_k, 2, 2},
    {"BUCKETIZE", map_bucketize, 1, 1},
    {0},
};
