#include "ops/copy.h"

#include "ops/elements.h"

#include <stdlib.h>
#include <string.h>

enum { TILE_WIDTH = 32 }; // columns copied at a time, so that a transpose reuses its cache lines

typedef struct copy_loop {
    int64_t count, to_stride, from_stride;
} copy_loop;

typedef struct loop_nest {
    int64_t to, from; // the first element's positions
    int32_t depth;
    copy_loop loops[ULNA_COPY_AXES]; // outermost first
} loop_nest;

// Inlined for each `size`, which makes the copy of an element a plain load and store.
static inline __attribute__((always_inline)) void
copy_tiles(char *to, const char *from, copy_loop rows, copy_loop columns, int64_t size) {
    for (int64_t first = 0; first < columns.count; first += TILE_WIDTH) {
        const int64_t end = ulna_min_int(first + TILE_WIDTH, columns.count);
        for (int64_t row = 0; row < rows.count; row++) {
            char *to_row = to + (row * rows.to_stride * size);
            const char *from_row = from + (row * rows.from_stride * size);
            for (int64_t i = first; i < end; i++) {
                memcpy(to_row + (i * columns.to_stride * size),
                       from_row + (i * columns.from_stride * size), (size_t)size);
            }
        }
    }
}

// The two innermost loops.
static void copy_plane(const ulna_tensor *to, int64_t to_index, const ulna_tensor *from,
                       int64_t from_index, copy_loop rows, copy_loop columns) {
    const int64_t size = (int64_t)ulna_type_bits(to->type) / 8;
    char *target = (char *)to->data + (to_index * size);
    const char *source = (const char *)from->data + (from_index * size);
    if (size == 0) { // half a byte
        for (int64_t row = 0; row < rows.count; row++) {
            for (int64_t i = 0; i < columns.count; i++) {
                const int64_t read =
                    from_index + (row * rows.from_stride) + (i * columns.from_stride);
                const int64_t written = to_index + (row * rows.to_stride) + (i * columns.to_stride);
                ulna_store_integer(to, (size_t)written, ulna_load_integer(from, (size_t)read));
            }
        }
    } else if (columns.to_stride == 1 && columns.from_stride == 1) {
        for (int64_t row = 0; row < rows.count; row++) {
            memcpy(target + (row * rows.to_stride * size), source + (row * rows.from_stride * size),
                   (size_t)(columns.count * size));
        }
    } else if (size == 1) {
        copy_tiles(target, source, rows, columns, 1);
    } else if (size == 2) {
        copy_tiles(target, source, rows, columns, 2);
    } else if (size == 4) {
        copy_tiles(target, source, rows, columns, 4);
    } else {
        copy_tiles(target, source, rows, columns, 8);
    }
}

// Drops loops of one turn, merges those that continue each other, and leaves at least two.
static loop_nest loops_of(const ulna_strided_copy *copy) {
    loop_nest result = {copy->to.start, copy->from.start};
    for (int32_t i = 0; i < copy->rank; i++) {
        copy_loop loop = {copy->lengths[i], copy->to.strides[i], copy->from.strides[i]};
        if (loop.count == 1) {
            continue;
        }
        const copy_loop outer = result.depth ? result.loops[result.depth - 1] : (copy_loop){0};
        if (result.depth && outer.to_stride == loop.to_stride * loop.count &&
            outer.from_stride == loop.from_stride * loop.count) {
            loop.count *= outer.count;
            result.depth--;
        }
        result.loops[result.depth++] = loop;
    }
    for (; result.depth < 2; result.depth++) {
        result.loops[1] = result.loops[0];
        result.loops[0] = (copy_loop){1, 1, 1};
    }
    return result;
}

// If the innermost loop jumps through the source, a loop that reads neighbours goes next to it.
static void pair_loops(loop_nest *nest) {
    const copy_loop *columns = &nest->loops[nest->depth - 1];
    copy_loop *rows = &nest->loops[nest->depth - 2];
    for (int32_t i = 0; llabs(columns->from_stride) > 1 && i < nest->depth - 2; i++) {
        if (nest->loops[i].from_stride == 1) {
            const copy_loop swapped = *rows;
            *rows = nest->loops[i];
            nest->loops[i] = swapped;
        }
    }
}

void ulna_copy_strided(const ulna_strided_copy *copy) {
    for (int32_t axis = 0; axis < copy->rank; axis++) {
        if (copy->lengths[axis] <= 0) {
            return;
        }
    }
    loop_nest at = loops_of(copy);
    pair_loops(&at);
    int64_t turns[ULNA_COPY_AXES] = {0};
    for (int32_t level = 0; level >= 0;) {
        copy_plane(copy->to.tensor, at.to, copy->from.tensor, at.from, at.loops[at.depth - 2],
                   at.loops[at.depth - 1]);
        for (level = at.depth - 3; level >= 0; level--) {
            const copy_loop *loop = &at.loops[level];
            const int64_t moved = turns[level] + 1 < loop->count ? 1 : -turns[level];
            turns[level] += moved;
            at.to += moved * loop->to_stride;
            at.from += moved * loop->from_stride;
            if (turns[level]) {
                break;
            }
        }
    }
}

void ulna_copy_run(const ulna_tensor *to, int64_t to_index, const ulna_tensor *from,
                   int64_t from_index, int64_t count) {
    if (count > 0) {
        copy_plane(to, to_index, from, from_index, (copy_loop){1, 0, 0}, (copy_loop){count, 1, 1});
    }
}

void ulna_fill_run(const ulna_tensor *to, int64_t index, const ulna_tensor *value, int64_t count) {
    if (count > 0) {
        copy_plane(to, index, value, 0, (copy_loop){1, 0, 0}, (copy_loop){count, 1, 0});
    }
}

static void visit_copy(void *user, const ulna_strided_copy *copy) {
    (void)user;
    if (copy->from.tensor) {
        ulna_copy_strided(copy);
    } else { // SpaceToBatch's, of its whole output
        ulna_store_zeros(copy->to.tensor);
    }
}

ulna_status ulna_run_copies(const ulna_op_call *call) {
    ulna_visit_copies(call->layer, (ulna_copy_visitor){visit_copy});
    return ULNA_OK;
}

ulna_status ulna_run_view(const ulna_op_call *call) {
    if (call->outputs[0]->data != call->inputs[0]->data) {
        memcpy(call->outputs[0]->data, call->inputs[0]->data, ulna_tensor_bytes(call->outputs[0]));
    }
    return ULNA_OK;
}
