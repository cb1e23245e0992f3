// ONNX Runtime's MoE and QMoE: each token goes through the few experts that its router scores best.
//
// The pairs of a token and one of its experts are sorted by expert, so that each expert is a MatMul
// with weights of its own, over as many rows as chose it. One that none chose costs nothing.
#include "formats/onnx/contrib/packed.h"
#include "formats/onnx/encoding.h"
#include "formats/onnx/mapping.h"

#include <math.h>

enum { FLOATS, QUANTIZED };
enum { X, ROUTER_SCORES, ROUTER_WEIGHTS = 14 };

// Where the node has the inputs of one of the experts' two products.
typedef struct projection {
    size_t weights, bias;
    size_t scales, zero_points;
    const char *bits; // the attribute that overrides expert_weight_bits
} projection;

static const struct form {
    projection up, down;
    size_t gate; // the weights of a third product
} forms[] = {
    [FLOATS] = {.up = {.weights = 2, .bias = 3}, .down = {.weights = 4, .bias = 5}, .gate = 6},
    [QUANTIZED] = {.up = {.weights = 2,
                          .scales = 3,
                          .bias = 4,
                          .zero_points = 11,
                          .bits = "fc1_expert_weight_bits"},
                   .down = {.weights = 5,
                            .scales = 6,
                            .bias = 7,
                            .zero_points = 12,
                            .bits = "fc2_expert_weight_bits"},
                   .gate = 8},
};

typedef struct routing {
    size_t experts;
    const ulna_tensor *shares; // [tokens, k]
    const ulna_tensor *order;  // of the tokens * k pairs, by expert
    const ulna_tensor *counts; // of pairs, for each expert
} routing;

// The indexes that sort a list. Equal elements keep their order.
static const ulna_tensor *sorting_order(ulna_onnx_node *node, const ulna_tensor *list) {
    const ulna_tensor *sorted[2] = {NULL};
    ulna_add_top_k(node->network, NULL, list, shape_of(node, list),
                   &(ulna_top_k_desc){.smallest = true}, sorted);
    return sorted[1];
}

// QMoE takes the softmax of the chosen scores alone, whatever normalize_routing_weights says.
static routing route(ulna_onnx_node *node, int64_t experts, int32_t k) {
    const ulna_tensor *given = node->variant == QUANTIZED ? node->inputs[ROUTER_WEIGHTS] : NULL;
    const bool normalizes = ulna_onnx_int(node, "normalize_routing_weights", 0) == 1 ||
                            (node->variant == QUANTIZED && !given);
    const ulna_tensor *scores =
        reshape(node, node->inputs[ROUTER_SCORES], INTEGERS(node, -1, experts));
    const ulna_tensor *best[2] = {NULL};
    ulna_add_top_k(node->network, NULL, scores, integer(node, k), &(ulna_top_k_desc){.axis = 1},
                   best);
    const ulna_tensor *all =
        given ? given : ulna_add_softmax(node->network, NULL, scores, &(ulna_softmax_desc){1, 1});
    routing r = {(size_t)experts, ulna_add_gather_elements(node->network, NULL, all, best[1], 1)};
    if (normalizes) {
        r.shares = binary(node, ULNA_DIV, r.shares,
                          reduce(node, ULNA_REDUCE_SUM, r.shares, INTEGERS(node, 1), true));
    }
    const ulna_tensor *chosen = as_list(node, best[1]);
    r.order = sorting_order(node, chosen);
    const ulna_tensor *ones = filled(node, ULNA_INT64, 1, shape_of(node, chosen));
    r.counts = ulna_add_scatter_nd_into_zeros(node->network, NULL, INTEGERS(node, experts),
                                              UNSQUEEZE(node, chosen, 1), ones, ULNA_SCATTER_ADD);
    return r;
}

// A tensor cut along its first axis, evenly if `sizes` is NULL. NULL if memory runs out.
static const ulna_tensor **for_each_expert(ulna_onnx_node *node, const routing *r,
                                           const ulna_tensor *x, const ulna_tensor *sizes) {
    const ulna_tensor **parts = ULNA_ONNX_NEW(node, const ulna_tensor *, r->experts);
    if (parts && x) {
        ulna_add_split(node->network, NULL, x, sizes, 0, parts, r->experts);
    }
    return parts;
}

