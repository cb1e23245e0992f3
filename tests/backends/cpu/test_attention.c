// Attention on cpu, against ref.
#include "backends/cpu/harness.h"

#include <float.h>
#include <math.h>

static const ulna_tensor *floats(trial *t, ulna_shape shape) {
    return draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, shape});
}

static const ulna_tensor *draw_heads(trial *t, int32_t heads, int32_t length, int32_t depth) {
    return floats(t, draw_flag(t) ? *SHAPE(2, length, heads * depth)
                                  : *SHAPE(2, heads, length, depth));
}

static const ulna_tensor *attention(trial *t) {
    ulna_attention_desc desc = {.key_value_heads = draw_size(t, 3, 6),
                                .causal = t->round % 3 == 1,
                                .hidden_score = t->round % 2 ? -3 : 0,
                                .softcap = t->round % 7 == 3 ? 2 : 0,
                                .scale = t->round % 5 == 1 ? 3 : 0};
    desc.query_heads = desc.key_value_heads * (t->large ? 1 : draw(t, 1, 2));
    const int32_t queries = t->round % 4 == 2 ? 1 : draw_size(t, 60, 128);
    const int32_t keys = t->round == 11 ? 0 : draw_size(t, 140, 128);
    const int32_t depth = draw_channels(t, 32);
    const ulna_tensor *q = draw_heads(t, desc.query_heads, queries, depth);
    const ulna_tensor *k = draw_heads(t, desc.key_value_heads, keys, depth);
    const ulna_tensor *v = draw_heads(t, desc.key_value_heads, keys, draw_channels(t, 32));
    ulna_tensor_info info = {draw_flag(t) ? ULNA_BOOL : ULNA_FLOAT32,
                             ULNA_SHAPE(2, desc.query_heads, queries, keys)};
    for (int32_t axis = 0; axis < 4; axis++) {
        info.shape.dims[axis] = draw(t, 0, 2) ? info.shape.dims[axis] : 1;
    }
    const ulna_tensor *mask = draw(t, 0, 3) ? draw_input(t, &info) : NULL;
    const ulna_tensor *offset =
        desc.causal && draw_flag(t) ? INTEGERS(t->f, -3, draw(t, 0, 90)) : NULL;
    return ulna_add_attention(t->network, NULL, q, k, v, mask, offset, &desc);
}

// Any of the first three sizes may be 1.
static const ulna_tensor *draw_stretching(trial *t, ulna_shape shape) {
    for (int32_t axis = 0; axis < 3; axis++) {
        shape.dims[axis] = draw(t, 0, 2) ? shape.dims[axis] : 1;
    }
    return floats(t, shape);
}

static const ulna_tensor *broadcasting_attention(trial *t) {
    const int32_t queries = draw_size(t, 60, 128);
    const int32_t keys = draw_size(t, 140, 128);
    const ulna_tensor *q = draw_stretching(t, *SHAPE(2, 3, queries, 8));
    const ulna_tensor *k = draw_stretching(t, *SHAPE(2, 3, keys, 8));
    const ulna_tensor *v = floats(t, *SHAPE(draw(t, 1, 2), draw_flag(t) ? 3 : 1, keys, 5));
    const ulna_tensor *mask = draw_stretching(t, *SHAPE(2, 3, queries, keys));
    return ulna_add_attention(t->network, NULL, q, k, v, mask, NULL,
                              &(ulna_attention_desc){.broadcasts = 1});
}

// A few queries, and enough keys to be cut into parts. The keys or values may be float16.
static const ulna_tensor *long_context(trial *t) {
    const int32_t key_heads = draw(t, 1, 2);
    const bool has_many = t->round % 4 == 3;
    const ulna_attention_desc desc = {key_heads * draw(t, 1, 4), key_heads, .causal = draw_flag(t),
                                      .broadcasts = t->round % 5 == 0, .scale = 1};
    const int32_t queries = has_many ? draw(t, 4, 14) : draw(t, 1, 2);
    const int32_t keys = has_many ? draw(t, 500, 600) : draw(t, 100, 400);
    const int32_t depths[] = {has_many ? 9 : draw(t, 30, 70), has_many ? 7 : draw(t, 30, 70)};
    const ulna_tensor *x[3] = {draw_heads(t, desc.query_heads, queries, depths[0])};
    for (size_t i = 0; i < 2; i++) {
        x[i + 1] = draw_input(
            t, INFO(draw_flag(t) ? ULNA_FLOAT16 : ULNA_FLOAT32, 2, key_heads, keys, depths[i]));
    }
    const ulna_tensor *offset =
        desc.causal ? INTEGERS(t->f, keys - queries, draw(t, -2, keys)) : NULL;
    t->steps = 1; // no conversion
    return ulna_add_attention(t->network, NULL, x[0], x[1], x[2], NULL, offset, &desc);
}

// Each query sees the keys in a window, which may be empty, and perhaps the first few.
static const ulna_tensor *draw_windows(trial *t, int32_t rows, int32_t keys, float hidden) {
    const bool is_bool = draw_flag(t);
    const ulna_tensor *mask = draw_input(t, INFO(is_bool ? ULNA_BOOL : ULNA_FLOAT32, rows, keys));
    void *data = t->inputs[t->input_count - 1].data;
    const int32_t start = draw(t, -100, keys);
    const int32_t width = draw(t, 0, 200);
    const int32_t sinks = draw(t, -3, 3);
    const bool has_bias = draw(t, 0, 3) == 0;
    for (int32_t i = 0; i < rows * keys; i++) {
        const int32_t key = i % keys;
        const int32_t place = key - start - (i / keys);
        const bool is_seen = key < sinks || (place >= 0 && place < width);
        if (is_bool) {
            ((uint8_t *)data)[i] = is_seen;
        } else if (!is_seen || !has_bias) {
            ((float *)data)[i] = is_seen ? 0 : hidden;
        }
    }
    return mask;
}

