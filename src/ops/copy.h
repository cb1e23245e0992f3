// Copying stored elements between two tensors of one type. Positions and strides count elements.
#ifndef ULNA_OPS_COPY_H
#define ULNA_OPS_COPY_H

#include "graph/op.h"

typedef struct ulna_loop {
    int64_t count, to_stride, from_stride;
} ulna_loop;

// Nested loops, outermost first. Nearly every layer that moves data is one of these.
typedef struct ulna_nest {
    int64_t to, from; // the first element's positions
    int32_t depth;
    ulna_loop loops[2 * ULNA_MAX_RANK];
} ulna_nest;

static inline void ulna_add_loop(ulna_nest *nest, int64_t count, int64_t to_stride,
                                 int64_t from_stride) {
    nest->loops[nest->depth++] = (ulna_loop){count, to_stride, from_stride};
}

// The same elements, copied the other way.
ulna_nest ulna_nest_reversed(const ulna_nest *nest);

// The distance between neighbours on an axis of a known shape.
int64_t ulna_stride(const ulna_shape *shape, int32_t axis);

// A loop for each axis of `region`, which lies at the start of both tensors; they have its rank.
ulna_nest ulna_region_nest(const ulna_shape *region, const ulna_tensor *to,
                           const ulna_tensor *from);

void ulna_copy_nest(const ulna_tensor *to, const ulna_tensor *from, const ulna_nest *nest);

// `count` consecutive elements.
void ulna_copy_run(const ulna_tensor *to, int64_t to_index, const ulna_tensor *from,
                   int64_t from_index, int64_t count);

// Sets `count` consecutive elements to the first of `value`.
void ulna_fill_run(const ulna_tensor *to, int64_t index, const ulna_tensor *value, int64_t count);

// The kernel of a view: output 0 gets input 0's bytes, unless it has them already.
ulna_status ulna_run_view(const ulna_op_call *call);

#endif