// One index of a constant's first axis, for reading its values; a scalar serves all.
static ulna_tensor values_of_expert(const ulna_tensor *all, size_t expert) {
    ulna_tensor part = *all;
    if (all->shape.rank) {
        part.shape.rank--;
        for (int32_t axis = 0; axis < part.shape.rank; axis++) {
            part.shape.dims[axis] = all->shape.dims[axis + 1];
        }
        part.data = (char *)all->data + (expert * ulna_tensor_bytes(&part));
    }
    return part;
}

// Turns each expert's bytes into quantised weights, with a scale for each row or for each block.
static void label_weights(ulna_onnx_node *node, const routing *r, const projection *p,
                          const ulna_tensor **weights) {
    const ulna_tensor *scales = node->inputs[p->scales];
    const int32_t bits = ulna_onnx_int(node, p->bits, ulna_onnx_int(node, "expert_weight_bits", 4));
    const int32_t block_size = ulna_onnx_int(node, "block_size", 0);
    const bool has_blocks = rank_of(scales) == 3;
    if ((bits != 4 && bits != 8) || !has_values(scales) || !ulna_type_is_float(scales->type)) {
        REFUSE(node, "the experts' weights must be of 4 or 8 bits, with constant scales");
        return;
    }
    if (dim_of(scales, 0) != (int64_t)r->experts || rank_of(scales) < 2 ||
        (has_blocks && block_size < 1)) {
        REJECT(node, "the scales do not fit the experts and block_size");
        return;
    }
    const ulna_tensor *zero_points =
        ulna_onnx_unpack_zero_points(node, node->inputs[p->zero_points], bits, &scales->shape);
    if (!has_values(zero_points)) {
        REFUSE(node, "the experts' zero points must be constant");
        return;
    }
    const ulna_tensor *shape = INTEGERS(node, dim_of(scales, 1), -1);
    for (size_t i = 0; i < r->experts && ulna_graph_ok(node->network); i++) {
        const ulna_tensor scale = values_of_expert(scales, i);
        const ulna_tensor zero_point = values_of_expert(zero_points, i);
        const ulna_onnx_encoding encoding = {&scale, &zero_point, has_blocks,
                                             has_blocks ? block_size : 0};
        weights[i] = ulna_onnx_unpack(node, weights[i], bits, shape);
        weights[i] = ulna_onnx_is_fixed(&encoding, weights[i])
                         ? ulna_onnx_label(node, weights[i], &encoding)
                         : REFUSE(node, "a scale is not finite, or the only one is not positive");
    }
}

// `x` has a row for each pair, in the order of their experts.
static const ulna_tensor *project(ulna_onnx_node *node, const routing *r, const projection *p,
                                  const ulna_tensor *x) {
    const ulna_tensor *all = node->inputs[p->weights];
    if (rank_of(all) != 3 || dim_of(all, 0) != (int64_t)r->experts) {
        return REJECT(node, "input %zu must hold a matrix for each expert", p->weights);
    }
    const ulna_tensor **rows = for_each_expert(node, r, x, r->counts);
    const ulna_tensor **weights = for_each_expert(node, r, as_matrix(node, all, 2), NULL);
    const ulna_tensor **biases = for_each_expert(node, r, node->inputs[p->bias], NULL);
    if (node->variant == QUANTIZED && weights) {
        label_weights(node, r, p, weights);
    }
    for (size_t i = 0; i < r->experts && ulna_graph_ok(node->network); i++) {
        const ulna_tensor *bias = biases[i] ? as_list(node, biases[i]) : NULL;
        rows[i] = ulna_add_fully_connected(node->network, NULL, rows[i], weights[i], bias);
    }
    return ulna_add_concat(node->network, NULL, rows, r->experts, 0);
}

static const ulna_tensor *clamp(ulna_onnx_node *node, const ulna_tensor *x, float low, float high) {
    return isinf(high)
               ? x
               : ulna_add_unary(node->network, NULL, x, &(ulna_unary_desc){ULNA_CLAMP, low, high});
}

