// Normalize and GroupNorm, in three passes over each line: its mean, the deviations from that, and
// the results. The host defines the types INPUT, SCALE and BIAS.
#include "epilogue.cl"
#include "sharing.cl"
#include "statistics.h"

static inline int index_in(spread_operand operand, int index) {
    return modulo(divide(index, operand.inner), operand.length);
}

#define VALUE(at) LOAD(INPUT, 1, AT(input), at)

kernel void normalize_lines(const normalize_parameters p, TENSOR(input), TENSOR(scale),
                            TENSOR(bias), EPILOGUE_PARAMETERS) {
    local float room[SHARING_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    const share mine = take_share(p.lines.sharing);
    const line along = take_line(p.lines, mine, mine.task);
    // Values are measured from the first, so that a large mean costs their sum no precision.
    const float origin = LOAD_IF(p.is_centred && mine.exists, INPUT, 1, AT(input), along.start);
    float mean = 0;
    if (p.is_centred) {
        EACH_POSITION (position, mine, along) {
            mean += VALUE(element(along, position)) - origin;
        }
    }
    COMBINE(mine, room, mean, PLUS);
    mean /= p.lines.length;
    float sum = 0;
    EACH_POSITION (position, mine, along) {
        const float deviation = VALUE(element(along, position)) - origin - mean;
        sum += p.is_squared ? deviation * deviation : fabs(deviation);
    }
    COMBINE(mine, room, sum, PLUS);
    const float size =
        p.is_squared ? sqrt(p.is_mean ? sum / p.lines.length + p.epsilon : sum) : sum;
    const float divisor = !p.is_mean && size < p.epsilon ? p.epsilon : size;
    EACH_POSITION (position, mine, along) {
        const int at = element(along, position);
        const float plain = divisor == 0 ? 0 : (VALUE(at) - origin - mean) / divisor;
        const float gain = p.scale.exists ? LOAD(SCALE, 1, AT(scale), index_in(p.scale, at)) : 1;
        const float shift = LOAD_IF(p.bias.exists, BIAS, 1, AT(bias), index_in(p.bias, at));
        store_results(&last, mad(plain, gain, shift), at);
    }
}
