#include "backends/cpu/integer/kinds.h"

// Of two kinds that could take a layer, the quicker comes first.
const cpu_kind *const ulna_cpu_integer_kinds[] = {
    &ulna_cpu_int_depthwise,
    &ulna_cpu_int_winograd,
    &ulna_cpu_int_conv,
    &ulna_cpu_int_matmul,
    &ulna_cpu_wide_conv,
    &ulna_cpu_wide_matmul,
    &ulna_cpu_dynamic_matmul,
    &ulna_cpu_narrow_matmul,
    &ulna_cpu_int_unary,
    &ulna_cpu_int16_clamp,
    &ulna_cpu_int_requantize,
    &ulna_cpu_int_convert,
    &ulna_cpu_int_scalar_binary,
    &ulna_cpu_int_binary,
    &ulna_cpu_int_pool,
    &ulna_cpu_int_reduce,
    &ulna_cpu_int_softmax,
    &ulna_cpu_int_arg_reduce,
    &ulna_cpu_int_resize,
    &ulna_cpu_int_lstm,
    &ulna_cpu_cast,
    &ulna_cpu_convert,
    NULL,
};
