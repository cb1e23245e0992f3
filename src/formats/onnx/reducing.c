// Reductions, running totals, TopK, and the two losses, which are weighted means.
#include "formats/onnx/mapping.h"

#include <math.h>

typedef struct extent {
    const ulna_tensor *axes; // NULL means all
    bool keep_dims;
} extent;

// For a list that may turn out to be empty.
static const ulna_tensor *or_all_axes(ulna_onnx_node *node, const ulna_tensor *axes) {
    const ulna_tensor *is_empty = with_number(node, ULNA_EQUAL, length_of(node, axes, 0), 0);
    const ulna_tensor *rank = ulna_add_rank(node->network, NULL, node->inputs[0], ULNA_INT64);
    return JOIN(node, axes, count_to(node, keep_where(node, is_empty, rank, 0)));
}

// `since` is the opset that made the axes an input.
static extent read_extent(ulna_onnx_node *node, int64_t since) {
    extent read = {ulna_onnx_parameter(node, "axes", since, 1), ulna_onnx_int(node, "keepdims", 1)};
    if (node->opset >= since && ulna_onnx_int(node, "noop_with_empty_axes", 0)) {
        read.axes = read.axes ? read.axes : integer_list(node, NULL, 0);
    } else if (read.axes && count_of(read.axes) < 0) {
        read.axes = or_all_axes(node, as_list(node, cast(node, read.axes, ULNA_INT64)));
    } else if (count_of(read.axes) == 0) {
        read.axes = NULL;
    }
    return read;
}

static const ulna_tensor *map_reduce(ulna_onnx_node *node) {
    ulna_reduction function = (ulna_reduction)node->variant;
    const extent over = read_extent(node, function == ULNA_REDUCE_SUM ? 13 : 18);
    if (node->inputs[0]->type == ULNA_BOOL &&
        (function == ULNA_REDUCE_MIN || function == ULNA_REDUCE_MAX)) {
        function = function == ULNA_REDUCE_MIN ? ULNA_REDUCE_ALL : ULNA_REDUCE_ANY;
    }
    return reduce(node, function, node->inputs[0], over.axes, over.keep_dims);
}

static const ulna_tensor *sum(ulna_onnx_node *node, const ulna_tensor *x, extent over) {
    return reduce(node, ULNA_REDUCE_SUM, x, over.axes, over.keep_dims);
}

// The largest value is taken out first, unless it is infinite, so that no exponential overflows.
static const ulna_tensor *log_sum_exp(ulna_onnx_node *node, const ulna_tensor *x, extent over) {
    const ulna_tensor *largest = reduce(node, ULNA_REDUCE_MAX, x, over.axes, true);
    const ulna_tensor *is_finite =
        with_number(node, ULNA_LESS, unary(node, ULNA_ABS, largest), INFINITY);
    const ulna_tensor *shift = keep_where(node, is_finite, largest, 0);
    const ulna_tensor *total =
        sum(node, unary(node, ULNA_EXP, binary(node, ULNA_SUB, x, shift)), over);
    return binary(node, ULNA_ADD, unary(node, ULNA_LOG, total),
                  reshape(node, shift, shape_of(node, total)));
}

static const ulna_tensor *map_sum_of(ulna_onnx_node *node) {
    const extent over = read_extent(node, 18);
    return sum(node, unary(node, (ulna_unary_function)node->variant, node->inputs[0]), over);
}

enum { L2, LOG_SUM, LOG_SUM_EXP };

static const ulna_tensor *map_real_reduce(ulna_onnx_node *node) {
    const extent over = read_extent(node, 18);
    const ulna_type type = node->inputs[0]->type;
    const ulna_tensor *x = ulna_type_is_float(type) ? at_least_float32(node, node->inputs[0])
                                                    : cast(node, node->inputs[0], ULNA_FLOAT64);
    if (node->variant == L2) {
        x = unary(node, ULNA_SQRT, sum(node, unary(node, ULNA_SQUARE, x), over));
    } else if (node->variant == LOG_SUM) {
        x = unary(node, ULNA_LOG, sum(node, x, over));
    } else {
        x = log_sum_exp(node, x, over);
    }
    return cast(node, x, type);
}

static const ulna_tensor *map_arg_reduce(ulna_onnx_node *node) {
    const ulna_arg_reduce_desc desc = {
        (ulna_reduction)node->variant, ulna_onnx_int(node, "axis", 0),
        ulna_onnx_int(node, "keepdims", 1), ulna_onnx_int(node, "select_last_index", 0)};
    return ulna_add_arg_reduce(node->network, NULL, node->inputs[0], &desc);
}

