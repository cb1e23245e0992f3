// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_space_to_batch_def = {.name = "space_to_batch"};
