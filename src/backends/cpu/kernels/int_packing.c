// Packs 8-bit weights into the panels of integer/product.h. In a line, each 32-bit lane has a
// column of the panel's first vector in its low half, and one of the second in its high half.
// Instruction sets: portable avx2 avx512 avx512vnni neon neondot neoni8mm
#include "backends/cpu/kernels/pairing.h"

enum { WINDOW = CPU_ORDER_WINDOW, COLUMNS = 2 * VEC_LANES, STEP = DOT_BYTES == 8 ? 8 : 4 };

VEC_INLINE vi16 join_halves(vu32 first, vu32 second) {
    return (vi16)((first & 0xFFFF) | (second << 16));
}

// Up to VEC_BYTES lines, from weights that are stored column by column. Four weights of a column
// move together through a transpose.
static void load_square(const cpu_panel_source *source, size_t start, vi16 *lines) {
    const size_t count = ulna_min_size(VEC_BYTES, source->depth - start);
    vf32 fours[2][VEC_LANES];
    VEC_ROLLED
    for (size_t v = 0; v < 2; v++) {
        VEC_ROLLED
        for (size_t i = 0, c = v * VEC_LANES; i < VEC_LANES; i++, c++) {
            fours[v][i] =
                c < source->columns
                    ? (vf32)vu8_load_part(source->data + (c * source->column_stride) + start, count)
                    : (vf32){0};
        }
        vf32_transpose(fours[v]);
    }
    VEC_ROLLED
    for (size_t k = 0; k < count; k += 4) {
        const vu32 low = (vu32)join_halves((vu32)fours[0][k / 4], (vu32)fours[1][k / 4]);
        const vu32 high =
            (vu32)join_halves((vu32)fours[0][k / 4] >> 16, (vu32)fours[1][k / 4] >> 16);
        lines[k] = (vi16)low & 0xFF;
        lines[k + 1] = (vi16)(low >> 8) & 0xFF;
        lines[k + 2] = (vi16)high & 0xFF;
        lines[k + 3] = (vi16)(high >> 8) & 0xFF;
    }
}

// One line, from weights that are stored line by line.
static vi16 load_line(const cpu_panel_source *source, size_t k) {
    const uint8_t *from = source->data + (k * source->depth_stride);
    uint8_t padded[VEC_BYTES];
    if (source->columns < COLUMNS) {
        vu8_store(padded, vu8_load_part(from, source->columns));
        from = padded;
    }
    return join_halves((vu32)vi32_load_u8(from), (vu32)vi32_load_u8(from + VEC_LANES));
}

static void load_lines(const cpu_panel_source *source, int16_t *memory) {
    vi16 *lines = (vi16 *)memory;
    const vi16 zero_points = join_halves((vu32)vi32_load(source->zero_points),
                                         (vu32)vi32_load(source->zero_points + VEC_LANES));
    const vi16 flip = vi16_splat(source->flip);
    vi16 present = {0};
    for (size_t c = 0; c < source->columns; c++) {
        present[(c % VEC_LANES * 2) + (c / VEC_LANES)] = -1;
    }
    const size_t depth = source->depth;
    const bool is_by_column = source->depth_stride == 1;
    for (size_t k = 0; k < depth; k++) {
        if (is_by_column && k % VEC_BYTES == 0) {
            load_square(source, k, lines + k);
        }
        const vi16 stored = is_by_column ? lines[k] : load_line(source, k);
        lines[k] = ((stored ^ flip) - zero_points) & present;
    }
    memset(lines + depth, 0, (-depth % WINDOW) * sizeof *lines);
}

// Moves as much of a step's lines into `taken` as one step can multiply exactly. Returns whether
// anything is left. A pair of products stays within 16 bits if its weights add up to at most 128.
VEC_INLINE bool take_step(const cpu_panel_draft *draft, size_t step, vi16 taken[STEP]) {
    vi16 *window = (vi16 *)draft->lines + (step * STEP / WINDOW * WINDOW);
    vi16 left = {0};
    VEC_UNROLL
    for (size_t j = 0; j < STEP; j++) {
        vi16 *line = window + draft->order[(step * STEP) + j];
        taken[j] = vi16_min(vi16_max(*line, vi16_splat(INT8_MIN)), vi16_splat(INT8_MAX));
        if (DOT_PAIRED && j % 2) {
            const vi16 pair = taken[j - 1] + taken[j];
            taken[j] &= vi16_max(pair, -pair) <= 128;
        }
        *line -= taken[j];
        left |= *line;
    }
    return vu8_exceeds((vu8)left, (vu8){0});
}

