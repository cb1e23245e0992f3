// Operators that draw random numbers.
#include "formats/onnx/random.h"

#include "base/half.h"
#include "formats/onnx/mapping.h"
#include "formats/random.h"

// Dropout's seed is an integer, and the others' a float.
static const ulna_tensor *new_key(ulna_onnx_node *node, bool seed_is_integer) {
    const int64_t seeds[2] = {seed_is_integer ? ulna_onnx_int64(node, "seed", 0)
                                              : ulna_float_bits(ulna_onnx_float(node, "seed", 0))};
    return ulna_import_random_key(node->network, ulna_onnx_has(node, "seed") ? seeds : NULL);
}

// In float32, unless `type` is wider.
static const ulna_tensor *draw(ulna_onnx_node *node, const ulna_tensor *key,
                               ulna_distribution distribution, const ulna_tensor *shape,
                               ulna_type type) {
    const ulna_random_desc desc = {distribution, type == ULNA_FLOAT64 ? type : ULNA_FLOAT32};
    return ulna_add_random(node->network, NULL, key, shape, &desc);
}

// The variant is the distribution. The operators that end in "Like" have an input.
static const ulna_tensor *map_random(ulna_onnx_node *node) {
    const ulna_tensor *like = node->inputs[0];
    const ulna_type type = ulna_onnx_type(node, "dtype", type_of(like));
    const ulna_tensor *shape = like ? shape_of(node, like) : ulna_onnx_constant(node, "shape");
    if (!shape) {
        return REJECT(node, "the attribute 'shape' is missing");
    }
    if (!ulna_type_is_float(type)) {
        return REJECT(node, "it makes floats, not %s", ulna_type_name(type));
    }
    const ulna_distribution distribution = (ulna_distribution)node->variant;
    const bool is_normal = distribution == ULNA_DISTRIBUTION_NORMAL;
    const double start = ulna_onnx_float(node, is_normal ? "mean" : "low", 0);
    const double spread =
        is_normal ? ulna_onnx_float(node, "scale", 1) : ulna_onnx_float(node, "high", 1) - start;
    const ulna_tensor *y = draw(node, new_key(node, false), distribution, shape, type);
    y = spread == 1 ? y : with_number(node, ULNA_MUL, y, spread);
    y = start == 0 ? y : with_number(node, ULNA_ADD, y, start);
    return cast(node, y, type);
}

static const ulna_tensor *map_bernoulli(ulna_onnx_node *node) {
    const ulna_tensor *chances = at_least_float32(node, node->inputs[0]);
    const ulna_tensor *drawn = draw(node, new_key(node, false), ULNA_DISTRIBUTION_UNIFORM,
                                    shape_of(node, chances), type_of(chances));
    return cast(node, binary(node, ULNA_LESS, drawn, chances),
                ulna_onnx_type(node, "dtype", node->inputs[0]->type));
}

static const ulna_tensor *map_multinomial(ulna_onnx_node *node) {
    const ulna_tensor *count = integer(node, ulna_onnx_int64(node, "sample_size", 1));
    const ulna_tensor *classes =
        ulna_add_multinomial(node->network, NULL, new_key(node, false), node->inputs[0], count);
    return cast(node, classes, ulna_onnx_type(node, "dtype", ULNA_INT32));
}

// Outside training the ratio is 0, which keeps every element.
const ulna_tensor *ulna_onnx_training_dropout(ulna_onnx_node *node) {
    const ulna_tensor *x = at_least_float32(node, node->inputs[0]);
    const ulna_tensor *ratio = node->inputs[1] ? node->inputs[1] : scalar(node, ULNA_FLOAT32, 0.5);
    ratio = keep_where(node, as_scalar(node, node->inputs[2]),
                       cast(node, as_scalar(node, ratio), type_of(x)), 0);
    const ulna_tensor *drawn =
        draw(node, new_key(node, true), ULNA_DISTRIBUTION_UNIFORM, shape_of(node, x), type_of(x));
    const ulna_tensor *kept = node->outputs[1] = binary(node, ULNA_GREATER_EQUAL, drawn, ratio);
    const ulna_tensor *share = binary(node, ULNA_SUB, scalar(node, type_of(x), 1), ratio);
    return cast(node, keep_where(node, kept, binary(node, ULNA_DIV, x, share), 0),
                node->inputs[0]->type);
}

const ulna_onnx_mapping ulna_onnx_random[] = {
    {"Bernoulli", map_bernoulli, 1, 1},
    {"Multinomial", map_multinomial, 1, 1},
    {"RandomNormal", map_random, 0, 0, ULNA_DISTRIBUTION_NORMAL},
    {"RandomNormalLike", map_random, 1, 1, ULNA_DISTRIBUTION_NORMAL},
    {"RandomUniform", map_random, 0, 0, ULNA_DISTRIBUTION_UNIFORM},
    {"RandomUniformLike", map_random, 1, 1, ULNA_DISTRIBUTION_UNIFORM},
    {0},
};
