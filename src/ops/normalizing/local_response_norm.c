// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_local_response_norm_def = {.name = "local_response_norm"};