// Doubled steps fill the list from its front, and single ones from its back.
static bool schedule(const cpu_panel_draft *draft, cpu_panel *panel) {
    const size_t depth = ulna_round_up(draft->depth, STEP);
    size_t front = 0;
    size_t back = draft->step_limit;
    for (size_t start = 0; start < depth; start += WINDOW) {
        const size_t count = ulna_min_size(WINDOW, depth - start);
        const window_order found =
            order_window((const vi16 *)draft->lines + start, count, draft->order + start);
        for (size_t k = 0; k < count; k += STEP) {
            const uint32_t step = (uint32_t)((start + k) / STEP);
            vi16 taken[STEP];
            do {
                if (front == back) {
                    return false;
                }
                draft->steps[k < found.doubled ? front++ : --back] = step;
            } while (k + STEP > found.safe && take_step(draft, step, taken));
        }
    }
    *panel = (cpu_panel){0, (uint32_t)(front + draft->step_limit - back), (uint32_t)front};
    for (size_t i = back, j = draft->step_limit - 1; i < j; i++, j--) {
        const uint32_t step = draft->steps[i];
        draft->steps[i] = draft->steps[j];
        draft->steps[j] = step;
    }
    memmove(draft->steps + front, draft->steps + back,
            (draft->step_limit - back) * sizeof *draft->steps);
    return true;
}

// Four lines as the bytes of one of the panel's vectors.
VEC_INLINE vi32 join_bytes(const vi16 lines[4], size_t vector) {
    const vu32 low = (vu32)(lines[0] & 0xFF) | ((vu32)(lines[1] & 0xFF) << 8);
    const vu32 high = (vu32)(lines[2] & 0xFF) | ((vu32)(lines[3] & 0xFF) << 8);
    return (vi32)(vector ? join_halves(low >> 16, high >> 16) : join_halves(low, high));
}

static void write_bytes(const cpu_panel_draft *draft, size_t steps, vi32 *to) {
    for (size_t i = 0; i < steps; i++) {
        vi16 taken[STEP];
        take_step(draft, draft->steps[i], taken);
        for (size_t v = 0; v < draft->vectors; v++) {
#if DOT_BYTES == 8
            *to++ = vzip1q_s32(join_bytes(taken, v), join_bytes(taken + 4, v));
            *to++ = vzip2q_s32(join_bytes(taken, v), join_bytes(taken + 4, v));
#else
            *to++ = join_bytes(taken, v);
#endif
        }
    }
    if (DOT_PAIRED) {
        memcpy(to, draft->order, ulna_round_up(draft->depth, STEP));
        to += ulna_divide_up(draft->depth, VEC_BYTES);
    }
    for (size_t i = 0; i < steps; i++) {
        ((uint32_t *)to)[i] = dot_offset(draft->steps[i] * STEP, STEP);
    }
}

static void write_plain_offsets(size_t steps, uint32_t *to) {
    for (size_t i = 0; i < steps; i++) {
        to[i] = dot_offset(i * 4, 4);
    }
}

// In their own order. With that zero point they are known to fit a byte.
static void write_checked(const cpu_panel_draft *draft, uint8_t zero_point, size_t steps,
                          vi32 *to) {
    for (size_t i = 0; i < steps; i++) {
        for (size_t v = 0; v < draft->vectors; v++) {
            *to++ = (vi32)((vu8)join_bytes((const vi16 *)draft->lines + (4 * i), v) + zero_point);
        }
    }
    write_plain_offsets(steps, (uint32_t *)to);
}

static void write_words(const cpu_panel_draft *draft, size_t steps, vi32 *to) {
    const vu32 *lines = (const vu32 *)draft->lines;
    for (size_t i = 0; i < steps; i++) {
        *to++ = (vi32)join_halves(lines[2 * i], lines[(2 * i) + 1]);
        if (draft->vectors == 2) {
            *to++ = (vi32)join_halves(lines[2 * i] >> 16, lines[(2 * i) + 1] >> 16);
        }
    }
    write_plain_offsets(steps, (uint32_t *)to);
}

static void write_panel(const cpu_panel_draft *draft, cpu_product_form form, const cpu_panel *panel,
                        uint8_t *matrix, int32_t sums[CPU_MAX_PANEL_COLUMNS]) {
    vi32 totals[2] = {{0}};
    for (size_t k = 0; k < draft->depth; k++) {
        const vu32 line = ((const vu32 *)draft->lines)[k];
        totals[0] = vi32_add(totals[0], (vi32)(line << 16) >> 16);
        totals[1] = vi32_add(totals[1], (vi32)line >> 16);
    }
    memcpy(sums, totals, sizeof totals);
    if (DOT_BYTES && form == CPU_BYTES) {
        write_bytes(draft, panel->steps, (vi32 *)(matrix + panel->start));
    } else if (DOT_PAIRED && cpu_checks_rows(form)) {
        write_checked(draft, form == CPU_CENTRED ? draft->zero_point : 0, panel->steps,
                      (vi32 *)(matrix + panel->start));
    } else {
        write_words(draft, panel->steps, (vi32 *)(matrix + panel->start));
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->integer.product.load_lines = load_lines;
    kernels->integer.product.schedule = schedule;
    kernels->integer.product.write_panel = write_panel;
}
