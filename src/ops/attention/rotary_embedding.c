// Rotary position embedding.
#include "ops/attention/heads.h"
#include "ops/elements.h"
#include "ops/rules.h"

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

static ulna_status find_row(const ulna_op_call *call, const ulna_heads *x, ulna_token token,
                            int64_t *row) {
    const ulna_tensor *positions = call->inputs[POSITIONS];
    const bool shared = ulna_dim(positions ? positions : call->inputs[COSINES], 0) == 1;
    *row = (shared ? 0 : token.batch * x->length) + token.position;
    if (!positions) {
        return ULNA_OK;
    }
    const int64_t rows = ulna_dim(call->inputs[COSINES], 0);
    *row = ulna_load_integer(positions, (size_t)*row);
    if (*row < 0 || *row >= rows) {
        return ULNA_FAIL(call->error, ULNA_INVALID_DATA,
                         "position %lld is outside the %lld rows of cosines", (long long)*row,
                         (long long)rows);
    }
    return ULNA_OK;
}

// Float32 needs no call: a language model turns every query and key of its prompt.
static inline __attribute__((always_inline)) double load(const ulna_tensor *x, size_t index) {
    return x->type == ULNA_FLOAT32 ? ((const float *)x->data)[index] : ulna_load_real(x, index);
}

static inline __attribute__((always_inline)) void store(const ulna_tensor *y, size_t index,
                                                        double value) {
    if (y->type == ULNA_FLOAT32) {
        ((float *)y->data)[index] = (float)value;
    } else {
        ulna_store_real(y, index, value);
    }
}

static void rotate(const ulna_op_call *call, size_t start, size_t depth, size_t row) {
    const bool interleaved = ((const ulna_rotary_embedding_desc *)call->desc)->interleaved;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *y = call->outputs[0];
    const size_t pairs = (size_t)ulna_dim(call->inputs[COSINES], -1);
    for (size_t i = 0; i < pairs; i++) {
        const size_t first = start + (interleaved ? 2 * i : i);
        const size_t second = first + (interleaved ? 1 : pairs);
        const double a = load(x, first);
        const double b = load(x, second);
        const double cosine = load(call->inputs[COSINES], (row * pairs) + i);
        const double sine = load(call->inputs[SINES], (row * pairs) + i);
        store(y, first, (a * cosine) - (b * sine));
        store(y, second, (a * sine) + (b * cosine));
    }
    for (size_t i = start + (2 * pairs); i < start + depth; i++) {
        store(y, i, load(x, i));
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_rotary_embedding_desc *desc = call->desc;
    const ulna_heads x = ulna_heads_of(call->inputs[X], desc->heads);
    ulna_token token = {0};
    do {
        int64_t row = 0;
        ULNA_TRY(find_row(call, &x, token, &row));
        rotate(call, ulna_token_start(&x, token), (size_t)x.depth, (size_t)row);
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
