// Reading small float32 expressions out of a graph, however an exporter has spelled them.
// Each function takes NULL, and looks only into tensors that have one reader unless it says so.
#ifndef ULNA_OPTIMIZE_PASSES_MATCH_H
#define ULNA_OPTIMIZE_PASSES_MATCH_H

#include "optimize/passes/passes.h"

#include <ulna/ops.h>

// The function of a layer of that operator; 0 for any other layer.
static inline ulna_unary_function ulna_unary_function_of(const ulna_layer *layer) {
    const ulna_unary_desc *desc = layer && layer->op == ULNA_OP_UNARY ? layer->desc : NULL;
    return desc ? desc->function : 0;
}

static inline ulna_binary_function ulna_binary_function_of(const ulna_layer *layer) {
    const ulna_binary_desc *desc = layer && layer->op == ULNA_OP_BINARY ? layer->desc : NULL;
    return desc ? desc->function : 0;
}

// The layer that makes `tensor` if it is of that operator and nothing else reads `tensor`.
const ulna_layer *ulna_match(const ulna_tensor *tensor, ulna_op op);
const ulna_layer *ulna_match_binary(const ulna_tensor *tensor, ulna_binary_function function);

// The input of such a Unary layer.
const ulna_tensor *ulna_match_unary(const ulna_tensor *tensor, ulna_unary_function function);

// The same two, whoever else reads `tensor`.
const ulna_layer *ulna_match_shared_binary(const ulna_tensor *tensor,
                                           ulna_binary_function function);
const ulna_tensor *ulna_match_shared_unary(const ulna_tensor *tensor, ulna_unary_function function);

// The operand of a Binary layer beside `known`; NULL if it does not read that.
const ulna_tensor *ulna_other_operand(const ulna_layer *binary, const ulna_tensor *known);

// All the inputs and outputs are float32.
bool ulna_is_float32_layer(const ulna_layer *layer);

// A float32 constant of one element, which does not raise the rank of `other`.
bool ulna_match_scalar(const ulna_tensor *tensor, const ulna_tensor *other, float *value);

// Equal but for how many digits an exporter wrote.
bool ulna_is_about(float value, float wanted);

// `tensor` = the result + `*offset`; NULL if it is no such sum.
const ulna_tensor *ulna_match_offset(const ulna_tensor *tensor, float *offset);

// The bounds of a Relu or Clamp layer.
bool ulna_clamp_bounds(const ulna_layer *layer, float *low, float *high);

// The quantised tensor that `tensor` is the float32 form of, whoever else reads it; or NULL.
const ulna_tensor *ulna_match_dequantized(const ulna_tensor *tensor);

#define ULNA_MOST_FACTORS 4

typedef struct ulna_product {
    float coefficient;
    size_t count; // 0 if there are too many
    const ulna_tensor *factors[ULNA_MOST_FACTORS];
} ulna_product;

// Flattens multiplications, divisions by constants and small powers. It looks into `tensor`
// itself, whoever reads that, if `is_root`.
ulna_product ulna_match_product(const ulna_tensor *tensor, bool is_root);

// Whether the product is `coefficient` times `x` to that power.
bool ulna_is_monomial(const ulna_product *product, float coefficient, const ulna_tensor *x,
                      size_t power);

#endif
