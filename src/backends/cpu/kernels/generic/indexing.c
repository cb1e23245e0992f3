// The arithmetic of gathers, scatters and NMS, mostly as loops for the compiler to vectorise.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/gather.h"
#include "backends/cpu/kernels/table.h"
#include "base/memory.h"

#include <math.h>

// Returns a negative number if an index is outside.
VEC_INLINE int64_t locate_row(const cpu_indexes *job, bool is_wide, ptrdiff_t step, size_t row,
                              size_t *restrict offsets) {
    const ptrdiff_t first = (ptrdiff_t)row * job->strides.row;
    const uint64_t length = job->length;
    size_t start = row * (size_t)job->advance.row;
    uint64_t signs = 0;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)job->columns; i++) {
        const int64_t value = is_wide ? ((const int64_t *)job->data)[first + (i * step)]
                                      : ((const int32_t *)job->data)[first + (i * step)];
        const uint64_t index = (uint64_t)value + (value < 0 ? length : 0);
        signs |= index | (length - 1 - index);
        offsets[i] = start + ((size_t)index * job->stride);
        start += (size_t)job->advance.column;
    }
    return (int64_t)signs;
}

static bool locate(const cpu_indexes *given, size_t *offsets) {
    const cpu_indexes job = *given;
    const bool is_wide = job.type == ULNA_INT64;
    int64_t signs = 0;
    for (size_t row = 0; row < job.rows; row++, offsets += job.columns) {
        if (job.strides.column != 1 || job.columns < VEC_LANES) {
            signs |= locate_row(&job, is_wide, job.strides.column, row, offsets);
        } else if (is_wide) {
            signs |= locate_row(&job, true, 1, row, offsets);
        } else {
            signs |= locate_row(&job, false, 1, row, offsets);
        }
    }
    // The next batch most likely follows these, and can arrive while their slices are moved.
    const size_t bytes = job.strides.column == 1 ? job.rows * job.columns * (is_wide ? 8 : 4) : 0;
    for (size_t i = 0; i < bytes; i += ULNA_CACHE_LINE) {
        vec_prefetch((uintptr_t)job.data + bytes + i);
    }
    return signs >= 0;
}

// Sets each element `a` of the table to an expression of it and its update `b`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_UPDATE(type, expression)                                                              \
    for (size_t i = 0; i < job.count; i++) {                                                       \
        type *restrict to = (type *)(job.table + job.offsets[i]);                                  \
        const type *restrict from = (const type *)(job.listed + (i * job.pitch));                  \
        if (job.bytes == sizeof(type)) {                                                           \
            const type a = *to, b = *from;                                                         \
            *to = (type)(expression);                                                              \
            continue;                                                                              \
        }                                                                                          \
        for (size_t j = 0; j < job.bytes / sizeof(type); j++) {                                    \
            const type a = to[j], b = from[j];                                                     \
            to[j] = (type)(expression);                                                            \
        }                                                                                          \
    }                                                                                              \
    break

