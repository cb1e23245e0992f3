// What each element-wise layer computes, as OpenCL C.
//
// Between the layers of an epilogue a value is a float: a real number, 0 or 1 for a bool, or for a
// quantised tensor the stored number less its zero point.
#ifndef ULNA_OPENCL_FUSION_FORMULAS_H
#define ULNA_OPENCL_FUSION_FORMULAS_H

#include "backends/opencl/implementation.h"

static inline bool opencl_is_elementwise(const ulna_layer *layer) {
    return layer->op >= ULNA_OP_UNARY && layer->op <= ULNA_OP_CONVERT;
}

// An expression in the inputs `a`, `b` and `c`, the numbers `alpha` and `beta`, `zero` and `one`.
// For a quantised output it gives the value in units of the scale, before rounding.
typedef struct opencl_formula {
    const char *text; // NULL if there is none
    float alpha, beta;
    bool divides_exactly;
} opencl_formula;

opencl_formula ulna_opencl_formula(const ulna_layer *layer);

// A function of one byte is looked up in a table of 256 floats, which its formula calls `table`.
#define OPENCL_TABLE_SIZE (256 * sizeof(float))
bool ulna_opencl_needs_table(const ulna_layer *layer);
ulna_status ulna_opencl_fill_table(const opencl_model *model, const ulna_layer *layer, void *table,
                                   ulna_error *error);

// Its inputs, and its table.
static inline size_t ulna_opencl_operand_count(const ulna_layer *layer) {
    return layer->input_count + ulna_opencl_needs_table(layer);
}

#endif
