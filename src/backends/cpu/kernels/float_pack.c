// Copies a float32 matrix, transposed or not, into the layout of a panel.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/vector.h"
#include "base/sizes.h"

static void copy_rows(const cpu_matrix *from, float *to, size_t stride) {
    for (size_t k = 0; k < from->depth; k++) {
        const float *row = from->data + (k * from->depth_stride);
        for (size_t column = 0; column < from->columns; column += VEC_LANES) {
            const vf32 values = vf32_load_first(row + column, from->columns - column);
            vf32_store_first(to + (k * stride) + column, values, stride - column);
        }
    }
}

static void transpose_squares(const cpu_matrix *from, float *to, size_t stride) {
    for (size_t column = 0; column < from->columns; column += VEC_LANES) {
        const size_t columns = from->columns - column;
        for (size_t k = 0; k < from->depth; k += VEC_LANES) {
            const size_t depth = from->depth - k;
            vf32 square[VEC_LANES];
            VEC_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++) {
                const size_t at = ((column + i) * from->column_stride) + k;
                square[i] = i < columns ? vf32_load_first(from->data + at, depth) : (vf32){0};
            }
            vf32_transpose(square);
            VEC_UNROLL
            for (size_t i = 0; i < VEC_LANES; i++) {
                if (i < depth) {
                    vf32_store_first(to + ((k + i) * stride) + column, square[i], stride - column);
                }
            }
        }
    }
}

static void pack(const cpu_matrix *from, float *to, size_t stride) {
    (from->column_stride == 1 ? copy_rows : transpose_squares)(from, to, stride);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.pack = pack;
}
