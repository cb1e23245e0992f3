// Strided copies. Elements of four bytes move as floats do, which keeps every bit.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/transpose.h"
#include "backends/cpu/kernels/table.h"

#include <string.h>

#define LONG_ROW 1024 // bytes from which memcpy is worth its call

// For long rows glibc takes `rep movsb`. At some distances between the source and the target, that
// is several times slower than a loop on a Zen 3.
#if defined(VEC_AVX2)
#define TRUSTS_MEMCPY false
#else
#define TRUSTS_MEMCPY true
#endif

// Rows of at least `piece` bytes, which is a constant. A row's last piece overlaps the one before.
VEC_INLINE void copy_in_pieces(cpu_copy c, size_t bytes, size_t piece) {
    for (ptrdiff_t row = 0; row < (ptrdiff_t)c.rows; row++) {
        char *to = c.to + (row * c.to_strides.row * (ptrdiff_t)c.size);
        const char *from = c.from + (row * c.from_strides.row * (ptrdiff_t)c.size);
        for (size_t done = 0; done + piece < bytes; done = vec_advance(done, piece)) {
            memcpy(to + done, from + done, piece);
        }
        memcpy(to + bytes - piece, from + bytes - piece, piece);
    }
}

static void copy_long_rows(cpu_copy c, size_t bytes) {
    enum { VECTORS = 4, PIECE = VECTORS * VEC_BYTES };
    for (ptrdiff_t row = 0; row < (ptrdiff_t)c.rows; row++) {
        char *to = c.to + (row * c.to_strides.row * (ptrdiff_t)c.size);
        const char *from = c.from + (row * c.from_strides.row * (ptrdiff_t)c.size);
        if (TRUSTS_MEMCPY) {
            memcpy(to, from, bytes);
            continue;
        }
        vu8_store(to, vu8_load(from)); // the stores that follow are aligned
        for (size_t done = -(uintptr_t)to % VEC_BYTES; done < bytes; done += PIECE) {
            const size_t at = ulna_min_size(done, bytes - PIECE);
            vu8 piece[VECTORS];
            VEC_EACH(i, VECTORS) {
                piece[i] = vu8_load(from + at + (i * VEC_BYTES));
            }
            VEC_EACH(i, VECTORS) {
                vu8_store(to + at + (i * VEC_BYTES), piece[i]);
            }
        }
    }
}

static void copy_rows(const cpu_copy *job) {
    cpu_copy c = *job;
    if (c.to_strides.row == (ptrdiff_t)c.columns && c.from_strides.row == (ptrdiff_t)c.columns) {
        c.columns *= c.rows;
        c.rows = 1;
    }
    const size_t bytes = c.columns * c.size;
    if (bytes >= LONG_ROW) {
        copy_long_rows(c, bytes);
    } else if (bytes >= sizeof(vf32)) {
        copy_in_pieces(c, bytes, sizeof(vf32));
    } else if (bytes >= 16) {
        copy_in_pieces(c, bytes, 16);
    } else if (bytes >= 8) {
        copy_in_pieces(c, bytes, 8);
    } else if (bytes >= 4) {
        copy_in_pieces(c, bytes, 4);
    } else if (bytes) {
        copy_in_pieces(c, bytes, 1);
    }
}

static void zip(const cpu_zip *job) {
    const cpu_zip z = *job;
    for (size_t row = 0; row < z.rows; row++) {
        size_t i = 0;
        for (; i + VEC_LANES <= z.pairs; i += VEC_LANES) {
            const size_t at = (row * z.stride) + i;
            float *to = z.to + (2 * ((row * z.pairs) + i));
            vf32 low;
            vf32 high;
            vf32_zip(vf32_load(z.even + at), vf32_load(z.odd + at), &low, &high);
            vf32_store(to, low);
            vf32_store(to + VEC_LANES, high);
        }
        if (i < z.pairs) {
            const size_t at = (row * z.stride) + i;
            const size_t left = z.pairs - i;
            float *to = z.to + (2 * ((row * z.pairs) + i));
            vf32 low;
            vf32 high;
            vf32_zip(vf32_load_first(z.even + at, left), vf32_load_first(z.odd + at, left), &low,
                     &high);
            vf32_store_first(to, low, 2 * left);
            if (2 * left > VEC_LANES) {
                vf32_store_first(to + VEC_LANES, high, (2 * left) - VEC_LANES);
            }
        }
    }
}

static void fill_rows(const cpu_copy *job) {
    const cpu_copy c = *job;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)c.rows; row++) {
        int32_t bits = 0;
        memcpy(&bits, c.from + (row * c.from_strides.row * 4), sizeof bits);
        float *to = (float *)c.to + (row * c.to_strides.row);
        for (size_t i = 0; i < c.columns; i += VEC_LANES) {
            vf32_store_first(to + i, (vf32)vi32_splat(bits), c.columns - i);
        }
    }
}

