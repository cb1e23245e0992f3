// Constants of any encoding as float32, for packing.
#ifndef ULNA_CPU_WIDENING_H
#define ULNA_CPU_WIDENING_H

#include "backends/cpu/kind.h"

// Writes the tensor's real values, as `ref` sees them. It does nothing if `from` is NULL.
ulna_status ulna_cpu_widen(const cpu_model *model, const ulna_tensor *from, float *to,
                           ulna_error *error);

#endif
