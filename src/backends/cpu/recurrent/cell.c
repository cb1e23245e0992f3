// The arithmetic of which cells are made, on blocks with a row for each sequence.
#include "backends/cpu/recurrent/cell.h"

void ulna_cpu_cell_multiply(const cpu_timestep *timestep, size_t matrix, const cpu_block *rows,
                            const cpu_block *sums, bool adds) {
    ulna_cpu_multiply_rows(timestep->tasks,
                           &(cpu_row_product){.matrix = &timestep->weights->matrices[matrix],
                                              .rows = *rows,
                                              .sums = sums->data,
                                              .stride = sums->stride,
                                              .adds = adds,
                                              .is_backwards = timestep->is_odd,
                                              .may_fork = timestep->may_fork});
}

void ulna_cpu_cell_combine(const cpu_timestep *timestep, const cpu_block *y, const cpu_block *a,
                           ulna_binary_function function, const cpu_block *b) {
    timestep->tasks->model->kernels.binary(
        function, &(cpu_pairs){{a->data, 1, a->stride}, {b->data, 1, b->stride}, *y});
}

void ulna_cpu_cell_apply(const cpu_timestep *timestep, const cpu_block *y,
                         const ulna_unary_desc *function, const cpu_block *x) {
    for (size_t i = 0; i < y->rows; i++) {
        timestep->tasks->model->kernels.unary(function, cpu_float_row(x, i), cpu_float_row(y, i),
                                              y->columns);
    }
}

void ulna_cpu_cell_clip(const cpu_timestep *timestep, const cpu_block *block, float bound) {
    if (bound > 0) {
        ulna_cpu_cell_apply(timestep, block, &(ulna_unary_desc){ULNA_CLAMP, -bound, bound}, block);
    }
}

void ulna_cpu_cell_activate(const cpu_timestep *timestep, const cpu_block *sums, float clip,
                            const ulna_unary_desc *activation) {
    ulna_cpu_cell_clip(timestep, sums, clip);
    ulna_cpu_cell_apply(timestep, sums, activation, sums);
}

void ulna_cpu_cell_complement(const cpu_timestep *timestep, const cpu_block *y,
                              const cpu_block *gate) {
    ulna_cpu_cell_apply(timestep, y, &(ulna_unary_desc){ULNA_LINEAR, -1, 1}, gate);
}
