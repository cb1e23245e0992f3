// Linear attention: a recurrence with a matrix of state for each head.
#include "semantics/linear_attention.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <string.h>

static ulna_status infer(const ulna_op_call *call) {
    static const char *const names[] = {"the queries", "the keys",  "the values",
                                        "the state",   "the decay", "beta"};
    const ulna_tensor *queries = call->inputs[ULNA_LINEAR_QUERIES];
    ULNA_TRY(ulna_need_rank(call, queries, names[0], 5, 5));
    ULNA_TRY(
        ulna_need_rank(call, call->inputs[ULNA_LINEAR_VALUES], names[ULNA_LINEAR_VALUES], 4, 4));
    const int64_t batch = ulna_dim(queries, 0);
    const int64_t tokens = ulna_dim(queries, 1);
    const int64_t heads = ulna_dim(queries, 2);
    const int64_t depth = ulna_dim(queries, 4);
    const int64_t width = ulna_dim(call->inputs[ULNA_LINEAR_VALUES], 3);
    const ulna_shape shapes[] = {queries->shape,
                                 ULNA_SHAPE(batch, tokens, heads, depth),
                                 ULNA_SHAPE(batch, tokens, heads, width),
                                 ULNA_SHAPE(batch, heads, depth, width),
                                 ULNA_SHAPE(batch, tokens, heads, depth),
                                 ULNA_SHAPE(batch, tokens, heads)};
    for (size_t i = 0; i < ULNA_LINEAR_INPUTS; i++) {
        ULNA_TRY(ulna_need_real(call, call->inputs[i], names[i]));
        ULNA_TRY(ulna_need_shape(call, call->inputs[i], names[i], &shapes[i]));
    }
    const ulna_shape results[] = {ULNA_SHAPE(batch, tokens, heads, ulna_dim(queries, 3), width),
                                  shapes[ULNA_LINEAR_STATE],
                                  ULNA_SHAPE(batch, tokens, heads, depth, width)};
    for (size_t i = 0; i < call->output_count && i < ULNA_COUNT_OF(results); i++) {
        call->outputs[i]->shape = results[i];
        if (!ulna_type_is_float(queries->type)) {
            ulna_set_type(call->outputs[i], ULNA_FLOAT32);
        }
    }
    return ULNA_OK;
}

static float times_column(const float *row, const ulna_linear_head *head, size_t column) {
    double sum = 0;
    for (size_t k = 0; k < head->depth; k++) {
        sum += (double)row[k] * head->state[(k * head->width) + column];
    }
    return (float)sum;
}

static void take_token(const ulna_linear_head *head, size_t column) {
    for (size_t k = 0; head->decay && k < head->depth; k++) {
        head->state[(k * head->width) + column] *= head->decay[k];
    }
    float update = head->value[column];
    if (head->beta) {
        update = *head->beta * (update - times_column(head->key, head, column));
    }
    for (size_t k = 0; k < head->depth; k++) {
        const size_t at = (k * head->width) + column;
        head->state[at] += head->key[k] * update;
        if (head->kept) {
            head->kept[at] = head->state[at];
        }
    }
    for (size_t i = 0; head->queries && head->output && i < head->group; i++) {
        head->output[(i * head->width) + column] =
            times_column(head->queries + (i * head->depth), head, column);
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *const *outputs = (const ulna_tensor *const *)call->outputs;
    const ulna_shape *shape = &call->inputs[ULNA_LINEAR_QUERIES]->shape;
    if (ulna_tensor_count(outputs[1])) {
        memcpy(outputs[1]->data, call->inputs[ULNA_LINEAR_STATE]->data,
               ulna_tensor_bytes(outputs[1]));
    }
    ulna_store_zeros(call->outputs[0]);
    for (size_t index = 0; index < ulna_count_between(shape, 0, 3); index++) {
        const ulna_linear_head head =
            ulna_linear_head_at(call->inputs, outputs, call->output_count, index);
        const bool is_empty = !head.state || !head.key || !head.value;
        for (size_t column = 0; !is_empty && column < head.width; column++) {
            take_token(&head, column);
        }
    }
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    const uint64_t rows =
        ulna_size_add(ulna_tensor_count(call->inputs[ULNA_LINEAR_QUERIES]),
                      ulna_size_mul(ulna_tensor_count(call->inputs[ULNA_LINEAR_KEYS]), 2));
    return ulna_work_mul(rows, (uint64_t)ulna_dim(call->inputs[ULNA_LINEAR_VALUES], 3));
}

const ulna_op_def ulna_op_linear_attention_def = {
    .flags = ULNA_PURE,
    .since_minor = 1,
    .min_inputs = 4,
    .max_inputs = ULNA_LINEAR_INPUTS,
    .min_outputs = 2,
    .max_outputs = 3,
    .infer = infer,
    .run = run,
    .widen = ulna_widen_always,
    .macs = macs,
};
