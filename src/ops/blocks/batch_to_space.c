// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_batch_to_space_def = {.name = "batch_to_space"};
