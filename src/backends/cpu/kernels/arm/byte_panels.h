// Packing and checking the panels of byte_gemm.h.
#ifndef ULNA_CPU_ARM_BYTE_PANELS_H
#define ULNA_CPU_ARM_BYTE_PANELS_H

#include "backends/cpu/kernels/arm/byte_tiles.h"
#include "backends/cpu/kernels/generic/int_packing.h"

#define MOST_EXTRA_DOTS 2 // for each of the depth: 255 is 127 + 127 + 1

_Static_assert(NR == HALF_COLUMNS, "lines hold half a panel");

typedef struct byte_panel {
    _Alignas(2 * VEC_BYTES) vi32 column_sums[MOST_VECTORS];
    uint32_t listed;
} byte_panel;

VEC_INLINE size_t halves_for(size_t columns) {
    return ulna_divide_up(columns, HALF_COLUMNS);
}

VEC_INLINE uint64_t offsets_start(size_t depth, size_t columns, uint64_t listed) {
    const size_t dot_size = dot_vectors(2 * halves_for(columns)) * VEC_BYTES;
    return sizeof(byte_panel) + ((ulna_divide_up(depth, KR) + listed) * dot_size);
}

// From one panel to the next.
VEC_INLINE uint64_t padded_size(size_t depth, size_t columns, uint64_t listed) {
    const uint64_t size = offsets_start(depth, columns, listed) + (listed * sizeof(uint32_t));
    return (size + ULNA_CACHE_LINE - 1) / ULNA_CACHE_LINE * ULNA_CACHE_LINE;
}

static size_t packed_size(const cpu_weights *panel) {
    const size_t listed = MOST_EXTRA_DOTS * ulna_divide_up(panel->depth, KR);
    return (size_t)padded_size(panel->depth, panel->columns, listed);
}

static double dots_cycles(size_t dots, size_t columns) {
    return (double)(dots * 2 * halves_for(columns)) * DOT_CYCLES;
}

// For the lines of both halves, and the list.
static size_t packing_size(size_t depth) {
    return ulna_round_up(depth, LINE_MULTIPLE) * ((2 * VEC_BYTES) + sizeof(uint32_t));
}

// Moves as much of KR lines of each half into a dot as that holds. Returns whether any is left.
static bool write_dot(vi16 *const lines[2], size_t halves, size_t dot, vi32 *to) {
    vi16 left = {0};
    for (size_t half = 0; half < halves; half++) {
        vi16 *line = lines[half] + (dot * KR);
        vi16 taken[KR];
        VEC_EACH(k, KR) {
            taken[k] = vi16_max(clamp_to_int8(line[k]), vi16_splat(LEAST_WEIGHT));
            line[k] -= taken[k];
            left |= line[k];
        }
        VEC_EACH(v, 2) {
            const vi32 fours[] = {join_bytes(taken, v), join_bytes(taken + KR - 4, v)};
            pack_vector(to + dot_vectors((2 * half) + v), fours);
        }
    }
    return vu8_exceeds((vu8)left, (vu8){0});
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    byte_panel *header = memset(to, 0, sizeof *header);
    const size_t halves = panel->columns > HALF_COLUMNS ? 2 : 1;
    vi16 *lines[2] = {0};
    for (size_t half = 0; half < halves; half++) {
        cpu_weights part = *panel;
        part.columns = ulna_min_size(HALF_COLUMNS, panel->columns - (half * HALF_COLUMNS));
        part.first += half * HALF_COLUMNS * panel->column_stride;
        part.first_scale += half * HALF_COLUMNS * panel->scale_column_stride;
        panel_header sums;
        lines[half] = load_lines(&part, scratch, &sums);
        memcpy(header->column_sums + (2 * half), sums.column_sums, sizeof sums.column_sums);
        scratch = after_lines(lines[half], panel->depth);
    }
    uint32_t *offsets = scratch;
    const size_t dots = ulna_divide_up(panel->depth, KR);
    const size_t per_dot = dot_vectors(2 * halves);
    vi32 *weights = (vi32 *)(header + 1);
    vi32 *extra = weights + (dots * per_dot);
    for (size_t dot = 0; dot < dots; dot++) {
        for (bool has_more = write_dot(lines, halves, dot, weights + (dot * per_dot)); has_more;
             extra += per_dot) {
            offsets[header->listed++] =
                (uint32_t)((dot / CHUNK_DOTS * CHUNK_SIZE) + (dot % CHUNK_DOTS * DOT_STRIDE));
            has_more = write_dot(lines, halves, dot, extra);
        }
    }
    const size_t list_size = header->listed * sizeof *offsets;
    memcpy(extra, offsets, list_size);
    return (cpu_packed_panel){(size_t)offsets_start(panel->depth, panel->columns, header->listed) +
                                  list_size,
                              dots_cycles(dots + header->listed, panel->columns)};
}

// A run finds each panel from the size of the one before, so that must be exact.
static bool check(const cpu_weights *panel, ulna_bytes packed) {
    const byte_panel *header = packed.data;
    if (packed.size < sizeof *header ||
        packed.size != padded_size(panel->depth, panel->columns, header->listed)) {
        return false;
    }
    const char *list =
        (const char *)packed.data + offsets_start(panel->depth, panel->columns, header->listed);
    bool fits = true;
    for (size_t i = 0; fits && i < header->listed; i++) {
        const uint32_t offset = ((const uint32_t *)list)[i];
        fits = offset < tile_size(panel->depth) && offset % DOT_STRIDE == 0 &&
               offset % CHUNK_SIZE < CHUNK_DOTS * DOT_STRIDE;
    }
    return fits;
}

#endif