static const ulna_tensor *map_cumulate(ulna_onnx_node *node) {
    const ulna_cumulate_desc desc = {(ulna_reduction)node->variant,
                                     ulna_onnx_int(node, "exclusive", 0),
                                     ulna_onnx_int(node, "reverse", 0)};
    return ulna_add_cumulate(node->network, NULL, node->inputs[0], node->inputs[1], &desc);
}

static const ulna_tensor *map_top_k(ulna_onnx_node *node) {
    const ulna_top_k_desc desc = {ulna_onnx_int(node, "axis", -1),
                                  !ulna_onnx_int(node, "largest", 1)};
    ulna_onnx_ignore(node, "sorted"); // without it, any order will do
    ulna_add_top_k(node->network, NULL, node->inputs[0], ulna_onnx_parameter(node, "k", 10, 1),
                   &desc, node->outputs);
    return node->outputs[0];
}

enum { LIKELIHOOD, CROSS_ENTROPY };

static const ulna_tensor *map_loss(ulna_onnx_node *node) {
    enum { MEAN, SUM, NONE };
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    const ulna_tensor *x = node->inputs[0];
    if (node->variant == CROSS_ENTROPY) {
        x = node->outputs[1] =
            ulna_add_softmax(node->network, NULL, x, &(ulna_softmax_desc){1, 1, true});
    }
    const ulna_tensor *labels = cast(node, node->inputs[1], ULNA_INT64);
    const ulna_tensor *ignored = integer(node, ulna_onnx_int64(node, "ignore_index", INT64_MIN));
    const ulna_tensor *counts = binary(node, ULNA_NOT_EQUAL, labels, ignored);
    labels = keep_where(node, counts, labels, 0);
    const ulna_tensor *weights =
        node->inputs[2] ? gather(node, node->inputs[2], labels, 0) : scalar(node, type_of(x), 1);
    const ulna_tensor *picked =
        ulna_add_gather_elements(node->network, NULL, x, UNSQUEEZE(node, labels, 1), 1);
    const ulna_tensor *losses =
        binary(node, ULNA_MUL, unary(node, ULNA_NEG, SQUEEZE(node, picked, 1)), weights);
    losses = keep_where(node, counts, losses, 0);

    const int reduction = ulna_onnx_choice(node, "reduction", reductions);
    if (reduction == NONE) {
        return losses;
    }
    const extent all = {NULL, false};
    const ulna_tensor *total = sum(node, losses, all);
    return reduction == SUM ? total
                            : binary(node, ULNA_DIV, total,
                                     sum(node, keep_where(node, counts, weights, 0), all));
}

const ulna_onnx_mapping ulna_onnx_reducing[] = {
    {"ArgMax", map_arg_reduce, 1, 1, ULNA_REDUCE_MAX},
    {"ArgMin", map_arg_reduce, 1, 1, ULNA_REDUCE_MIN},
    {"CumProd", map_cumulate, 2, 2, ULNA_REDUCE_PRODUCT},
    {"CumSum", map_cumulate, 2, 2, ULNA_REDUCE_SUM},
    {"NegativeLogLikelihoodLoss", map_loss, 2, 3, LIKELIHOOD},
    {"ReduceL1", map_sum_of, 1, 2, ULNA_ABS},
    {"ReduceL2", map_real_reduce, 1, 2, L2},
    {"ReduceLogSum", map_real_reduce, 1, 2, LOG_SUM},
    {"ReduceLogSumExp", map_real_reduce, 1, 2, LOG_SUM_EXP},
    {"ReduceMax", map_reduce, 1, 2, ULNA_REDUCE_MAX},
    {"ReduceMean", map_reduce, 1, 2, ULNA_REDUCE_MEAN},
    {"ReduceMin", map_reduce, 1, 2, ULNA_REDUCE_MIN},
    {"ReduceProd", map_reduce, 1, 2, ULNA_REDUCE_PRODUCT},
    {"ReduceSum", map_reduce, 1, 2, ULNA_REDUCE_SUM},
    {"ReduceSumSquare", map_sum_of, 1, 2, ULNA_SQUARE},
    {"SoftmaxCrossEntropyLoss", map_loss, 2, 3, CROSS_ENTROPY},
    {"TopK", map_top_k, 1, 2},
    {0},
};
