// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_non_zero_def = {.name = "non_zero"};
