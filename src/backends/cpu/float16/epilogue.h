// What follows a float16 convolution or product within its step: perhaps the addition of a tensor
// of its own shape, then perhaps one unary function.
#ifndef ULNA_CPU_FLOAT16_EPILOGUE_H
#define ULNA_CPU_FLOAT16_EPILOGUE_H

#include "backends/cpu/integer/linear.h"

#include <ulna/ops/elementwise.h>

typedef struct cpu_epilogue {
    const ulna_tensor *sums, *result;
    const ulna_tensor *residual;     // or NULL
    const ulna_unary_desc *function; // NULL for none, and for a clamp
    cpu_half low, high;
    // The sums and the residual turn out to have different batches, so one of them is repeated. The
    // sums then go to the shared scratch, and the epilogue takes a phase of its own.
    bool is_deferred;
} cpu_epilogue;

#define CPU_EPILOGUE_PHASE 1

// False unless the layer is a float16 `op` with constant weights, alone or fused with an epilogue.
bool ulna_cpu_read_halves(const cpu_model *model, const ulna_layer *layer, ulna_op op,
                          cpu_linear *linear);

cpu_epilogue ulna_cpu_plan_epilogue(const cpu_model *model, const ulna_layer *layer,
                                    cpu_plan *plan);

// Where a kernel is to write some pixels' channels, and the bounds that it is to apply.
cpu_half_block ulna_cpu_sums_block(const cpu_tasks *tasks, const cpu_epilogue *epilogue,
                                   size_t first_pixel, size_t pixels, size_t first_channel,
                                   size_t channels);

// Does the rest, once that block is written.
void ulna_cpu_finish_block(const cpu_tasks *tasks, const cpu_epilogue *epilogue,
                           cpu_half_block block);
void ulna_cpu_run_epilogue_phase(const cpu_tasks *tasks, const cpu_epilogue *epilogue);

#endif
