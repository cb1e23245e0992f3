// For a layer in which each index of an outer axis comes from some index of the input's: where
// each row of the output starts in the input.
#ifndef ULNA_CPU_OPS_ROW_SOURCES_H
#define ULNA_CPU_OPS_ROW_SOURCES_H

#include "backends/cpu/implementation.h"

typedef struct cpu_row_sources {
    const int64_t *lengths;         // of the output's axes
    size_t rank;                    // of those outside a row
    size_t *offsets[ULNA_MAX_RANK]; // for each index of each, in the input's bytes
} cpu_row_sources;

// Reserves the offsets of the first `rank` axes, for the caller to fill.
static inline ulna_status cpu_plan_row_sources(const cpu_plan *plan, int32_t rank,
                                               cpu_row_sources *rows) {
    *rows = (cpu_row_sources){plan->layer->outputs[0]->shape.dims, (size_t)rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        rows->offsets[axis] = plan->model->host->reserve_step(
            plan->step, ulna_size_mul((size_t)rows->lengths[axis], sizeof(size_t)));
        ULNA_NEED_MEMORY(rows->offsets[axis], plan->error);
    }
    return ULNA_OK;
}

typedef struct cpu_row_cursor {
    size_t position[ULNA_MAX_RANK];
} cpu_row_cursor;

static inline cpu_row_cursor cpu_row_cursor_at(const cpu_row_sources *rows, size_t row) {
    cpu_row_cursor cursor = {{0}};
    for (size_t axis = rows->rank; axis-- > 0;) {
        cursor.position[axis] = row % (size_t)rows->lengths[axis];
        row /= (size_t)rows->lengths[axis];
    }
    return cursor;
}

// The source of the cursor's row, which it then moves past.
static inline size_t cpu_next_row_source(const cpu_row_sources *rows, cpu_row_cursor *cursor) {
    size_t source = 0;
    bool carries = true;
    for (size_t axis = rows->rank; axis-- > 0;) {
        const size_t own = cursor->position[axis];
        const size_t next = own + carries;
        source += rows->offsets[axis][own];
        carries = next == (size_t)rows->lengths[axis];
        cursor->position[axis] = carries ? 0 : next;
    }
    return source;
}

#endif
