// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_depth_to_space_def = {.name = "depth_to_space"};
