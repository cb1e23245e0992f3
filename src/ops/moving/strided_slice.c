// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_strided_slice_def = {.name = "strided_slice"};
