// Reading and writing single elements of any type, for reference kernels that value being plain.
#ifndef ULNA_OPS_ELEMENTS_H
#define ULNA_OPS_ELEMENTS_H

#include "graph/op.h"

// Whether the integer formulas apply to it: it has 16 bits at most, and one scale for all of it.
static inline bool ulna_has_one_scale(const ulna_tensor *tensor) {
    return ulna_is_quantized(tensor) && tensor->quantization.count <= 1 &&
           ulna_type_bits(tensor->type) <= 16;
}

static inline float ulna_only_scale(const ulna_tensor *tensor) {
    return ulna_scale_at(&tensor->quantization, 0);
}

// The stored number of an integer or bool tensor. Storing wraps around; uint64 keeps its bits.
int64_t ulna_load_integer(const ulna_tensor *tensor, size_t index);
void ulna_store_integer(const ulna_tensor *tensor, size_t index, int64_t value);

// The value that an element stands for, in any tensor but a complex one. Storing rounds to a float
// type, quantises, or cuts towards zero and stops at the range of a plain integer type.
double ulna_load_real(const ulna_tensor *tensor, size_t index);
void ulna_store_real(const ulna_tensor *tensor, size_t index, double value);

// The end of an integer formula, for a tensor with one scale.
void ulna_store_steps(const ulna_tensor *tensor, size_t index, float steps);

// How many elements a kernel keeps on its stack at a time.
enum { ULNA_CHUNK = 256 };

// `count` adjacent elements, with the same results. Steps are stored numbers less their zero
// points.
void ulna_load_steps(const ulna_tensor *tensor, size_t first, size_t count, int64_t *steps);
void ulna_load_reals(const ulna_tensor *tensor, size_t first, size_t count, double *values);
void ulna_store_reals(const ulna_tensor *tensor, size_t first, size_t count, const double *values);

// All the elements at once, with the same results.
void ulna_load_floats(const ulna_tensor *tensor, float *values);
void ulna_store_floats(const ulna_tensor *tensor, const float *values);

// Fills a tensor with real zeros.
void ulna_store_zeros(const ulna_tensor *tensor);

// The `widen` of an operator whose kernel knows only float32.
bool ulna_widen_always(const ulna_op_call *call);

#endif
