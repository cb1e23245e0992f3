// Matrix products of float64 and of plain integers, and those of few rows of float32. A tile is
// TILE_ROWS by TILE_VECTORS sums, which leaves registers for one row of the panel and one factor.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/typed.h"
#include "backends/cpu/kernels/table.h"

#define TILE_ROWS (VEC_TUNED ? 6 : 2)
#define TILE_VECTORS (VEC_REGISTERS / 8)

VEC_INLINE vu8 splat_element(ulna_type type, const void *data, size_t index) {
    switch (type) {
    case ULNA_FLOAT32:
        return (vu8)vf32_splat(((const float *)data)[index]);
    case ULNA_FLOAT64:
        return (vu8)vdouble_splat(((const double *)data)[index]);
    case ULNA_INT32:
        return vec_splat_integer(type, ((const int32_t *)data)[index]);
    default:
        return vec_splat_integer(type, ((const int64_t *)data)[index]);
    }
}

VEC_INLINE vu8 add_product(ulna_type type, vu8 sum, vu8 a, vu8 b) {
    if (type == ULNA_FLOAT64) {
        return (vu8)vdouble_add_product((vdouble)sum, (vdouble)a, (vdouble)b);
    }
    return type == ULNA_FLOAT32 ? (vu8)vf32_fma((vf32)a, (vf32)b, (vf32)sum)
                                : vec_add(type, sum, vec_multiply(type, a, b));
}

// A tile that reaches past the last row repeats that one.
VEC_INLINE void multiply_tile(ulna_type type, const cpu_plain_product *job, size_t first,
                              vu8 results[][TILE_VECTORS]) {
    const size_t size = vec_size_of(type);
    const char *lefts[TILE_ROWS];
    vu8 sums[TILE_ROWS][TILE_VECTORS];
    VEC_EACH(r, TILE_ROWS) {
        const size_t row = ulna_min_size(first + r, job->y.rows - 1);
        lefts[r] = (const char *)job->a + (row * job->a_row_stride * size);
        VEC_EACH(v, TILE_VECTORS) {
            sums[r][v] = (vu8){0};
        }
    }
    const char *panel = job->panel;
    VEC_ROLLED
    for (size_t k = 0; k < job->depth; k++, panel += job->panel_stride * size) {
        VEC_EACH(r, TILE_ROWS) {
            const vu8 a = splat_element(type, lefts[r], k * job->a_depth_stride);
            VEC_EACH(v, TILE_VECTORS) {
                sums[r][v] = add_product(type, sums[r][v], a, vu8_load(panel + (v * VEC_BYTES)));
            }
        }
    }
    VEC_EACH(r, TILE_ROWS) {
        VEC_EACH(v, TILE_VECTORS) {
            results[r][v] = sums[r][v];
        }
    }
}

// One or two rows have too few sums to hide their latency, so they keep several for each column.
VEC_INLINE void multiply_rows(ulna_type type, const cpu_plain_product *job, size_t row, size_t rows,
                              vu8 results[][TILE_VECTORS]) {
    enum { SUMS = 4 }; // chain c of row r is number c * rows + r
    const size_t size = vec_size_of(type);
    const char *left = (const char *)job->a + (row * job->a_row_stride * size);
    vu8 sums[SUMS][TILE_VECTORS] = {{{0}}};
    const char *panel = job->panel;
    for (size_t first = 0; first < job->depth; first += SUMS / rows) {
        VEC_EACH(i, SUMS) {
            const size_t k = first + (i / rows);
            if (k < job->depth) {
                const vu8 a = splat_element(
                    type, left, (i % rows * job->a_row_stride) + (k * job->a_depth_stride));
                VEC_EACH(v, TILE_VECTORS) {
                    sums[i][v] =
                        add_product(type, sums[i][v], a, vu8_load(panel + (v * VEC_BYTES)));
                }
                panel += i % rows == rows - 1 ? job->panel_stride * size : 0;
            }
        }
    }
    VEC_EACH(i, SUMS) {
        VEC_EACH(v, TILE_VECTORS) {
            results[i % rows][v] =
                i < rows ? sums[i][v] : vec_add(type, results[i % rows][v], sums[i][v]);
        }
    }
}

