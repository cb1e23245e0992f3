// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_non_max_suppression_def = {.name = "non_max_suppression"};
