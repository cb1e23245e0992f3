// Reductions and global pooling. The host defines INPUT, and RESUMES if the input is the totals
// that an earlier launch left in `partial`.
#include "folding.cl"
#include "sharing.cl"

kernel void reduce(const reduce_parameters p, TENSOR(input), OUTPUT_TENSOR(partial),
                   EPILOGUE_PARAMETERS) {
    local totals room[SHARING_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    const share mine = take_share(p.lines.sharing);
    int chunk = mine.task;
    const int number = peel(&chunk, p.line_tiles) * LANES;
    line along = take_line(p.lines, mine, number);
    const int first = chunk * p.chunk_length;
    along.length = min(along.length - first, p.chunk_length);
    totals total = (TOTAL)p.folding.identity;
    EACH_POSITION (position, mine, along) {
        const int at = element(along, first + position);
        total = fold(total, RESUMES ? RAW(TOTAL, LANES, AT(input), at)
                                    : term(p.folding, LOAD(INPUT, LANES, AT(input), at)));
    }
    COMBINE(mine, room, total, fold);
    if (!mine.exists || mine.part) {
        return;
    }
    if (p.is_partial) {
        SET_RAW(TOTAL, LANES, AT(partial), mine.task * LANES, total);
    } else {
        store_results(&last, conclude(p.folding, total, p.factor), number);
    }
}
