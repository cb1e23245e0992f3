// Orders a window of weights so that vpmaddubsw is exact.
//
// Products of bytes up to 255 can share a 16-bit sum if, in every column of the panel, their
// positive weights add up to at most 128 and so do the sizes of their negative ones. Neighbours
// often break that rule somewhere, but among 16 lines nearly every line has some partner that
// keeps it. Pairs are then matched in the same way, since four products in 16 bits save a dot's
// widening.
#ifndef ULNA_CPU_X86_MADDUBS_PAIRING_H
#define ULNA_CPU_X86_MADDUBS_PAIRING_H

#include "backends/cpu/kernels/x86/maddubs.h"

#define WINDOW LINE_MULTIPLE // lines are reordered within runs of as many as one shuffle takes

// How many of a window's lines, from its start, are in doubled dots, and in safe pairs.
typedef struct window_order {
    size_t doubled, safe;
} window_order;

typedef struct matching {
    // For each item and column, two bytes: its positive and its negative weight.
    vu8 loads[WINDOW];
    uint32_t unmatched; // a set of items
    size_t count;
    uint8_t pairs[WINDOW / 2][2];
} matching;

// The first of `candidates` that can share a sum with `item`, or -1.
static inline int find_partner(const matching *m, int item, uint32_t candidates) {
    const vu8 room = 128 - m->loads[item];
    for (; candidates; candidates &= candidates - 1) {
        if (!vu8_exceeds(m->loads[__builtin_ctz(candidates)], room)) {
            return __builtin_ctz(candidates);
        }
    }
    return -1;
}

static inline void add_pair(matching *m, int a, int b) {
    m->pairs[m->count][0] = (uint8_t)a;
    m->pairs[m->count++][1] = (uint8_t)b;
    m->unmatched &= ~((1U << a) | (1U << b));
}

// Gives `item` a place in some pair, whose displaced member finds another partner.
static inline void displace(matching *m, int item) {
    for (size_t i = 0; i < 2 * m->count; i++) {
        uint8_t *pair = m->pairs[i / 2];
        if (find_partner(m, item, 1U << pair[i % 2]) < 0) {
            continue;
        }
        const int displaced = pair[1 - (i % 2)];
        const int partner = find_partner(m, displaced, m->unmatched & ~(1U << item));
        if (partner >= 0) {
            pair[1 - (i % 2)] = (uint8_t)item;
            m->unmatched &= ~(1U << item);
            add_pair(m, displaced, partner);
            return;
        }
    }
}

static inline void match(matching *m) {
    for (uint32_t rest = m->unmatched; rest; rest &= m->unmatched) {
        const int item = __builtin_ctz(rest);
        rest &= rest - 1;
        const int partner = find_partner(m, item, rest);
        if (partner >= 0) {
            add_pair(m, item, partner);
        }
    }
    for (uint32_t rest = m->unmatched; rest & (rest - 1); rest &= (rest - 1) & m->unmatched) {
        displace(m, __builtin_ctz(rest));
    }
}

// Fills `order` for `count` lines: doubled dots, then safe pairs, then the lines that are left.
static inline window_order order_window(const vi16 *lines, size_t count, uint8_t *order) {
    matching pairs;
    pairs.count = pairs.unmatched = 0;
    for (size_t i = 0; i < count; i++) {
        const vi16 positive = vi16_max(lines[i], (vi16){0});
        pairs.loads[i] = (vu8)((vu32)positive | ((vu32)(positive - lines[i]) << 8));
        const bool fits_a_byte = !vu8_exceeds(pairs.loads[i], (vu8)vi16_splat(INT16_MIN | 127));
        pairs.unmatched |= (uint32_t)fits_a_byte << i;
    }
    match(&pairs);

    matching fours;
    fours.count = 0;
    fours.unmatched = (1U << pairs.count) - 1;
    for (size_t i = 0; i < pairs.count; i++) {
        fours.loads[i] = pairs.loads[pairs.pairs[i][0]] + pairs.loads[pairs.pairs[i][1]];
    }
    match(&fours);

    size_t placed = 0;
    uint32_t loose_pairs = (1U << pairs.count) - 1;
    for (size_t i = 0; i < fours.count / 2 * 4; i++, placed += 2) {
        // A doubled dot adds each pair of its first half to the same pair of its second.
        const size_t pair = fours.pairs[(i / 4 * 2) + (i % 2)][i / 2 % 2];
        memcpy(order + placed, pairs.pairs[pair], 2);
        loose_pairs &= ~(1U << pair);
    }
    const window_order found = {placed, 2 * pairs.count};
    for (; loose_pairs; loose_pairs &= loose_pairs - 1, placed += 2) {
        memcpy(order + placed, pairs.pairs[__builtin_ctz(loose_pairs)], 2);
    }
    uint32_t loose_lines = (1U << count) - 1;
    for (size_t i = 0; i < placed; i++) {
        loose_lines &= ~(1U << order[i]);
    }
    for (; loose_lines; loose_lines &= loose_lines - 1) {
        order[placed++] = (uint8_t)__builtin_ctz(loose_lines);
    }
    return found;
}

// The dots of one panel, in the order in which they are multiplied. A dot comes more than once if
// its weights are too large to go together.
typedef struct schedule {
    vi16 *lines;
    size_t depth;
    uint8_t *order; // for each line, its place in its window
    uint32_t *dots;
    size_t limit, count, doubled; // the doubled ones come first
} schedule;

VEC_INLINE bool take_dot(const schedule *plan, size_t dot, vi16 taken[KR]) {
    return take_safe_pairs(plan->lines + (dot * KR / WINDOW * WINDOW), plan->order + (dot * KR),
                           taken);
}

// Fills in the schedule, and uses up the lines. False if it needs more dots than its limit. Doubled
// dots fill the list from its front, and single ones from its back, until the two are joined.
static inline bool schedule_dots(schedule *plan) {
    const size_t depth = ulna_round_up(plan->depth, KR);
    size_t back = plan->limit;
    for (size_t start = 0; start < depth; start += WINDOW) {
        const size_t count = ulna_min_size(WINDOW, depth - start);
        const window_order found = order_window(plan->lines + start, count, plan->order + start);
        for (size_t k = 0; k < count; k += KR) {
            const uint32_t dot = (uint32_t)((start + k) / KR);
            vi16 taken[KR];
            do {
                if (plan->doubled == back) {
                    return false;
                }
                plan->dots[k < found.doubled ? plan->doubled++ : --back] = dot;
            } while (k + KR > found.safe && take_dot(plan, dot, taken));
        }
    }
    for (size_t i = back, j = plan->limit - 1; i < j; i++, j--) {
        const uint32_t dot = plan->dots[i];
        plan->dots[i] = plan->dots[j];
        plan->dots[j] = dot;
    }
    plan->count = plan->doubled + plan->limit - back;
    memmove(plan->dots + plan->doubled, plan->dots + back,
            (plan->limit - back) * sizeof *plan->dots);
    return true;
}

#endif