VEC_INLINE void copy_elements(const cpu_copy *c, ptrdiff_t size) {
    const bool by_rows = c->columns >= 8 || c->columns >= c->rows; // no short innermost loop
    const ptrdiff_t outer = (ptrdiff_t)(by_rows ? c->rows : c->columns);
    const ptrdiff_t inner = (ptrdiff_t)(by_rows ? c->columns : c->rows);
    const cpu_strides to =
        by_rows ? c->to_strides : (cpu_strides){c->to_strides.column, c->to_strides.row};
    const cpu_strides from =
        by_rows ? c->from_strides : (cpu_strides){c->from_strides.column, c->from_strides.row};
    for (ptrdiff_t i = 0; i < outer; i++) {
        char *restrict target = c->to + (i * to.row * size);
        const char *restrict source = c->from + (i * from.row * size);
        if (to.column == 1 && from.column == 0) {
            for (ptrdiff_t k = 0; k < inner; k++) {
                memcpy(target + (k * size), source, (size_t)size);
            }
            continue;
        }
#pragma GCC unroll 4
        for (ptrdiff_t k = 0; k < inner; k++) {
            memcpy(target + (k * to.column * size), source + (k * from.column * size),
                   (size_t)size);
        }
    }
}

static void copy(const cpu_copy *c) {
    const bool is_dense = c->to_strides.column == 1;
    const bool transposes = is_dense && c->from_strides.row == 1;
    const bool zips = transposes && c->to_strides.row == (ptrdiff_t)c->columns;
    const size_t side = ulna_min_size(c->rows, c->columns);
    if (is_dense && c->from_strides.column == 1) {
        copy_rows(c);
    } else if (zips && c->size == 4 && c->columns == 2) {
        const float *from = (const float *)c->from;
        zip(&(cpu_zip){from, from + c->from_strides.column, (float *)c->to, 1, c->rows});
    } else if (zips && few_rows_of(c->size, c->to_strides.row).zip) {
        few_rows_of(c->size, c->to_strides.row).zip(c);
    } else if (is_dense && c->size == 4 && c->from_strides.column == 0) {
        fill_rows(c);
    } else if (is_dense && c->columns >= 8 && few_rows_of(c->size, c->from_strides.column).thin) {
        const bool is_short = VEC_LANES > 4 && c->size == 4 && c->columns < 8 * VEC_LANES;
        (is_short ? thin_short_rows : few_rows_of(c->size, c->from_strides.column).thin)(c);
    } else if (transposes && c->size == 4 && side >= 4) {
        transpose_words(c);
    } else if (transposes && c->size <= 2 && side * c->size >= NARROW_SQUARE) {
        transpose_narrow(c);
    } else if (c->size == 1) {
        copy_elements(c, 1);
    } else if (c->size == 2) {
        copy_elements(c, 2);
    } else if (c->size == 4) {
        copy_elements(c, 4);
    } else {
        copy_elements(c, 8);
    }
}

// In the order of the target, so that what a piece writes past its segment is then written over.
// `piece` is a constant, and so is `length` unless it is longer.
VEC_INLINE void join_in_pieces(cpu_rows from, size_t size, cpu_block to, size_t piece,
                               size_t length) {
    for (size_t row = 0; row < to.rows; row++) {
        const size_t start = from.starts ? from.starts[row] : row * from.stride;
        char *target = (char *)to.data + (row * to.stride);
        for (size_t segment = 0; segment < from.segment_count; segment++) {
            const char *source =
                (const char *)from.data + ((start + from.segments[segment]) * size);
            for (size_t done = 0; done < length; done += piece) {
                memcpy(target + (segment * from.depth * size) + done, source + done, piece);
            }
        }
    }
}

static void join_segments(const cpu_rows *from, size_t size, const cpu_block *to) {
    const size_t length = from->depth * size;
    if (length <= 16 && size == 1 && from->starts && from->segment_count == 3) {
        // The first layer of most networks for pictures: with these as constants, it has no loops.
        const size_t segments[] = {from->segments[0], from->segments[1], from->segments[2]};
        join_in_pieces((cpu_rows){from->data, from->starts, 0, segments, 3, length}, 1, *to, 16,
                       16);
    } else if (length <= 16) {
        join_in_pieces(*from, size, *to, 16, 16);
    } else if (length <= 32) {
        join_in_pieces(*from, size, *to, 32, 32);
    } else {
        join_in_pieces(*from, size, *to, sizeof(vf32), length);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->join_segments = join_segments;
    kernels->copy = copy;
    kernels->zip = zip;
}
