// The packed form of a unit: [bias][slopes][source][weights], each padded to a cache line.
#ifndef ULNA_CPU_MATRIX_PACKING_H
#define ULNA_CPU_MATRIX_PACKING_H

#include "backends/cpu/matrix/unit.h"

#define CPU_LINE_FLOATS (ULNA_CACHE_LINE / sizeof(float))

// How a kernel wants its weights. `pack` gets them as float32, in the layer's own order.
typedef struct cpu_packer {
    const char *kernel;                                              // its name in reports
    size_t (*count)(const cpu_model *model, const ulna_layer *head); // of floats
    ulna_status (*pack)(const cpu_model *model, const ulna_layer *head, const float *weights,
                        float *to, ulna_error *error);
} cpu_packer;

// Floats in all, a multiple of a cache line.
size_t ulna_cpu_packed_count(const cpu_model *model, const cpu_unit *unit,
                             const cpu_packer *packer);
ulna_status ulna_cpu_pack_unit(const cpu_model *model, const cpu_unit *unit,
                               const cpu_packer *packer, float *to, ulna_error *error);
const float *ulna_cpu_packed_weights(const cpu_unit *unit, const float *packed);

// Whether fast_math gives the unit a coarser exponential.
bool ulna_cpu_is_coarse(const cpu_model *model, const cpu_unit *unit);

// `prepare` and `fits` of a kind whose layers are one unit.
ulna_status ulna_cpu_prepare_unit(const cpu_model *model, const ulna_layer *layer,
                                  const cpu_packer *packer, ulna_prepared *prepared,
                                  ulna_error *error);
bool ulna_cpu_unit_fits(const cpu_model *model, const ulna_layer *layer, const cpu_packer *packer,
                        ulna_bytes packed);

// For this run's tensors, from their first element.
cpu_input ulna_cpu_unit_input(const cpu_unit *unit, const float *packed);
cpu_finish ulna_cpu_unit_finish(const cpu_model *model, const cpu_unit *unit, const float *packed);

#endif
