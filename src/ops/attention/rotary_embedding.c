// Rotary position embedding.
#include "ops/attention/heads.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/rotary.h"

#include <ulna/ops/attention.h>

enum { X, COSINES, SINES, POSITIONS, INPUT_COUNT };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_rotary_embedding_desc, heads, INT32)},
    {ULNA_FIELD(ulna_rotary_embedding_desc, interleaved, BOOL)},
    {0},
};

// Checks a tensor whose first two axes are the batch, or 1, and the sequence.
static ulna_status check_per_token(const ulna_op_call *call, const ulna_tensor *tensor,
                                   const char *what, ulna_shape wanted) {
    ULNA_TRY(ulna_need_rank(call, tensor, what, wanted.rank, wanted.rank));
    wanted.dims[0] = ulna_dim(tensor, 0) == 1 || ulna_dim(tensor, 0) < 0 ? 1 : wanted.dims[0];
    return ulna_need_shape(call, tensor, what, &wanted);
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_rotary_embedding_desc *desc = call->desc;
    const ulna_tensor *cosines = call->inputs[COSINES];
    const ulna_tensor *positions = call->inputs[POSITIONS];
    ULNA_TRY(ulna_check_heads(call, call->inputs[X], "the input", desc->heads));
    ULNA_TRY(ulna_need_real(call, cosines, "the cosines"));
    ULNA_TRY(ulna_need_real(call, call->inputs[SINES], "the sines"));
    ULNA_TRY(ulna_need_shape(call, call->inputs[SINES], "the sines", &cosines->shape));
    ULNA_TRY(ulna_need_indices(call, positions, "the positions"));
    const ulna_heads x = ulna_heads_of(call->inputs[X], desc->heads);
    if (positions) {
        ULNA_TRY(ulna_need_rank(call, cosines, "the cosines", 2, 2));
        ULNA_TRY(check_per_token(call, positions, "the positions",
                                 (ulna_shape)ULNA_SHAPE(x.batch, x.length)));
    } else {
        ULNA_TRY(check_per_token(call, cosines, "the cosines",
                                 (ulna_shape)ULNA_SHAPE(x.batch, x.length, ULNA_UNKNOWN)));
    }
    if (x.depth >= 0 && 2 * ulna_dim(cosines, -1) > x.depth) {
        return ULNA_INVALID(call, "%lld pairs do not fit in a head of %lld",
                            (long long)ulna_dim(cosines, -1), (long long)x.depth);
    }
    call->outputs[0]->shape = call->inputs[X]->shape;
    return ULNA_OK;
}

static void rotate(const ulna_op_call *call, size_t start, size_t depth, size_t row) {
    const bool interleaved = ((const ulna_rotary_embedding_desc *)call->desc)->interleaved;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *y = call->outputs[0];
    const size_t pairs = (size_t)ulna_dim(call->inputs[COSINES], -1);
    for (size_t i = 0; i < pairs; i++) {
        const size_t first = start + (interleaved ? 2 * i : i);
        const size_t second = first + (interleaved ? 1 : pairs);
        const double a = ulna_load_real(x, first);
        const double b = ulna_load_real(x, second);
        const double cosine = ulna_load_real(call->inputs[COSINES], (row * pairs) + i);
        const double sine = ulna_load_real(call->inputs[SINES], (row * pairs) + i);
        ulna_store_real(y, first, (a * cosine) - (b * sine));
        ulna_store_real(y, second, (a * sine) + (b * cosine));
    }
    for (size_t i = start + (2 * pairs); i < start + depth; i++) {
        ulna_store_real(y, i, ulna_load_real(x, i));
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_rotary_embedding_desc *desc = call->desc;
    const ulna_heads x = ulna_heads_of(call->inputs[X], desc->heads);
    const ulna_tensor *cosines = call->inputs[COSINES];
    const ulna_tensor *positions = call->inputs[POSITIONS];
    ULNA_TRY(ulna_check_positions(cosines, positions, call->error));
    ulna_token token = {0};
    do {
        rotate(call, ulna_token_start(&x, token), (size_t)x.depth,
               ulna_rotary_row(cosines, positions, (size_t)token.batch, (size_t)token.position));
    } while (ulna_next_token(&x, &token));
    return ULNA_OK;
}

const ulna_op_def ulna_op_rotary_embedding_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_rotary_embedding_desc),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = INPUT_COUNT,
    .infer = infer,
    .run = run,
};