// What a mask hides is skipped, unless a query has nothing else to see.
static const ulna_tensor *windows(trial *t) {
    const float hidden[] = {-INFINITY, -FLT_MAX, -FLT_MAX, -4};
    const ulna_attention_desc desc = {2, 1, .causal = t->round % 3 == 0,
                                      .hidden_score = hidden[t->round % 4]};
    const int32_t queries = t->round % 5 < 2 ? 1 : draw(t, 2, 60);
    const int32_t keys = draw(t, 60, 280);
    const ulna_tensor *q = floats(t, *SHAPE(1, 2, queries, 4));
    const ulna_tensor *k = floats(t, *SHAPE(1, 1, keys, 4));
    const ulna_tensor *v = floats(t, *SHAPE(1, 1, keys, 3));
    const ulna_tensor *mask = draw_windows(t, draw(t, 0, 3) ? queries : 1, keys, desc.hidden_score);
    return ulna_add_attention(t->network, NULL, q, k, v, mask,
                              desc.causal ? INTEGERS(t->f, draw(t, 0, keys)) : NULL, &desc);
}

// One token is not a number, which must reach the queries that see it and no others.
static const ulna_tensor *hidden_nan(trial *t) {
    const int32_t queries = draw(t, 1, t->round % 2 ? 3 : 40);
    const int32_t keys = draw(t, 40, 200);
    const ulna_tensor *x[3] = {floats(t, *SHAPE(1, 1, queries, 8))};
    for (size_t i = 1; i < 3; i++) {
        x[i] = floats(t, *SHAPE(1, 1, keys, 8));
    }
    ((float *)t->inputs[draw(t, 1, 2)].data)[(8 * (keys - draw(t, 1, queries))) + 3] = NAN;
    const bool is_causal = draw_flag(t);
    const ulna_tensor *mask = is_causal ? NULL : draw_input(t, INFO(ULNA_BOOL, queries, keys));
    return ulna_add_attention(t->network, NULL, x[0], x[1], x[2], mask,
                              is_causal ? INTEGERS(t->f, keys - queries) : NULL,
                              &(ulna_attention_desc){.causal = is_causal});
}

// A mask's entry that is only very low leaves the key in sight, although its weight rounds to 0.
static const ulna_tensor *faint_nan(trial *t) {
    const int32_t keys = draw(t, 2, 300);
    const int32_t faint = draw(t, 0, keys - 1);
    const ulna_tensor *q = floats(t, *SHAPE(1, 1, draw(t, 1, t->round % 2 ? 2 : 40), 8));
    const ulna_tensor *k = floats(t, *SHAPE(1, 1, keys, 8));
    const ulna_tensor *v = floats(t, *SHAPE(1, 1, keys, 8));
    const ulna_tensor *mask = floats(t, *SHAPE(keys));
    ((float *)t->inputs[2].data)[(8 * faint) + 3] = NAN;
    ((float *)t->inputs[3].data)[faint] = -1e4F;
    return ulna_add_attention(t->network, NULL, q, k, v, mask, NULL, &(ulna_attention_desc){0});
}

static const ulna_tensor *rotary_embedding(trial *t) {
    const ulna_rotary_embedding_desc desc = {draw_size(t, 3, 8), t->round % 2};
    const int32_t length = draw_size(t, 9, 256);
    const int32_t pairs = draw_channels(t, 32);
    const int32_t batch = draw(t, 1, 2);
    const ulna_tensor *x = draw_heads(t, desc.heads, length, (2 * pairs) + (3 * draw(t, 0, 1)));
    const ulna_tensor *positions =
        draw_flag(t) ? draw_input(t, INFO(ULNA_INT32, batch, length)) : NULL;
    for (int32_t i = 0; positions && i < batch * length; i++) {
        ((int32_t *)t->inputs[1].data)[i] = draw(t, 0, 10);
    }
    const ulna_shape table = positions ? *SHAPE(11, pairs) : *SHAPE(batch, length, pairs);
    const ulna_tensor *cosines = floats(t, table);
    return ulna_add_rotary_embedding(t->network, NULL, x, cosines, floats(t, table), positions,
                                     &desc);
}

static const ulna_tensor *linear_attention(trial *t) {
    const int32_t tokens = draw(t, 1, 3);
    const int32_t heads = draw(t, 1, 3);
    const int32_t depth = draw(t, 1, 4);
    const int32_t width = draw_channels(t, 128);
    ulna_linear_attention_inputs all = {floats(t, *SHAPE(2, tokens, heads, draw(t, 1, 3), depth))};
    all.keys = floats(t, *SHAPE(2, tokens, heads, depth));
    all.values = floats(t, *SHAPE(2, tokens, heads, width));
    all.state = floats(t, *SHAPE(2, heads, depth, width));
    all.decay = t->round & 1 ? floats(t, *SHAPE(2, tokens, heads, depth)) : NULL;
    all.beta = t->round & 2 ? floats(t, *SHAPE(2, tokens, heads)) : NULL;
    const ulna_tensor *outputs[3];
    ulna_add_linear_attention(t->network, NULL, &all, outputs, 3);
    return outputs[t->round % 3];
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"attention", attention, 48},  KERNEL_CASE(broadcasting_attention),
        KERNEL_CASE(long_context),     {"windows", windows, 48},
        KERNEL_CASE(hidden_nan),       {"faint_nan", faint_nan, 8},
        KERNEL_CASE(rotary_embedding), KERNEL_CASE(linear_attention),
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
