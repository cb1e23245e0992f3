// Recognising norms where they are spelled out. Their scale and bias join them later.
#include "optimize/passes/match.h"
#include "semantics/axes.h"

#include <float.h>
#include <math.h>

// What a spread is taken of: the mean or sum of squares of `x`, perhaps about its mean.
typedef struct spread {
    const ulna_tensor *x;
    uint32_t axes; // a bit for each
    ulna_norm norm;
    float epsilon;
} spread;

// The input of a reduction that keeps its dimensions, whose axes become bits of `*axes`; or NULL.
static const ulna_tensor *match_reduced(const ulna_tensor *tensor, ulna_reduction function,
                                        uint32_t *axes) {
    const ulna_node *node = ulna_producer_if(tensor, ULNA_OP_REDUCE);
    const ulna_layer *layer = node ? &node->layer : NULL;
    const ulna_reduce_desc *desc = layer ? layer->desc : NULL;
    if (!desc || desc->function != function || !desc->keep_dims || !ulna_is_float32_layer(layer) ||
        !layer->inputs[1] || !layer->inputs[1]->is_constant || tensor->shape.rank < 1) {
        return NULL;
    }
    *axes = ulna_listed_axes(&tensor->shape, layer->inputs[1]);
    return *axes ? layer->inputs[0] : NULL;
}

// The input of a mean over exactly those axes, or NULL.
static const ulna_tensor *match_mean(const ulna_tensor *tensor, uint32_t axes) {
    uint32_t own = 0;
    const ulna_tensor *x = match_reduced(tensor, ULNA_REDUCE_MEAN, &own);
    return own == axes ? x : NULL;
}

// What `tensor` is the square of, or NULL.
static const ulna_tensor *match_square(const ulna_tensor *tensor) {
    const ulna_product square = ulna_match_product(tensor, false);
    const bool is = ulna_is_monomial(&square, 1, square.factors[0], 2) && square.coefficient == 1;
    return is ? square.factors[0] : NULL;
}

// The v of 1 / sqrt(v), or NULL.
static const ulna_tensor *match_inverse_root(const ulna_tensor *tensor) {
    const ulna_layer *quotient = ulna_match_shared_binary(tensor, ULNA_DIV);
    float one = 0;
    if (quotient && ulna_match_scalar(quotient->inputs[0], quotient->inputs[1], &one) && one == 1) {
        return ulna_match_unary(quotient->inputs[1], ULNA_SQRT);
    }
    const ulna_tensor *v = ulna_match_shared_unary(tensor, ULNA_RSQRT);
    return v ? v : ulna_match_unary(ulna_match_shared_unary(tensor, ULNA_RECIPROCAL), ULNA_SQRT);
}

// The x of a layer, or NULL, whose operands are x and mean(x).
static const ulna_tensor *match_deviation(const ulna_layer *layer, uint32_t axes) {
    return layer && match_mean(layer->inputs[1], axes) == layer->inputs[0] ? layer->inputs[0]
                                                                           : NULL;
}

// The x of x - mean(x), or NULL.
static const ulna_tensor *match_centred(const ulna_tensor *tensor, uint32_t axes) {
    return match_deviation(ulna_match_shared_binary(tensor, ULNA_SUB), axes);
}

static bool match_mean_square(const ulna_tensor *tensor, spread *s) {
    const ulna_tensor *squares = match_reduced(tensor, ULNA_REDUCE_MEAN, &s->axes);
    const ulna_tensor *root = match_square(squares);
    const ulna_tensor *uncentred =
        root ? match_centred(root, s->axes)
             : match_deviation(ulna_match_binary(squares, ULNA_SQUARED_DIFFERENCE), s->axes);
    s->x = uncentred ? uncentred : root;
    s->norm = uncentred ? ULNA_NORM_MEAN_VARIANCE : ULNA_NORM_RMS;
    return s->x != NULL;
}

// The x of max(x, `*low`), or NULL.
static const ulna_tensor *match_at_least(const ulna_tensor *tensor, float *low) {
    const ulna_layer *clamp = ulna_match(tensor, ULNA_OP_UNARY);
    float high = 0;
    return ulna_clamp_bounds(clamp, low, &high) && high >= FLT_MAX ? clamp->inputs[0] : NULL;
}

