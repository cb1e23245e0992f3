// Attention in one pass over the keys, with a softmax that is rescaled whenever its top score
// rises. A work-item keeps SLICE vectors of one query's output in registers, and takes a few keys
// at a time. Its neighbours have the next queries, so that they all read the same keys and values.
//
// The host defines SLICE, and the types INPUT and MASK.
#include "scores.cl"
#include "sharing.cl"

#define KEYS_AT_ONCE 4

static inline float weight_of(float score, float top) {
    return score == -INFINITY ? 0 : EXP(score - top);
}

kernel void attention(const attention_parameters p, TENSOR(queries), TENSOR(keys), TENSOR(values),
                      TENSOR(mask), TENSOR(offsets), EPILOGUE_PARAMETERS) {
    local float numbers[SHARING_GROUP];
    local reals vectors[SHARING_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    const share mine = take_share(p.sharing);
    int batch = mine.task;
    const int query = peel(&batch, p.query_count);
    const int channel = peel(&batch, p.slices) * SLICE * LANES;
    const int head = peel(&batch, p.heads);
    const int query_start = start_of(p.queries, batch, head, query);
    const int key_start = start_of(p.keys, batch, divide(head, p.heads_per_key), 0);
    const int value_start = start_of(p.values, batch, divide(head, p.heads_per_key), 0);
    const int mask_start = start_of(p.mask, batch, head, query);
    const int visible = mine.exists ? count_visible(&p, AT(offsets), batch, query) : 0;

    float top = -INFINITY;
    float total = 0;
    reals sums[SLICE];
#pragma unroll
    for (int i = 0; i < SLICE; i++) {
        sums[i] = 0;
    }
    for (int first = mine.part * KEYS_AT_ONCE; first < visible;
         first += mine.parts * KEYS_AT_ONCE) {
        reals products[KEYS_AT_ONCE] = {0, 0, 0, 0};
#pragma unroll 2
        for (int d = 0; d < p.depth; d += LANES) {
            const reals q = LOAD(INPUT, LANES, AT(queries), query_start + d);
#pragma unroll
            for (int k = 0; k < KEYS_AT_ONCE; k++) {
                const int at = key_start + min(first + k, visible - 1) * p.keys.token + d;
                products[k] = mad(q, LOAD(INPUT, LANES, AT(keys), at), products[k]);
            }
        }
        const float old_top = top;
        float scores[KEYS_AT_ONCE];
#pragma unroll
        for (int k = 0; k < KEYS_AT_ONCE; k++) {
            scores[k] = first + k >= visible
                            ? -INFINITY
                            : score_of(&p, sum_lanes(products[k]), AT(mask),
                                       mask_start + (first + k) * p.mask_key_stride);
            top = fmax(top, scores[k]);
        }
        const float rescale = weight_of(old_top, top);
        total *= rescale;
#pragma unroll
        for (int i = 0; i < SLICE; i++) {
            sums[i] *= rescale;
        }
#pragma unroll
        for (int k = 0; k < KEYS_AT_ONCE; k++) {
            if (scores[k] != -INFINITY) {
                const float weight = EXP(scores[k] - top);
                const int row = value_start + (first + k) * p.values.token;
                total += weight;
#pragma unroll
                for (int i = 0; i < SLICE; i++) {
                    const int at = row + min(channel + i * LANES, p.value_depth - LANES);
                    sums[i] = mad((reals)weight, LOAD(INPUT, LANES, AT(values), at), sums[i]);
                }
            }
        }
    }

    float shared_top = top;
    COMBINE(mine, numbers, shared_top, fmax);
    const float rescale = weight_of(top, shared_top);
    total *= rescale;
    COMBINE(mine, numbers, total, PLUS);
    const float factor = total == 0 ? 0 : rescale / total;
    const int output_start = start_of(p.output, batch, head, query);
#pragma unroll
    for (int i = 0; i < SLICE; i++) {
        reals result = sums[i] * factor;
        COMBINE(mine, vectors, result, PLUS);
        if (mine.exists && !mine.part && channel + i * LANES < p.value_depth) {
            store_results(&last, result, output_start + channel + i * LANES);
        }
    }
}
