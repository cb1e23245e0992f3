// Packed weights: the choice of a microkernel, and the panels that it packs. A matrix's columns are
// cut into panels of about equal width, which lie in the order in which they are read.
#ifndef ULNA_CPU_GEMM_PACKING_H
#define ULNA_CPU_GEMM_PACKING_H

#include "backends/cpu/implementation.h"

// A dense matrix with no scales: [depth][column] if it is depth-major, else [column][depth].
static inline cpu_weights cpu_plain_weights(ulna_type type, const void *data, size_t depth,
                                            size_t columns, bool is_depth_major) {
    static const ulna_quantization none = {0};
    return (cpu_weights){.data = data,
                         .type = type,
                         .depth = depth,
                         .columns = columns,
                         .depth_stride = is_depth_major ? columns : 1,
                         .column_stride = is_depth_major ? 1 : depth,
                         .quantization = &none,
                         .block_depth = depth,
                         .scale_type = ULNA_FLOAT32};
}

// The columns of each group follow those of the one before, in the weights and in their scales. The
// depth of each may be cut into slices, which are packed as matrices of their own.
typedef struct cpu_packing {
    cpu_gemm_problem problem;
    size_t groups, slices;
} cpu_packing;

// Slice s of group g is matrix g * slices + s.
typedef struct cpu_panels {
    const cpu_microkernel *microkernel;
    size_t depth, columns; // of a group
    cpu_scale_format scale_format;
    size_t groups, slices, slice_depth;
    size_t count, width;            // of one matrix's panels; the last may be narrower
    size_t panel_size, matrix_size; // in bytes, if they do not vary
    size_t size;                    // of all of them
    double cycles;                  // for one row of one group
    const uint8_t *data;
    const uint64_t *starts; // of each panel and of their end, if sizes vary; else NULL
} cpu_panels;

// Of all the matrices.
static inline size_t cpu_panel_total(const cpu_panels *panels) {
    return panels->groups * panels->slices * panels->count;
}

// In bytes, if sizes do not vary.
static inline size_t cpu_panel_start(const cpu_panels *panels, size_t matrix, size_t panel) {
    return (matrix * panels->matrix_size) + (panel * panels->panel_size);
}

static inline const uint8_t *cpu_panel_at(const cpu_panels *panels, size_t matrix, size_t panel) {
    return panels->data + (panels->starts ? (size_t)panels->starts[(matrix * panels->count) + panel]
                                          : cpu_panel_start(panels, matrix, panel));
}

static inline size_t cpu_panel_columns(const cpu_panels *panels, size_t panel) {
    return ulna_min_size(panels->width, panels->columns - (panel * panels->width));
}

static inline size_t cpu_slice_depth(const cpu_panels *panels, size_t slice) {
    return ulna_min_size(panels->slice_depth, panels->depth - (slice * panels->slice_depth));
}

// A multiple of 64 bytes, for that many rows; to pack, for the microkernel's NR.
size_t ulna_cpu_microkernel_scratch(const cpu_panels *panels, size_t rows);

// The quickest that can run the problem, or NULL. Only with `may_vary` can its format be one whose
// size depends on the weights' values.
const cpu_microkernel *ulna_cpu_choose_microkernel(const cpu_model *model,
                                                   const cpu_gemm_problem *problem, bool may_vary);

// ---- Panels of a size that follows from their shape, for any memory

// There must be a microkernel for the problem. `data` is left for the caller to set.
cpu_panels ulna_cpu_plain_panels(const cpu_model *model, const cpu_packing *packing);

// The same for one matrix.
static inline cpu_panels cpu_matrix_panels(const cpu_model *model, ulna_type input,
                                           const cpu_weights *weights) {
    return ulna_cpu_plain_panels(
        model,
        &(cpu_packing){.problem = {.input = input, .weights = *weights}, .groups = 1, .slices = 1});
}

// `weights` are the first group's, and `to` is where the panel goes.
cpu_packed_panel ulna_cpu_pack_panel(const cpu_panels *panels, const cpu_weights *weights,
                                     size_t matrix, size_t panel, void *to, void *scratch);

ulna_status ulna_cpu_pack_panels(cpu_preparation *job, const cpu_panels *panels,
                                 const cpu_weights *weights, void *to);

// ---- Panels in whichever format is quickest, at the end of a layer's packed bytes

// Reserves those bytes, with `before` of them in front for the caller, and gives the microkernel.
ulna_status ulna_cpu_prepare_panels(cpu_preparation *job, const cpu_packing *packing, size_t before,
                                    const cpu_microkernel **microkernel);

// The same in two halves, for a layer that reserves its own bytes, as it has several matrices.
typedef struct cpu_chosen_panels {
    cpu_panels panels;
    ulna_bytes drafted; // a temporary, if choosing has packed them already
    size_t size;        // to write; a multiple of 64 bytes
} cpu_chosen_panels;

ulna_status ulna_cpu_choose_panels(cpu_preparation *job, const cpu_packing *packing,
                                   cpu_chosen_panels *chosen);
ulna_status ulna_cpu_write_panels(cpu_preparation *job, const cpu_packing *packing,
                                  const cpu_chosen_panels *chosen, void *to);

bool ulna_cpu_panels_fit(const cpu_model *model, const cpu_packing *packing, ulna_bytes packed,
                         size_t before);

// `start` is past the caller's bytes.
cpu_panels ulna_cpu_open_panels(const cpu_model *model, const cpu_packing *packing,
                                const void *start);

#endif