// Flax has mean(x^2) - mean(x)^2, and Keras the same of x - mean(x). Both keep it from 0 up.
static bool match_variance(const ulna_tensor *tensor, spread *s) {
    float low = 0;
    const ulna_tensor *unbounded = match_at_least(tensor, &low);
    const ulna_layer *difference =
        ulna_match_binary(unbounded && low == 0 ? unbounded : tensor, ULNA_SUB);
    if (!match_mean_square(difference ? difference->inputs[0] : tensor, s)) {
        return false;
    }
    if (!difference) {
        return true;
    }
    const ulna_tensor *averaged = match_mean(match_square(difference->inputs[1]), s->axes);
    const bool is_centred = s->norm == ULNA_NORM_MEAN_VARIANCE;
    s->norm = ULNA_NORM_MEAN_VARIANCE;
    return (is_centred ? match_centred(averaged, s->axes) : averaged) == s->x;
}

// What stands under the root: a variance plus epsilon, or a sum of squares of at least epsilon^2.
static bool match_radicand(const ulna_tensor *tensor, spread *s) {
    float low = 0;
    s->x = match_square(match_reduced(match_at_least(tensor, &low), ULNA_REDUCE_SUM, &s->axes));
    if (s->x) {
        s->norm = ULNA_NORM_L2;
        s->epsilon = sqrtf(low);
        return low > 0;
    }
    return match_variance(ulna_match_offset(tensor, &s->epsilon), s) && s->epsilon > 0;
}

// PyTorch bounds a length after its root, and then spreads it over the shape of `x`.
static bool match_length(const ulna_tensor *tensor, const ulna_tensor *x, spread *s) {
    const ulna_layer *spreading = ulna_match(tensor, ULNA_OP_BROADCAST);
    if (spreading) {
        const ulna_node *shape = ulna_producer_if(spreading->inputs[1], ULNA_OP_SHAPE);
        const bool is_known =
            ulna_shape_is_known(&x->shape) && ulna_shape_equal(&x->shape, &tensor->shape);
        tensor = is_known || (shape && shape->layer.inputs[0] == x) ? spreading->inputs[0] : NULL;
    }
    const ulna_tensor *sum = ulna_match_unary(match_at_least(tensor, &s->epsilon), ULNA_SQRT);
    s->x = match_square(match_reduced(sum, ULNA_REDUCE_SUM, &s->axes));
    s->norm = ULNA_NORM_L2;
    return s->x && s->epsilon > 0;
}

// 1 / sqrt(radicand), or the product of that and `*scale`, which is otherwise NULL.
static bool match_factor(const ulna_tensor *tensor, spread *s, const ulna_tensor **scale) {
    const ulna_layer *product = ulna_match_shared_binary(tensor, ULNA_MUL);
    for (size_t i = 0; product && i < 2; i++) {
        *scale = product->inputs[1 - i];
        if (match_radicand(match_inverse_root(product->inputs[i]), s)) {
            return true;
        }
    }
    *scale = NULL;
    return match_radicand(match_inverse_root(tensor), s);
}

static bool is_numerator(const ulna_tensor *tensor, const spread *s) {
    return (s->norm == ULNA_NORM_MEAN_VARIANCE ? match_centred(tensor, s->axes) : tensor) == s->x;
}

// `scale` may be NULL.
static const ulna_tensor *add_norm(ulna_network *network, const spread *s,
                                   const ulna_tensor *scale) {
    ulna_normalize_desc desc = {s->norm, .epsilon = s->epsilon};
    for (int32_t axis = 0; axis < s->x->shape.rank; axis++) {
        if (ulna_has_bit(s->axes, (size_t)axis)) {
            desc.axes.values[desc.axes.count++] = axis;
        }
    }
    const ulna_tensor *y = ulna_add_normalize(network, NULL, s->x, NULL, NULL, &desc);
    return scale ? ulna_add_binary(network, NULL, ULNA_MUL, y, scale) : y;
}

// The other operand of a product with `factor`, or NULL.
static const ulna_tensor *match_multiple(const ulna_tensor *tensor, const ulna_tensor *factor) {
    return ulna_other_operand(ulna_match_binary(tensor, ULNA_MUL), factor);
}

