// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_conv_transpose_def = {.name = "conv_transpose"};
