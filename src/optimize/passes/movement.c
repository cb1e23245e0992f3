// The rules on movement.
#include "optimize/passes/passes.h"

ulna_rule *const ulna_movement_rules[] = {NULL};