// TensorFlow has x * factor + (bias - mean * factor), or with no bias, + -mean * factor.
static const ulna_tensor *as_shifted_norm(ulna_network *network, const ulna_tensor *scaled,
                                          const ulna_tensor *shift) {
    const ulna_layer *product = ulna_match_binary(scaled, ULNA_MUL);
    const ulna_layer *biased = ulna_match_binary(shift, ULNA_SUB);
    for (size_t i = 0; product && i < 2; i++) {
        const ulna_tensor *factor = product->inputs[i];
        const ulna_tensor *mean = biased
                                      ? match_multiple(biased->inputs[1], factor)
                                      : ulna_match_unary(match_multiple(shift, factor), ULNA_NEG);
        const ulna_tensor *scale = NULL;
        spread s = {0};
        if (mean && match_factor(factor, &s, &scale) && s.x && s.norm == ULNA_NORM_MEAN_VARIANCE &&
            product->inputs[1 - i] == s.x && match_mean(mean, s.axes) == s.x) {
            const ulna_tensor *y = add_norm(network, &s, scale);
            return biased ? ulna_add_binary(network, NULL, ULNA_ADD, y, biased->inputs[0]) : y;
        }
    }
    return NULL;
}

// With `a` and `b` as the operands of that function.
static const ulna_tensor *as_norm(ulna_network *network, ulna_binary_function function,
                                  const ulna_tensor *a, const ulna_tensor *b) {
    const ulna_tensor *scale = NULL;
    spread s = {0};
    if (function == ULNA_ADD) {
        return as_shifted_norm(network, a, b);
    }
    const bool matches =
        function == ULNA_MUL
            ? match_factor(b, &s, &scale)
            : match_radicand(ulna_match_unary(b, ULNA_SQRT), &s) || match_length(b, a, &s);
    return matches && s.x && is_numerator(a, &s) ? add_norm(network, &s, scale) : NULL;
}

bool ulna_recognize_norm(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_binary_function function = ulna_binary_function_of(layer);
    const bool commutes = function == ULNA_MUL || function == ULNA_ADD;
    if ((!commutes && function != ULNA_DIV) || !ulna_is_float32_layer(layer)) {
        return false;
    }
    const ulna_tensor *y = as_norm(network, function, layer->inputs[0], layer->inputs[1]);
    return ulna_replace_layer(
        node, y || !commutes ? y : as_norm(network, function, layer->inputs[1], layer->inputs[0]));
}

// A norm over every axis but the channels, and perhaps the batch, becomes the layer that backends
// have kernels for.
bool ulna_recognize_instance_norm(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_normalize_desc *desc = layer->op == ULNA_OP_NORMALIZE ? layer->desc : NULL;
    if (!desc || desc->norm != ULNA_NORM_MEAN_VARIANCE || layer->inputs[1] || layer->inputs[2] ||
        !ulna_is_float32_layer(layer)) {
        return false;
    }
    const ulna_shape *shape = &layer->inputs[0]->shape;
    uint32_t axes = 0;
    for (int32_t i = 0; shape->rank >= 2 && i < desc->axes.count; i++) {
        axes |= 1U << ulna_axis_index(shape, desc->axes.values[i]);
    }
    const bool lacks_batch = ulna_has_bit(axes, 0);
    bool is_spatial = axes && !ulna_has_bit(axes, (size_t)shape->rank - 1) &&
                      (!lacks_batch || shape->rank < ULNA_MAX_RANK);
    for (int32_t axis = 1; axis < shape->rank - 1; axis++) {
        is_spatial = is_spatial && (ulna_has_bit(axes, (size_t)axis) || shape->dims[axis] == 1);
    }
    if (!is_spatial) {
        return false;
    }
    const ulna_tensor *batch = lacks_batch ? ulna_add_integers(network, (int64_t[]){0}, 1) : NULL;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y =
        ulna_add_group_norm(network, NULL, batch ? ulna_add_unsqueeze(network, NULL, x, batch) : x,
                            NULL, NULL, &(ulna_group_norm_desc){.epsilon = desc->epsilon});
    return ulna_replace_layer(node, batch ? ulna_add_squeeze(network, NULL, y, batch) : y);
}
