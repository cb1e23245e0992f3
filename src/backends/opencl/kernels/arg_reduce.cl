// The position of each line's extreme. The host defines INPUT.
#include "sharing.cl"
#include "statistics.h"

// Larger for a value that wins, and the same for both zeros.
static inline uint rank_of(float value, bool seeks_least) {
    const uint size = as_uint(value) & 0x7FFFFFFFu;
    const bool is_behind = signbit(value) != seeks_least;
    return isnan(value) ? UINT_MAX : (is_behind ? 0x80000000u - size : 0x80000000u + size);
}

kernel void arg_reduce(const arg_reduce_parameters p, TENSOR(input), OUTPUT_TENSOR(output)) {
    local ulong room[SHARING_GROUP];
    const share mine = take_share(p.lines.sharing);
    const line along = take_line(p.lines, mine, mine.task);
    const uint flip = p.takes_last ? 0 : UINT_MAX;
    ulong best = 0; // a rank, above the position that settles ties
    EACH_POSITION (position, mine, along) {
        const float value = LOAD(INPUT, 1, AT(input), element(along, position));
        best = max(best, upsample(rank_of(value, p.seeks_least), position ^ flip));
    }
    COMBINE(mine, room, best, max);
    if (!mine.exists || mine.part) {
        return;
    }
    if (p.has_long_output) {
        SET_RAW(long, 1, AT(output), mine.task, (uint)best ^ flip);
    } else {
        SET_RAW(int, 1, AT(output), mine.task, (uint)best ^ flip);
    }
}