// In a SwiGLU, each gate is followed by the value that it lets through.
static const ulna_tensor *activate_experts(ulna_onnx_node *node, const ulna_tensor *x) {
    enum { RELU, GELU, SILU, IDENTITY, SWIGLU };
    static const char *const names[] = {"relu", "gelu", "silu", "identity", "swiglu", NULL};
    static const ulna_unary_function functions[] = {
        [RELU] = ULNA_RELU, [GELU] = ULNA_GELU_TANH, [SILU] = ULNA_SILU};
    const int choice = ulna_onnx_choice(node, "activation_type", names);
    const float alpha = ulna_onnx_float(node, "activation_alpha", 1);
    const float beta = ulna_onnx_float(node, "activation_beta", 0);
    const float limit = ulna_onnx_float(node, "swiglu_limit", INFINITY);
    const bool is_interleaved = ulna_onnx_int(node, "swiglu_fusion", 0) == 1;
    const bool limits_later = ulna_onnx_int(node, "swiglu_limit_after_activation", 0);
    if (choice != SWIGLU) {
        return choice == IDENTITY ? x : unary(node, functions[choice], x);
    }
    if (!is_interleaved || limits_later) {
        return REFUSE(node,
                      "SwiGLU needs a swiglu_fusion of 1, and no swiglu_limit_after_activation");
    }
    const ulna_tensor *halves[2] = {NULL};
    for (int64_t i = 0; i < 2; i++) {
        halves[i] = ulna_add_slice(node->network, NULL, x, INTEGERS(node, i),
                                   INTEGERS(node, TO_END), INTEGERS(node, 1), INTEGERS(node, 2));
    }
    const ulna_tensor *gate = clamp(node, halves[0], -INFINITY, limit);
    gate = binary(node, ULNA_MUL, gate,
                  unary(node, ULNA_SIGMOID, with_number(node, ULNA_MUL, gate, alpha)));
    return binary(node, ULNA_MUL, gate,
                  with_number(node, ULNA_ADD, clamp(node, halves[1], -limit, limit), beta));
}

static void check_options(ulna_onnx_node *node, const struct form *form) {
    static const char *const encodings[] = {"int", NULL};
    if (node->inputs[form->gate] || ulna_onnx_int(node, "use_sparse_mixer", 0)) {
        REFUSE(node, "fc3 and use_sparse_mixer are not supported");
    } else if (!has_values(node->inputs[form->up.weights]) ||
               count_of(node->inputs[form->up.weights]) < 1) {
        REFUSE(node, "the experts' weights must be constant, and not empty");
    } else if (node->variant == QUANTIZED) {
        ulna_onnx_choice(node, "quant_type", encodings);
        ulna_onnx_ignore(node, "accuracy_level");         // the least that is allowed
        ulna_onnx_ignore(node, "fc3_expert_weight_bits"); // there is no fc3
        if (ulna_onnx_int(node, "weights_prepacked", 0) > 0) {
            REFUSE(node, "weights_prepacked is not supported");
        }
    }
}

static const ulna_tensor *map_experts(ulna_onnx_node *node) {
    const struct form *form = &forms[node->variant];
    const ulna_tensor *x = node->inputs[X];
    const int32_t k = ulna_onnx_int(node, "k", 1);
    check_options(node, form);
    const int64_t experts = dim_of(node->inputs[form->up.weights], 0);
    if (!ulna_graph_ok(node->network) || k < 1 || k > experts) {
        return REJECT(node, "k must be from 1 to the number of experts");
    }
    const routing r = route(node, experts, k);
    const ulna_tensor *tokens = as_matrix(node, x, -1);
    const ulna_tensor *y = gather(node, tokens, with_number(node, ULNA_DIV, r.order, k), 0);
    y = project(node, &r, &form->down, activate_experts(node, project(node, &r, &form->up, y)));
    const ulna_tensor *places =
        reshape(node, sorting_order(node, r.order), shape_of(node, r.shares));
    y = binary(node, ULNA_MUL, gather(node, y, places, 0), UNSQUEEZE(node, r.shares, 2));
    return reshape(node, reduce(node, ULNA_REDUCE_SUM, y, INTEGERS(node, 1), false),
                   shape_of(node, x));
}

const ulna_onnx_mapping ulna_onnx_experts[] = {
    {"com.microsoft:MoE", map_experts, 3, 8, FLOATS},
    {"com.microsoft:QMoE", map_experts, 3, 15, QUANTIZED},
    {0},
};
