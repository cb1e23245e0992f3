#include "backends/cpu/integer/kinds.h"

const cpu_kind *const ulna_cpu_integer_kinds[] = {
    &ulna_cpu_int_depthwise,  &ulna_cpu_int_conv,
    &ulna_cpu_int_matmul,     &ulna_cpu_int_unary,
    &ulna_cpu_int_requantize, &ulna_cpu_int_scalar_binary,
    &ulna_cpu_int_binary,     &ulna_cpu_int_pool,
    &ulna_cpu_int_reduce,     NULL,
};
