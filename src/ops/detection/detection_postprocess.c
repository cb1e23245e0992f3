// Not implemented: the builder refuses it.
#include "graph/op.h"

const ulna_op_def ulna_op_detection_postprocess_def = {.name = "detection_postprocess"};