// Sums and products are done in the type `ring`, in which those of integers wrap around.
#define COMBINER(name, type, ring)                                                                 \
    static void name(ulna_scatter_function function, const cpu_slices *slices) {                   \
        const cpu_slices job = *slices;                                                            \
        switch (function) {                                                                        \
        case ULNA_SCATTER_ADD:                                                                     \
            EACH_UPDATE(ring, a + b);                                                              \
        case ULNA_SCATTER_SUB:                                                                     \
            EACH_UPDATE(ring, a - b);                                                              \
        case ULNA_SCATTER_MUL:                                                                     \
            EACH_UPDATE(ring, (a * b));                                                            \
        case ULNA_SCATTER_MIN:                                                                     \
            EACH_UPDATE(type, a != a ? a : (a < b ? a : b));                                       \
        default:                                                                                   \
            EACH_UPDATE(type, a != a ? a : (a > b ? a : b));                                       \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(misc-redundant-expression)
COMBINER(combine_float32, float, float)
COMBINER(combine_int32, int32_t, uint32_t)
COMBINER(combine_int64, int64_t, uint64_t)
#if !VEC_TUNED // other types are too rare to be compiled for each instruction set
COMBINER(combine_float64, double, double)
COMBINER(combine_int8, int8_t, uint8_t)
COMBINER(combine_uint8, uint8_t, uint8_t)
#endif
// NOLINTEND(misc-redundant-expression)

// Stored numbers are made unsigned by flipping their sign bit.
static void dequantize(const cpu_scaled_run *run, float *y) {
    const bool is_narrow = ulna_type_bits(run->type) == 4;
    const int32_t sign = is_narrow ? 0x08 : 0x80;
    const int32_t flip = run->type == ULNA_INT4 || run->type == ULNA_INT8 ? sign : 0;
    const int32_t zero_point = run->zero_point + flip;
    for (size_t at = run->first, end = at + run->count; at < end;) {
        if (!is_narrow && end - at >= VEC_LANES) {
            const vi32 stored = vi32_load_u8(run->data + at);
            vf32_store(y, vi32_to_float((stored ^ flip) - zero_point) * run->scale);
            at += VEC_LANES;
            y += VEC_LANES;
        } else if (is_narrow && at % 2 == 0 && end - at >= 2 * VEC_LANES) {
            const vi32 pairs = vi32_load_u8(run->data + (at / 2));
            vf32 halves[2];
            vf32_zip(vi32_to_float(((pairs & 15) ^ flip) - zero_point) * run->scale,
                     vi32_to_float(((pairs >> 4) ^ flip) - zero_point) * run->scale, &halves[0],
                     &halves[1]);
            vf32_store(y, halves[0]);
            vf32_store(y + VEC_LANES, halves[1]);
            at += 2 * VEC_LANES;
            y += 2 * VEC_LANES;
        } else {
            const int32_t stored =
                is_narrow ? (run->data[at / 2] >> (at % 2 * 4)) & 15 : run->data[at];
            *y++ = (float)((stored ^ flip) - zero_point) * run->scale;
            at++;
        }
    }
}

VEC_INLINE vf32 shared_lengths(float start, float end, vf32 starts, vf32 ends) {
    return vf32_if_less(vf32_splat(end), ends, vf32_splat(end), ends) -
           vf32_if_less(starts, vf32_splat(start), vf32_splat(start), starts);
}

// The arithmetic of semantics/nms.c, in its order, since a choice can hang on the last bit. It
// compares the box with `lanes` of those, from `i` on.
VEC_INLINE bool overlaps_too_much(const cpu_boxes *boxes, size_t i, size_t lanes,
                                  const ulna_rectangle *box, const ulna_nms_rule *rule) {
    const vf32 tops = vf32_load_first(boxes->tops + i, lanes);
    const vf32 lefts = vf32_load_first(boxes->lefts + i, lanes);
    const vf32 bottoms = vf32_load_first(boxes->bottoms + i, lanes);
    const vf32 rights = vf32_load_first(boxes->rights + i, lanes);
    const vf32 height = shared_lengths(box->top, box->bottom, tops, bottoms);
    const vf32 width = shared_lengths(box->left, box->right, lefts, rights);
    const vi32 meets = (height > 0) & (width > 0);
    if (rule->iou_threshold > 0 && !vi32_any(meets)) { // as when classes have been moved apart
        return false;
    }
    const float area = (box->bottom - box->top) * (box->right - box->left);
    const vf32 shared = height * width;
    const vf32 ratio = shared / (area + ((bottoms - tops) * (rights - lefts)) - shared);
    const vf32 iou = (vf32)((vi32)ratio & meets);
    const vi32 drops =
        rule->drop_at_threshold ? iou >= rule->iou_threshold : iou > rule->iou_threshold;
    return vi32_any(drops & (vi32_lane_numbers() < (int32_t)lanes));
}

static bool suppresses(const cpu_boxes *boxes, const ulna_rectangle *box,
                       const ulna_nms_rule *rule) {
    size_t i = 0;
    for (; i + VEC_LANES <= boxes->count; i += VEC_LANES) {
        if (overlaps_too_much(boxes, i, VEC_LANES, box, rule)) {
            return true;
        }
    }
    return i < boxes->count && overlaps_too_much(boxes, i, boxes->count - i, box, rule);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    cpu_indexing_kernels *own = &kernels->indexing;
    own->locate = locate;
    own->combine[ULNA_FLOAT32] = combine_float32;
    own->combine[ULNA_INT32] = combine_int32;
    own->combine[ULNA_INT64] = combine_int64;
#if !VEC_TUNED
    own->combine[ULNA_FLOAT64] = combine_float64;
    own->combine[ULNA_INT8] = combine_int8;
    own->combine[ULNA_UINT8] = combine_uint8;
#endif
    own->dequantize = dequantize;
    own->suppresses = suppresses;
}
