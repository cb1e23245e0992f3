// The kinds of float32 convolutions and matrix products.
#ifndef ULNA_CPU_MATRIX_KINDS_H
#define ULNA_CPU_MATRIX_KINDS_H

#include "backends/cpu/kind.h"

extern const cpu_kind ulna_cpu_conv, ulna_cpu_fully_connected, ulna_cpu_depthwise;
extern const cpu_kind ulna_cpu_conv_transpose, ulna_cpu_matmul, ulna_cpu_pipeline;
extern const cpu_kind ulna_cpu_winograd, ulna_cpu_winograd_lean;

#endif
