// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_stand_in_def = {.name = "stand_in"};
