// The GEMM driver, for every type. It cuts the work into blocks that suit the caches and the
// threads, gets each block's rows from im2col, takes them through the panels with the microkernel,
// and finishes the output with the epilogue.
#ifndef ULNA_CPU_GEMM_DRIVER_H
#define ULNA_CPU_GEMM_DRIVER_H

#include "backends/cpu/fusion/output.h"
#include "backends/cpu/gemm/im2col.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/partition.h"

// ---- One block

// Some rows times some panels of one matrix.
typedef struct cpu_gemm_block {
    cpu_rows a;
    size_t rows;
    cpu_rounding encoding; // of 8-bit rows
    const cpu_panels *panels;
    size_t matrix, first_panel, end_panel;
    const cpu_output *output;
    size_t first_row, first_column; // of the rows and of the matrix, in the output
    void *scratch;                  // the microkernel's
    bool is_staged;                 // that still has these rows, from other panels like these
    ulna_bytes *prefetch;    // to fetch when there are no weights to; it shrinks as that is done
    bool weights_are_cached; // so there is no point in prefetching them
    bool ends_share;         // the later panels are another thread's
} cpu_gemm_block;

void ulna_cpu_multiply(const cpu_model *model, const cpu_gemm_block *block);

// A rough time for that many rows, through every group.
uint64_t ulna_cpu_gemm_cycles(const cpu_panels *panels, size_t rows);

// What to prefetch during one of some blocks that go through these tensors in order: the next
// block's share of the larger, unless both stay in the cache. Then it has no bytes.
ulna_bytes ulna_cpu_next_share(const cpu_model *model, ulna_bytes input, ulna_bytes output,
                               size_t block, size_t blocks);

// The input, if it is read from its start to its end.
static inline ulna_bytes cpu_streamed_bytes(const cpu_input *input) {
    const bool streams =
        !input->prologue || (!input->prologue->is_planar && input->prologue->part_count == 1);
    return (ulna_bytes){input->data, streams ? input->size : 0};
}

// ---- A whole layer

// The leading axes of a batched product's operands, which broadcast against each other.
typedef struct cpu_gemm_batch {
    ulna_shape a, b;
    size_t products, rows;
} cpu_gemm_batch;

typedef struct cpu_gemm {
    // The caller's. With a batch, the geometry has the rows of all the left matrices, and the
    // panels have a group for each right one.
    cpu_panels panels;
    cpu_geometry geometry;
    const cpu_prologue *prologue; // or NULL
    const cpu_gemm_batch *batch;  // or NULL

    cpu_im2col im2col;
    cpu_blocks blocks;
    size_t most_rows;                                     // that the microkernel gets at a time
    size_t joined_start, microkernel_start, scratch_size; // of a thread's scratch
    cpu_phase phase;
} cpu_gemm;

// Fills in the rest, and gives the plan that phase and its thread scratch.
ulna_status ulna_cpu_plan_gemm(cpu_plan *plan, cpu_gemm *gemm, size_t phase);

typedef struct cpu_gemm_run {
    cpu_input input;
    cpu_output output;
    const cpu_panels *panels; // NULL for the plan's own
    // NULL, or what to call on each block in place of ulna_cpu_multiply().
    void (*multiply)(const cpu_tasks *tasks, const cpu_gemm_block *block);
} cpu_gemm_run;

void ulna_cpu_run_gemm(const cpu_tasks *tasks, const cpu_gemm *gemm, const cpu_gemm_run *run);

#endif
