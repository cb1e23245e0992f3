// The rules on arithmetic.
#include "optimize/passes/passes.h"

ulna_rule *const ulna_arithmetic_rules[] = {NULL};
