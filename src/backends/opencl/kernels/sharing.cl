// Tasks that several work-items share, and the lines of a tensor as such tasks. The host defines
// SHARED; without it each work-item has a task to itself, and there are no barriers.
#include "prelude.cl"
#include "sharing.h"

typedef struct share {
    int task;
    bool exists; // if not, the work-item only keeps to the barriers
    int part, parts;
    int stride; // from one part's work-item to the next's
} share;

static inline share take_share(sharing all) {
    share mine = {get_global_id(0), false, 0, 1, 1};
    if (SHARED) {
        const int id = get_local_id(0);
        mine.parts = min(all.parts, (int)get_local_size(0));
        const int tasks = (int)get_local_size(0) / mine.parts;
        mine.stride = all.are_parts_adjacent ? 1 : tasks;
        mine.part = (id / mine.stride) & (mine.parts - 1);
        mine.task = (int)get_group_id(0) * tasks +
                    (all.are_parts_adjacent ? id / mine.parts : id & (tasks - 1));
    }
    mine.exists = mine.task < all.tasks;
    return mine;
}

// Leaves every part of a task with the `fold` of all their values. `room` has SHARING_GROUP
// elements, and the whole group must come here together.
#if SHARED
#define COMBINE(mine, room, value, fold)                                                           \
    {                                                                                              \
        const int id = get_local_id(0);                                                            \
        int reach = mine.parts;                                                                    \
        room[id] = value;                                                                          \
        do {                                                                                       \
            reach /= 2;                                                                            \
            barrier(CLK_LOCAL_MEM_FENCE);                                                          \
            if (mine.part < reach) {                                                               \
                room[id] = fold(room[id], room[id + reach * mine.stride]);                         \
            }                                                                                      \
        } while (reach);                                                                           \
        value = room[id - mine.part * mine.stride];                                                \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
    }
#else
#define COMBINE(mine, room, value, fold)
#endif

#define PLUS(a, b) ((a) + (b))

typedef struct line {
    int start, length;
    fast_divisor columns;
    int row_stride, column_stride;
} line;

// It is empty for a share that does not exist.
static inline line take_line(line_layout layout, share mine, int number) {
    const int inner = peel(&number, layout.inner);
    const int middle = peel(&number, layout.middle);
    const uint start = (uint)number * layout.outer_stride +
                       (uint)middle * layout.columns.value * layout.inner.value + inner;
    const line taken = {start, mine.exists ? layout.length : 0, layout.columns, layout.row_stride,
                        layout.inner.value};
    return taken;
}

// Where the tensor has that position of the line.
static inline int element(line along, int position) {
    const int column = peel(&position, along.columns);
    return along.start + position * along.row_stride + column * along.column_stride;
}

#define EACH_POSITION(position, mine, along)                                                       \
    _Pragma("unroll 4") for (int position = mine.part; position < along.length;                    \
                             position += mine.parts)
