// A few rows of floats times weights of 4 or 8 bits, which stay quantised in memory. The
// work-items that share a task take turns at the spans. The host defines ROWS, and the types INPUT
// and BIAS.
#include "epilogue.cl"
#include "sharing.cl"
#include "spans.cl"

static inline float multiply_span(const span *weights, global const char *input, int first) {
    float4 sums = 0.0f;
#pragma unroll
    for (int i = 0; i < SPAN / 4; i++) {
        sums = mad(LOAD(INPUT, 4, input, first + 4 * i), weights->values[i], sums);
    }
    return ((sums.x + sums.y) + (sums.z + sums.w)) * weights->scale;
}

kernel void weight_only(const weight_only_parameters p, TENSOR(input), TENSOR(weights),
                        TENSOR(bias), EPILOGUE_PARAMETERS) {
    local reals room[SHARING_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    const share mine = take_share(p.sharing);
    int first_row = mine.task;
    const int column = peel(&first_row, p.column_tiles) * LANES;
    first_row *= ROWS;
    const int spans = mine.exists ? p.weights.spans : 0;

    float found[ROWS][LANES] = {{0}};
    for (int number = mine.part; number < spans; number += mine.parts) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            const span some = load_span(&p.weights, AT(weights), column + lane, number);
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
                const int row = min(first_row + i, p.rows - 1);
                found[i][lane] += multiply_span(&some, AT(input), (row * spans + number) * SPAN);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
#if LANES == 4
        reals sums = (reals)(found[i][0], found[i][1], found[i][2], found[i][3]);
#else
        reals sums = found[i][0];
#endif
        COMBINE(mine, room, sums, PLUS);
        if (mine.exists && !mine.part && first_row + i < p.rows) {
            store_results(&last, sums + LOAD_IF(p.bias_count, BIAS, LANES, AT(bias), column),
                          (first_row + i) * p.weights.columns + column);
        }
    }
}
