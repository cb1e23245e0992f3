// The kinds of quantised layers, and of layers with narrow weights.
#ifndef ULNA_CPU_INTEGER_KINDS_H
#define ULNA_CPU_INTEGER_KINDS_H

#include "backends/cpu/kind.h"

extern const cpu_kind ulna_cpu_int_depthwise, ulna_cpu_int_conv, ulna_cpu_int_matmul;
extern const cpu_kind ulna_cpu_int_binary, ulna_cpu_int_unary, ulna_cpu_int_requantize,
    ulna_cpu_int_scalar_binary;
extern const cpu_kind ulna_cpu_int_winograd, ulna_cpu_wide_conv, ulna_cpu_wide_matmul;
extern const cpu_kind ulna_cpu_dynamic_matmul, ulna_cpu_narrow_matmul, ulna_cpu_int16_clamp;
extern const cpu_kind ulna_cpu_int_pool, ulna_cpu_int_reduce, ulna_cpu_int_convert;
extern const cpu_kind ulna_cpu_int_softmax, ulna_cpu_int_arg_reduce, ulna_cpu_int_resize;
extern const cpu_kind ulna_cpu_int_batched, ulna_cpu_int_conv_transpose, ulna_cpu_int_lstm,
    ulna_cpu_cast, ulna_cpu_convert;

#endif
