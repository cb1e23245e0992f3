// Missing axes get a size of 1. Extra ones are merged into the batch, by arithmetic on shapes that
// folds away as far as the sizes are known.
#include "optimize/passes/attention/four_axes.h"

#include "ops/parameters.h"
#include "optimize/passes/attention/inputs.h"
#include "optimize/passes/layout/permutation.h"

#include <ulna/ops.h>

enum { OPERANDS = MASK + 1, INNER_AXES = 3 };

static const ulna_tensor *first_axes(ulna_network *network, int32_t count) {
    return ulna_add_integers(network, ulna_first_axes(count).values, (size_t)count);
}

// A transpose stays last, where it can become the splitting of heads.
static const ulna_tensor *raised(ulna_network *network, const ulna_tensor *x, int32_t rank) {
    const int32_t added = x ? rank - x->shape.rank : 0;
    ulna_permutation inner;
    if (added <= 0) {
        return x;
    }
    if (!ulna_permutation_of(ulna_node_of(x->producer), &inner)) {
        return ulna_add_unsqueeze(network, NULL, x, first_axes(network, added));
    }
    ulna_permutation whole = {.rank = rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        whole.sources[axis] = axis < added ? axis : added + inner.sources[axis - added];
    }
    return ulna_add_permuted(
        network,
        ulna_add_unsqueeze(network, NULL, x->producer->inputs[0], first_axes(network, added)),
        &whole);
}

static const ulna_tensor *sizes(ulna_network *network, const ulna_tensor *x, int64_t first,
                                int64_t end) {
    return ulna_add_slice(network, NULL, ulna_add_shape(network, NULL, x, ULNA_INT64),
                          ulna_add_integers(network, &first, 1),
                          ulna_add_integers(network, &end, 1), NULL, NULL);
}

static const ulna_tensor *joined(ulna_network *network, const ulna_tensor *a,
                                 const ulna_tensor *b) {
    return ulna_add_concat(network, NULL, (const ulna_tensor *[]){a, b}, 2, 0);
}

static bool has_batch(const ulna_tensor *x) {
    bool has = false;
    for (int32_t axis = 0; x && axis < x->shape.rank - INNER_AXES; axis++) {
        has = has || x->shape.dims[axis] != 1;
    }
    return has;
}

// The `count` sizes that the operands' batch axes broadcast to.
static const ulna_tensor *batch_sizes(ulna_network *network, const ulna_tensor *const *operands,
                                      int32_t count) {
    const ulna_tensor *batch = raised(network, ulna_add_float(network, 0), count);
    for (size_t i = 0; i < OPERANDS; i++) {
        if (has_batch(operands[i])) {
            const int32_t end = operands[i]->shape.rank - INNER_AXES;
            batch = ulna_add_broadcast(network, NULL, batch, sizes(network, operands[i], 0, end));
        }
    }
    return ulna_add_shape(network, NULL, batch, ULNA_INT64);
}

static const ulna_tensor *merge_batch(ulna_network *network, const ulna_tensor *x,
                                      const ulna_tensor *batch) {
    if (!has_batch(x)) {
        const int32_t extra = x ? x->shape.rank - 4 : 0;
        return extra > 0 ? ulna_add_squeeze(network, NULL, x, first_axes(network, extra)) : x;
    }
    const ulna_tensor *ones = ulna_add_integers(network, (int64_t[]){1, 1, 1}, INNER_AXES);
    const ulna_tensor *count =
        ulna_add_reduce(network, NULL, batch, NULL, &(ulna_reduce_desc){ULNA_REDUCE_PRODUCT, true});
    const ulna_tensor *inner = sizes(network, x, x->shape.rank - INNER_AXES, x->shape.rank);
    return ulna_add_reshape(network, NULL,
                            ulna_add_broadcast(network, NULL, x, joined(network, batch, ones)),
                            joined(network, count, inner), NULL);
}

const ulna_tensor *ulna_add_attention_of_rank(ulna_network *network, int32_t rank,
                                              const ulna_tensor *const operands[4],
                                              const ulna_attention_desc *desc) {
    const ulna_tensor *batch = rank > 4 ? batch_sizes(network, operands, rank - INNER_AXES) : NULL;
    const ulna_tensor *x[OPERANDS];
    for (size_t i = 0; i < OPERANDS; i++) {
        x[i] = batch ? merge_batch(network, operands[i], batch) : operands[i];
        x[i] = i == MASK ? x[i] : raised(network, x[i], 4);
    }
    const ulna_tensor *y = ulna_add_attention(network, NULL, x[0], x[1], x[2], x[MASK], NULL, desc);
    if (batch) {
        return ulna_add_reshape(network, NULL, y, joined(network, batch, sizes(network, y, 1, 4)),
                                NULL);
    }
    return rank < 4 ? ulna_add_squeeze(network, NULL, y, first_axes(network, 4 - rank)) : y;
}
