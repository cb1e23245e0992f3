// Copying stored elements between two tensors of one type. Positions count elements.
#ifndef ULNA_OPS_COPY_H
#define ULNA_OPS_COPY_H

#include "graph/op.h"
#include "semantics/axes.h"
#include "semantics/strided_copy.h"

void ulna_copy_strided(const ulna_strided_copy *copy);

// `count` consecutive elements.
void ulna_copy_run(const ulna_tensor *to, int64_t to_index, const ulna_tensor *from,
                   int64_t from_index, int64_t count);

// Sets `count` consecutive elements to the first of `value`.
void ulna_fill_run(const ulna_tensor *to, int64_t index, const ulna_tensor *value, int64_t count);

// The kernel of a layer that semantics/strided_copy.h describes, Pad aside.
ulna_status ulna_run_copies(const ulna_op_call *call);

// The kernel of a view: output 0 gets input 0's bytes, unless it has them already.
ulna_status ulna_run_view(const ulna_op_call *call);

#endif
