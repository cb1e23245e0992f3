#include "runtime/offsets.h"

#include "base/sizes.h"

bool ulna_offsets_have_room(const ulna_offsets *offsets, size_t size, size_t limit) {
    size_t free_from = offsets->size;
    for (const ulna_gap *gap = offsets->gaps; gap; gap = gap->next) {
        if (gap->end - gap->start >= size) {
            return true;
        }
        free_from = gap->end == offsets->size ? gap->start : free_from;
    }
    return ulna_size_add(free_from, size) <= limit;
}

size_t ulna_offsets_take(ulna_offsets *offsets, size_t size) {
    ulna_gap **best = NULL;
    ulna_gap **last = NULL;
    for (ulna_gap **gap = &offsets->gaps; *gap; gap = &(*gap)->next) {
        const size_t room = (*gap)->end - (*gap)->start;
        if (room >= size && (!best || room < (*best)->end - (*best)->start)) {
            best = gap;
        }
        last = gap;
    }
    if (best) {
        const size_t start = (*best)->start;
        (*best)->start += size;
        *best = (*best)->start == (*best)->end ? (*best)->next : *best;
        return start;
    }
    size_t start = offsets->size;
    if (last && (*last)->end == offsets->size) {
        start = (*last)->start;
        *last = NULL;
    }
    offsets->size = ulna_size_add(start, size);
    return start;
}

void ulna_offsets_give_back(ulna_offsets *offsets, ulna_arena *arena, size_t start, size_t size) {
    if (!size || offsets->size == SIZE_MAX) {
        return;
    }
    ulna_gap **place = &offsets->gaps;
    while (*place && (*place)->end < start) {
        place = &(*place)->next;
    }
    ulna_gap *gap = *place;
    if (gap && gap->end == start) {
        gap->end += size;
        if (gap->next && gap->next->start == gap->end) {
            *gap = (ulna_gap){gap->start, gap->next->end, gap->next->next};
        }
    } else if (gap && gap->start == start + size) {
        gap->start = start;
    } else if ((gap = ULNA_NEW(arena, ulna_gap, 1))) {
        *gap = (ulna_gap){start, start + size, *place};
        *place = gap;
    }
}
