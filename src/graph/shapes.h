// Shapes that may be partly unknown: checking, comparing and combining them.
#ifndef ULNA_GRAPH_SHAPES_H
#define ULNA_GRAPH_SHAPES_H

#include <ulna/tensor.h>

// Bounds the product of a shape's known, non-zero dimensions, so that no size in bits overflows.
#define ULNA_MAX_ELEMENTS (SIZE_MAX > UINT32_MAX ? (int64_t)1 << 48 : (int64_t)1 << 28)

// That rank, which may be unknown, with every dimension unknown.
ulna_shape ulna_unknown_shape(int32_t rank);

ulna_status ulna_check_shape(const ulna_shape *shape, ulna_error *error);
ulna_status ulna_check_quantization(ulna_type type, const ulna_shape *shape,
                                    const ulna_quantization *quantization, ulna_error *error);

// Kernels index scales unchecked, so call this wherever a tensor gets a shape.
ulna_status ulna_check_scale_count(const ulna_shape *shape, const ulna_quantization *quantization,
                                   ulna_error *error);

// Whether two dimensions, or two shapes, could turn out equal.
static inline bool ulna_dims_agree(int64_t a, int64_t b) {
    return a < 0 || b < 0 || a == b;
}

bool ulna_shapes_agree(const ulna_shape *a, const ulna_shape *b);

// The same, ignoring dimensions of size 1.
bool ulna_shapes_agree_squeezed(const ulna_shape *a, const ulna_shape *b);

// Fills in what `shape` does not know from `other`, which agrees with it.
void ulna_shape_refine(ulna_shape *shape, const ulna_shape *other);

// Forgets whatever `shape` does not share with `other`.
void ulna_shape_widen(ulna_shape *shape, const ulna_shape *other);

#endif
