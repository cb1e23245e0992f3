// The middle of a squeeze-and-excite block: two small dense layers on each image's pooled channels,
// whose results go to the epilogue once for each pixel. Every group works out the whole hidden
// layer for itself, which is quicker than another launch.
//
// The first weights are [hidden][inputs], and the second [hidden][channels]. The host defines the
// formula ACTIVATION, and the type HIDDEN_BIAS.
#include "epilogue.cl"
#include "excite.h"

static inline float activate(const excite_parameters *p, float sum) {
    const reals a = sum, zero = 0.0f, one = 1.0f, alpha = p->alpha, beta = p->beta;
    const reals result = ACTIVATION;
    return *(const float *)&result;
}

static inline void find_hidden(const excite_parameters *p, global const char *input, int image,
                               global const char *weights, global const char *bias,
                               local float *room, local float *hidden) {
    const int item = get_local_id(0);
    const int part = item & (p->parts - 1);
    for (int first = 0; first < p->hidden; first += (int)get_local_size(0) / p->parts) {
        const int unit = first + item / p->parts;
        const int count = unit < p->hidden ? p->inputs : 0;
        reals some = 0.0f;
#pragma unroll 8
        for (int at = part * LANES; at < count; at += p->parts * LANES) {
            some = mad(LOAD(INPUT, LANES, input, image * p->inputs + at),
                       LOAD(INPUT, LANES, weights, unit * p->inputs + at), some);
        }
        room[item] = sum_lanes(some);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (unit < p->hidden && part == 0) {
            float sum = LOAD_IF(p->has_hidden_bias, HIDDEN_BIAS, 1, bias, unit);
            for (int other = 0; other < p->parts; other++) {
                sum += room[item + other];
            }
            hidden[unit] = activate(p, sum);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

kernel void excite(const excite_parameters p, TENSOR(input), TENSOR(hidden_weights),
                   TENSOR(hidden_bias), TENSOR(weights), TENSOR(bias), EPILOGUE_PARAMETERS) {
    local float room[EXCITE_GROUP], hidden[EXCITE_MOST_HIDDEN];
    local reals shares[EXCITE_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    int image = get_group_id(0);
    int row = get_local_id(0); // among the work-items with the same channels
    const int column = peel(&row, p.width);
    const int rows = divide(get_local_size(0), p.width);
    const int channel = (peel(&image, p.channel_tiles) * p.width.value + column) * LANES;
    const int first = peel(&image, p.chunks) * p.chunk;
    const bool exists = row < rows && channel < p.channels;
    find_hidden(&p, AT(input), image, AT(hidden_weights), AT(hidden_bias), room, hidden);

    reals gate = 0.0f;
#pragma unroll 4
    for (int unit = row; unit < (exists ? p.hidden : 0); unit += rows) {
        gate = mad((reals)hidden[unit],
                   LOAD(INPUT, LANES, AT(weights), unit * p.weight_stride + channel), gate);
    }
    shares[get_local_id(0)] = gate;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!exists) {
        return;
    }
    gate = LOAD_IF(p.bias_count, BIAS, LANES, AT(bias), channel);
    for (int other = 0; other < min(rows, p.hidden); other++) {
        gate += shares[other * p.width.value + column];
    }

    // The epilogue's loads for BATCH pixels are in flight together.
    enum { BATCH = 4 };
    const int end = min(first + p.chunk, p.pixels);
    for (int pixel = first + row; pixel < end; pixel += BATCH * rows) {
        int indexes[BATCH];
        reals results[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            indexes[i] = (image * p.pixels + min(pixel + i * rows, end - 1)) * p.channels + channel;
            results[i] = apply_epilogue(&last, gate, indexes[i]);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (pixel + i * rows < end) {
                STORE(OUTPUT, LANES, last.output, indexes[i], results[i]);
            }
        }
    }
}
