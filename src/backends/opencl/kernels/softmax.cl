// Softmax and its logarithm, in three passes over each line. The host defines INPUT, and BY_TABLE
// if it is quantised: `table` then has the weight for each distance from the line's top.
#include "epilogue.cl"
#include "sharing.cl"
#include "statistics.h"

#if BY_TABLE
typedef ulong weight;
#define WEIGHT(below_top) RAW(uint, 1, AT(table), -(int)(below_top))

// Rounded correctly, which few GPUs' division is. The low bit stands for any remainder.
static inline float reciprocal(float number) {
    const int exponent = (as_int(number) >> 23) - 150;
    const ulong digits = (as_int(number) & 0x7FFFFF) | 0x800000;
    const ulong quotient = (1UL << 62) / digits;
    return ldexp(convert_float_rte(quotient | (quotient * digits != 1UL << 62)), -62 - exponent);
}
#else
typedef float weight;
#define WEIGHT(below_top) EXP(below_top)
#endif

#define VALUE(at) (LOAD(INPUT, 1, AT(input), at) * p.beta)

kernel void softmax(const softmax_parameters p, TENSOR(input), TENSOR(table), EPILOGUE_PARAMETERS) {
    local float tops[SHARING_GROUP];
    local weight sums[SHARING_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    const share mine = take_share(p.lines.sharing);
    const line along = take_line(p.lines, mine, mine.task);
    float top = -INFINITY;
    EACH_POSITION (position, mine, along) {
        top = fmax(top, VALUE(element(along, position)));
    }
    COMBINE(mine, tops, top, fmax);
    weight sum = 0;
    EACH_POSITION (position, mine, along) {
        sum += WEIGHT(VALUE(element(along, position)) - top);
    }
    COMBINE(mine, sums, sum, PLUS);
#if BY_TABLE
    const float factor = reciprocal(convert_float_rte(sum) * p.output_scale);
#else
    const float factor = p.is_logarithm ? log(sum) : 1 / sum;
#endif
    EACH_POSITION (position, mine, along) {
        const int at = element(along, position);
        const float below_top = VALUE(at) - top;
        store_results(&last,
                      p.is_logarithm ? below_top - factor : (float)WEIGHT(below_top) * factor, at);
    }
}
