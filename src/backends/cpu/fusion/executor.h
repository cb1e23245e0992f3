// What carries out the post-ops of one type.
#ifndef ULNA_CPU_FUSION_EXECUTOR_H
#define ULNA_CPU_FUSION_EXECUTOR_H

#include "backends/cpu/fusion/epilogue.h"

typedef struct cpu_executor {
    // Whether it has a kernel for this Unary or Binary layer.
    bool (*takes)(const cpu_model *model, const ulna_layer *layer);
    // Returns true if the store, or the last planned op, has taken over the post-op. Else it fills
    // in `run` and its own fields of `op`.
    bool (*fold_or_plan)(const cpu_model *model, const cpu_post_op *post_op, unsigned store_flags,
                         cpu_planned_epilogue *planned, cpu_planned_op *op);
} cpu_executor;

extern const cpu_executor ulna_cpu_float_executor;   // float32 and float16
extern const cpu_executor ulna_cpu_integer_executor; // quantised, of 8 and 16 bits

// False unless the layer is quantised Add, Sub, Mul or PReLU that the kernels can round.
bool ulna_cpu_read_arithmetic(const ulna_layer *layer, cpu_arithmetic *arithmetic);

// Applies a function, or arithmetic, to float16 in float32. `function` is NULL for arithmetic.
void ulna_cpu_apply_to_halves(const cpu_kernels *kernels, const ulna_unary_desc *function,
                              ulna_binary_function arithmetic, const cpu_pairs *pairs);

// ---- Look-up tables

#define CPU_TABLE_SIZE 256

// Whether the layer can be the next of a function's table.
bool ulna_cpu_can_tabulate(const cpu_post_op *function, const ulna_layer *layer);

// The result's stored byte for each stored byte of the source, from the reference kernels.
ulna_status ulna_cpu_tabulate(const cpu_preparation *job, const cpu_post_op *function,
                              uint8_t table[CPU_TABLE_SIZE]);

#endif
