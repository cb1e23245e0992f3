// Float32 rows times weights that stay 4, 8 or 16 bits wide. A tile is two rows by four vectors,
// and each weight becomes a float in a register. cpu_narrow_panel has the layout.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/bytes.h"
#include "backends/cpu/kernels/halves.h"

enum { VECTORS = CPU_NARROW_VECTORS };

// One vector of a line. `scales` is its block's, and has the offsets behind it.
VEC_INLINE vf32 widen(ulna_type type, const uint8_t *line, size_t v, const vf32 *scales) {
    if (type == ULNA_FLOAT16) {
        return vf32_load_halves(line + (v * VEC_LANES * 2));
    }
    if (type == ULNA_BFLOAT16) {
        return (vf32)((vu32)vi32_load_i16(line + (v * VEC_LANES * 2)) << 16);
    }
    const vi32 byte = vi32_load_i8(line + ((type == ULNA_INT4 ? v / 2 : v) * VEC_LANES));
    const vi32 code = type == ULNA_INT8 ? byte : v % 2 ? byte >> 4 : (vi32)((vu32)byte << 28) >> 28;
    return vf32_fma(vi32_to_float(code), scales[v], scales[VECTORS + v]);
}

// With no rows, it stores the weights in place of sums.
VEC_INLINE void walk_panel(const cpu_narrow_panel *panel, ulna_type type, const float *x,
                           size_t rows, vf32 *to) {
    const size_t line_size = VECTORS * VEC_LANES * ulna_type_bits(type) / 8;
    const size_t depth = panel->depth;
    const uint8_t *line = panel->data;
    vf32 sums[2][VECTORS] = {{{0}}};
    for (size_t k = 0; k < depth;) {
        const vf32 *scales = (const vf32 *)line;
        line += 2 * VECTORS * VEC_BYTES;
        for (const size_t end = ulna_min_size(k + panel->block, depth); k < end;
             k++, line += line_size) {
            VEC_UNROLL
            for (size_t v = 0; v < VECTORS; v++) {
                const vf32 weight = widen(type, line, v, scales);
                VEC_UNROLL
                for (size_t r = 0; r < rows; r++) {
                    sums[r][v] = vf32_fma(vf32_splat(x[(r * depth) + k]), weight, sums[r][v]);
                }
                if (!rows) {
                    to[(((v / 2 * depth) + k) * 2) + (v % 2)] = weight;
                }
            }
        }
        line += -(uintptr_t)line % VEC_BYTES;
    }
    memcpy(to, sums, rows * sizeof sums[0]);
}

VEC_INLINE void walk_rows(const cpu_narrow_panel *panel, ulna_type type, const float *x,
                          size_t rows, vf32 *to) {
    if (rows == 0) {
        walk_panel(panel, type, x, 0, to);
    } else if (rows == 1) {
        walk_panel(panel, type, x, 1, to);
    } else {
        walk_panel(panel, type, x, 2, to);
    }
}

static void multiply(const cpu_narrow_panel *panel, const float *x, size_t rows, float *to) {
    if (panel->type == ULNA_INT4) {
        walk_rows(panel, ULNA_INT4, x, rows, (vf32 *)to);
    } else if (panel->type == ULNA_INT8) {
        walk_rows(panel, ULNA_INT8, x, rows, (vf32 *)to);
    } else if (panel->type == ULNA_FLOAT16) {
        walk_rows(panel, ULNA_FLOAT16, x, rows, (vf32 *)to);
    } else {
        walk_rows(panel, ULNA_BFLOAT16, x, rows, (vf32 *)to);
    }
}

static void widen_panel(const cpu_narrow_panel *panel, float *to) {
    multiply(panel, NULL, 0, to);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->integer.multiply_narrow = multiply;
    kernels->integer.widen_narrow = widen_panel;
}
