// The reference kernel of Resize.
#ifndef ULNA_OPS_SAMPLING_RESIZE_KERNEL_H
#define ULNA_OPS_SAMPLING_RESIZE_KERNEL_H

#include "graph/op.h"

size_t ulna_resize_scratch_size(const ulna_op_call *call);
ulna_status ulna_resize_run(const ulna_op_call *call);

#endif
