// Quantised Add, Sub and Mul, and how they walk operands that broadcast.
#ifndef ULNA_CPU_INTEGER_ARITHMETIC_H
#define ULNA_CPU_INTEGER_ARITHMETIC_H

#include "backends/cpu/kind.h"

// False if the layer is none of the three, on 8 or 16 bits, with factors that kernels can round.
bool ulna_cpu_read_arithmetic(const ulna_layer *layer, cpu_arithmetic *arithmetic);

// The output's axes, innermost first, joined wherever both operands allow.
typedef struct cpu_byte_broadcast {
    size_t count, rank;
    size_t sizes[ULNA_MAX_RANK];
    size_t strides[2][ULNA_MAX_RANK];
} cpu_byte_broadcast;

// Returns the phase that covers the output.
cpu_phase ulna_cpu_plan_bytes(const ulna_layer *binary, cpu_byte_broadcast *broadcast);

// Computes those tasks, and returns the part of the output that they wrote, as one row.
cpu_byte_rows ulna_cpu_combine_bytes(const cpu_tasks *tasks, const cpu_byte_broadcast *broadcast,
                                     const cpu_arithmetic *arithmetic,
                                     const uint8_t *const operands[2]);

#endif
