// Float32 attention. A task takes a block of one head's queries.
#include "backends/cpu/registry.h"

#include <math.h>
#include <ulna/ops/attention.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET };

typedef struct heads {
    size_t count, length, depth;
    size_t head_stride;
    size_t batch_stride, token_stride; // 0 for a size of 1, which may stretch
} heads;

typedef struct attention {
    const ulna_step *step;
    heads queries, keys, values, output;
    size_t mask_strides[4];
    size_t blocks; // of each head
} attention;

typedef struct block {
    size_t batch, head, first, count;
} block;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const bool has_flags = layer->inputs[MASK] && layer->inputs[MASK]->type == ULNA_BOOL;
    return cpu_is_float32(layer, has_flags ? MASK : OFFSET) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static heads heads_of(const ulna_tensor *tensor, int32_t packed_count) {
    const int64_t *dims = tensor->shape.dims;
    const bool is_packed = tensor->shape.rank == 3;
    const size_t row = (size_t)dims[tensor->shape.rank - 1];
    heads h = {.count = (size_t)(is_packed ? packed_count : dims[1]),
               .length = (size_t)dims[tensor->shape.rank - 2]};
    h.depth = is_packed ? row / h.count : row;
    h.batch_stride = dims[0] == 1 ? 0 : h.count * h.length * h.depth;
    h.head_stride = is_packed ? h.depth : h.length * h.depth;
    h.token_stride = h.length == 1 ? 0 : row;
    return h;
}

// Keys or values that lie in a state have room behind each matrix.
static heads with_pitch(heads h, const ulna_tensor *tensor, size_t pitch) {
    const bool is_packed = tensor->shape.rank == 3;
    if (pitch) {
        h.head_stride = is_packed ? h.head_stride : pitch;
        h.batch_stride = h.batch_stride ? (is_packed ? 1 : h.count) * pitch : 0;
    }
    return h;
}

static size_t scratch_floats(const attention *a, size_t block_queries) {
    const size_t rows = ulna_size_add(ulna_round_up(a->keys.depth, 16) + CPU_ATTENTION_CHUNK,
                                      ulna_round_up(a->values.depth, 16));
    return ulna_max_size(ulna_size_mul(rows, block_queries), ulna_round_up(a->values.length, 16));
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    const ulna_attention_desc *desc = layer->desc;
    attention *a = ulna_cpu_reserve_state(plan, sizeof *a);
    ULNA_NEED_MEMORY(a, plan->error);
    *a = (attention){plan->step, heads_of(layer->inputs[QUERIES], desc->query_heads),
                     heads_of(layer->inputs[KEYS], desc->key_value_heads),
                     heads_of(layer->inputs[VALUES], desc->key_value_heads),
                     heads_of(layer->outputs[0], desc->query_heads)};
    const ulna_shape *mask = layer->inputs[MASK] ? &layer->inputs[MASK]->shape : &(ulna_shape){0};
    for (int64_t back = 1, stride = 1; back <= mask->rank;
         stride *= mask->dims[mask->rank - back++]) {
        a->mask_strides[4 - back] = mask->dims[mask->rank - back] == 1 ? 0 : (size_t)stride;
    }
    const size_t block_queries = plan->model->kernels.attention_queries;
    a->blocks = ulna_divide_up(a->output.length, block_queries);
    plan->thread_scratch = ulna_size_mul(scratch_floats(a, block_queries), sizeof(float));
    const size_t all_heads = (size_t)layer->outputs[0]->shape.dims[0] * a->output.count;
    const uint64_t scores = (uint64_t)all_heads * (a->output.length + 2) * a->values.length;
    plan->phases[0] =
        (cpu_phase){all_heads * a->blocks, scores * (1 + ((a->keys.depth + a->values.depth) / 24))};
    return ULNA_OK;
}

// A block counts in the output's heads, of which each of `h` serves a run.
static cpu_tokens tokens_of(const attention *a, const ulna_tensor *tensor, const heads *h,
                            const block *b) {
    float *data = tensor->data;
    const size_t head = b->head / (a->output.count / h->count);
    const size_t start =
        (b->batch * h->batch_stride) + (head * h->head_stride) + (b->first * h->token_stride);
    return (cpu_tokens){data + start, b->count, h->depth, h->token_stride};
}

static cpu_mask mask_of(const ulna_layer *layer, const size_t strides[4], const block *b) {
    const ulna_tensor *mask = layer->inputs[MASK];
    const float hidden_score = ((const ulna_attention_desc *)layer->desc)->hidden_score;
    const size_t start = (b->batch * strides[0]) + (b->head * strides[1]) + (b->first * strides[2]);
    cpu_mask part = {.query_stride = strides[2],
                     .key_stride = strides[3],
                     .hidden_score = hidden_score != 0 ? hidden_score : -INFINITY};
    if (mask && mask->type == ULNA_BOOL) {
        part.flags = (const uint8_t *)mask->data + start;
    } else if (mask) {
        part.addends = (const float *)mask->data + start;
    }
    return part;
}

static int64_t reach_of(const ulna_layer *layer, const block *b, size_t keys) {
    const ulna_tensor *offsets = layer->inputs[OFFSET];
    if (!((const ulna_attention_desc *)layer->desc)->causal) {
        return (int64_t)keys;
    }
    const int64_t offset =
        offsets ? ulna_parameter_at(offsets, ulna_tensor_count(offsets) > 1 ? b->batch : 0) : 0;
    return ulna_clamp_int(ulna_int_add((int64_t)b->first + 1, offset), -(int64_t)b->count,
                          (int64_t)keys);
}

static void attend(const cpu_tasks *tasks, const block *b) {
    const attention *a = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const ulna_attention_desc *desc = layer->desc;
    const block past = {b->batch, b->head, 0, a->values.length};
    const heads keys = with_pitch(a->keys, layer->inputs[KEYS], a->step->key_pitch);
    const heads values = with_pitch(a->values, layer->inputs[VALUES], a->step->value_pitch);
    tasks->model->kernels.attend(&(cpu_attention){
        .queries = tokens_of(a, layer->inputs[QUERIES], &a->queries, b),
        .keys = tokens_of(a, layer->inputs[KEYS], &keys, &past),
        .values = tokens_of(a, layer->inputs[VALUES], &values, &past),
        .output = tokens_of(a, layer->outputs[0], &a->output, b),
        .mask = mask_of(layer, a->mask_strides, b),
        .reach = reach_of(layer, b, past.count),
        .scale = desc->scale != 0 ? desc->scale : 1 / sqrtf(fmaxf((float)a->keys.depth, 1)),
        .softcap = desc->softcap,
        .scratch = tasks->thread_scratch,
    });
}

static void run(const cpu_tasks *tasks) {
    const attention *a = tasks->state;
    const size_t most = tasks->model->kernels.attention_queries;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t head = task / a->blocks;
        const size_t first = task % a->blocks * most;
        attend(tasks, &(block){head / a->output.count, head % a->output.count, first,
                               ulna_min_size(most, a->output.length - first)});
    }
}

const cpu_implementation ulna_cpu_attention = {
    .name = "attention",
    .ops = {ULNA_OP_ATTENTION},
    .supports = supports,
    .plan = plan,
    .run = run,
};
