// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_tile_def = {.name = "tile"};
