// Rotary embedding, an element to each work-item. The host defines the types INPUT and ANGLES.
#include "epilogue.cl"
#include "rotary.h"

kernel void rotary(const rotary_parameters p, TENSOR(input), TENSOR(cosines), TENSOR(sines),
                   TENSOR(positions), OUTPUT_TENSOR(fault), EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    const int index = get_global_id(0);
    if (index >= p.count) {
        return;
    }
    int rest = index;
    const int channel = peel(&rest, p.depth);
    rest = divide(rest, p.inner_heads);
    const int token = peel(&rest, p.tokens);
    const int place = divide(rest, p.outer_heads) * p.batch_stride + token;
    const long row = p.position_size ? load_integer(AT(positions), p.position_size, place) : place;
    float result = LOAD(INPUT, 1, AT(input), index);
    if (p.position_size && (row < 0 || row >= p.rows)) {
        SET_RAW(int, 1, AT(fault), 0, 1);
    } else if (channel < 2 * p.pairs) {
        const bool is_second = p.is_interleaved ? channel & 1 : channel >= p.pairs;
        const int pair = p.is_interleaved ? channel / 2 : channel - is_second * p.pairs;
        const int apart = p.is_interleaved ? 1 : p.pairs;
        const int angle = (int)row * p.pairs + pair;
        const float other = LOAD(INPUT, 1, AT(input), is_second ? index - apart : index + apart);
        result = mad(result, LOAD(ANGLES, 1, AT(cosines), angle),
                     (is_second ? other : -other) * LOAD(ANGLES, 1, AT(sines), angle));
    }
    store_results(&last, result, index);
}