VEC_INLINE void multiply(ulna_type type, const cpu_plain_product *given) {
    const cpu_plain_product job = *given;
    const size_t bytes = job.y.columns * vec_size_of(type);
    for (size_t first = 0, rows = 0; first < job.y.rows; first += rows) {
        vu8 results[TILE_ROWS][TILE_VECTORS];
        rows = ulna_min_size(type == ULNA_FLOAT32 ? 2 : TILE_ROWS, job.y.rows - first);
        if (rows == 1) {
            multiply_rows(type, &job, first, 1, results);
        } else if (type == ULNA_FLOAT32) {
            multiply_rows(type, &job, first, 2, results);
        } else {
            multiply_tile(type, &job, first, results);
        }
        VEC_ROLLED
        for (size_t r = 0; r < rows; r++) {
            char *y = (char *)job.y.data + ((first + r) * job.y.stride * vec_size_of(type));
            VEC_ROLLED
            for (size_t at = 0; at < bytes; at += VEC_BYTES) {
                const vu8 bias = job.bias
                                     ? vec_load_some(type, (const char *)job.bias + at, bytes - at)
                                     : (vu8){0};
                vec_store_some(type, y + at, vec_add(type, results[r][at / VEC_BYTES], bias),
                               bytes - at);
            }
        }
    }
}

// Adds rows of the matrix, from row `first` on and each times its factor, to `rows` rows of y.
VEC_INLINE void add_rows(const cpu_plain_product *job, size_t rows, size_t first) {
    const float *matrix = (const float *)job->panel + (first * job->panel_stride);
    const float *left = (const float *)job->a + (first * job->a_depth_stride);
    vf32 factors[2][CPU_STREAMED_ROWS];
    for (size_t r = 0; r < rows; r++) {
        for (size_t k = 0; k < CPU_STREAMED_ROWS; k++) {
            factors[r][k] = vf32_splat(left[(r * job->a_row_stride) + (k * job->a_depth_stride)]);
        }
    }
    VEC_ROLLED
    for (size_t at = 0; at < job->y.columns; at += VEC_BYTES / sizeof(float)) {
        VEC_EACH(r, rows) {
            float *y = (float *)job->y.data + (r * job->y.stride) + at;
            vf32 sum = vf32_load(y);
            VEC_EACH(k, CPU_STREAMED_ROWS) {
                sum =
                    vf32_fma(factors[r][k], vf32_load(matrix + (k * job->panel_stride) + at), sum);
            }
            vf32_store(y, sum);
        }
    }
}

static void stream_float32(const cpu_plain_product *given) {
    const cpu_plain_product job = *given;
    for (size_t first = 0; first < job.depth; first += CPU_STREAMED_ROWS) {
        if (job.y.rows == 1) {
            add_rows(&job, 1, first);
        } else {
            add_rows(&job, 2, first);
        }
    }
}

static void multiply_float32(const cpu_plain_product *product) {
    multiply(ULNA_FLOAT32, product);
}

static void multiply_float64(const cpu_plain_product *product) {
    multiply(ULNA_FLOAT64, product);
}

static void multiply_int32(const cpu_plain_product *product) {
    multiply(ULNA_INT32, product);
}

static void multiply_int64(const cpu_plain_product *product) {
    multiply(ULNA_INT64, product);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->plain_panel_bytes = TILE_VECTORS * VEC_BYTES;
    kernels->stream_f32 = stream_float32;
    kernels->of_type[ULNA_FLOAT32].multiply = multiply_float32;
    kernels->of_type[ULNA_FLOAT64].multiply = multiply_float64;
    kernels->of_type[ULNA_INT32].multiply = multiply_int32;
    kernels->of_type[ULNA_INT64].multiply = multiply_int64;
}
