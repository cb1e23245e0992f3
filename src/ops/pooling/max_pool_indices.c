// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_max_pool_indices_def = {.name = "max_pool_indices"};
