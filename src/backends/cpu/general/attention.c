// Float32 attention on the matrix kernels. A task takes a block of one head's queries through both
// products and the softmax, so the scores never leave the cache. Each thread packs the keys and
// values of the head that it is on.
#include "backends/cpu/general/kinds.h"

#include <string.h>
#include <ulna/ops/attention.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET };
enum { MOST_ROWS = 48 }; // a multiple of the usual tile heights

typedef struct heads {
    size_t count, length, depth;
    size_t head_stride, token_stride;
} heads;

// The last three are offsets in a thread's scratch, which starts with the keys.
typedef struct attention {
    heads queries, keys, values, output;
    size_t mask_strides[4];
    size_t panel, blocks, block_rows, score_stride;
    size_t packed_values, scores, mask_row;
} attention;

typedef struct block {
    size_t batch, head, first, rows;
} block;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const bool has_flags = layer->inputs[MASK] && layer->inputs[MASK]->type == ULNA_BOOL;
    return cpu_is_float32(layer, has_flags ? MASK : OFFSET) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static heads heads_of(const ulna_tensor *tensor, int32_t packed_count) {
    const int64_t *dims = tensor->shape.dims;
    if (tensor->shape.rank == 3) {
        const size_t depth = (size_t)(dims[2] / packed_count);
        return (heads){(size_t)packed_count, (size_t)dims[1], depth, depth, (size_t)dims[2]};
    }
    return (heads){(size_t)dims[1], (size_t)dims[2], (size_t)dims[3], (size_t)(dims[2] * dims[3]),
                   (size_t)dims[3]};
}

static float *token_at(const ulna_tensor *tensor, const heads *h, size_t batch, size_t head,
                       size_t token) {
    return (float *)tensor->data + (batch * h->count * h->length * h->depth) +
           (head * h->head_stride) + (token * h->token_stride);
}

static ulna_status plan(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                        ulna_error *error) {
    const ulna_layer *layer = step->layer;
    const ulna_attention_desc *desc = layer->desc;
    attention *a = ulna_cpu_reserve_state(model, step, plan, sizeof *a);
    if (!a) {
        return ulna_out_of_memory(error);
    }
    *a = (attention){heads_of(layer->inputs[QUERIES], desc->query_heads),
                     heads_of(layer->inputs[KEYS], desc->key_value_heads),
                     heads_of(layer->inputs[VALUES], desc->key_value_heads),
                     heads_of(layer->outputs[0], desc->query_heads)};
    const ulna_shape *mask = layer->inputs[MASK] ? &layer->inputs[MASK]->shape : &(ulna_shape){0};
    for (int64_t back = 1, stride = 1; back <= mask->rank;
         stride *= mask->dims[mask->rank - back++]) {
        a->mask_strides[4 - back] = mask->dims[mask->rank - back] == 1 ? 0 : (size_t)stride;
    }
    const size_t lanes = model->kernels.matrix.lanes;
    a->panel = lanes * model->kernels.matrix.panel_vectors;
    a->blocks = ulna_divide_up(a->queries.length, MOST_ROWS);
    a->block_rows = ulna_min_size(a->queries.length, MOST_ROWS);
    a->score_stride =
        ulna_round_up(a->keys.length, lanes) + lanes; // no power of two, for the cache
    a->packed_values = ulna_size_mul(a->score_stride, a->keys.depth);
    a->scores = ulna_size_add(a->packed_values,
                              ulna_size_mul(ulna_round_up(a->values.depth, lanes), a->keys.length));
    a->mask_row = ulna_size_add(a->scores, ulna_size_mul(a->block_rows, a->score_stride));
    plan->thread_scratch =
        ulna_size_mul(ulna_size_add(a->mask_row, a->score_stride), sizeof(float));
    const size_t all_heads = (size_t)layer->outputs[0]->shape.dims[0] * a->queries.count;
    const uint64_t scores = (uint64_t)all_heads * (a->queries.length + 8) * a->keys.length;
    plan->phases[0] =
        (cpu_phase){all_heads * a->blocks, scores * (1 + ((a->keys.depth + a->values.depth) / 16))};
    return ULNA_OK;
}

static void pack_panels(const cpu_tasks *tasks, cpu_matrix from, float *to) {
    const cpu_matrix_kernels *kernels = &tasks->model->kernels.matrix;
    const size_t panel = ((const attention *)tasks->state)->panel;
    for (size_t first = 0; first < from.columns; first += panel) {
        cpu_matrix part = from;
        part.data += first * from.column_stride;
        part.columns = ulna_min_size(panel, from.columns - first);
        kernels->pack(&part, to + (first * from.depth),
                      ulna_round_up(part.columns, kernels->lanes));
    }
}

static void pack_head(const cpu_tasks *tasks, const block *b) {
    const attention *a = tasks->state;
    const size_t head = b->head / (a->queries.count / a->keys.count);
    const size_t number = (b->batch * a->keys.count) + head;
    if (*tasks->memo == number) {
        return;
    }
    float *scratch = tasks->thread_scratch;
    const float *keys = token_at(tasks->layer->inputs[KEYS], &a->keys, b->batch, head, 0);
    const float *values = token_at(tasks->layer->inputs[VALUES], &a->values, b->batch, head, 0);
    pack_panels(tasks, (cpu_matrix){keys, a->keys.depth, a->keys.length, 1, a->keys.token_stride},
                scratch);
    pack_panels(tasks,
                (cpu_matrix){values, a->values.length, a->values.depth, a->values.token_stride, 1},
                scratch + a->packed_values);
    *tasks->memo = number;
}

// The panels were packed `packed_depth` deep, of which the rows may use less.
static void multiply(const cpu_tasks *tasks, cpu_rows rows, const float *panels,
                     size_t packed_depth, cpu_block out) {
    const size_t panel = ((const attention *)tasks->state)->panel;
    const size_t start = 0;
    rows.segments = &start;
    rows.segment_count = 1;
    for (size_t first = 0; first < out.columns; first += panel) {
        const cpu_block part = {out.data + first, out.rows,
                                ulna_min_size(panel, out.columns - first), out.stride};
        tasks->model->kernels.matrix.multiply(
            &(cpu_strip){.a = rows,
                         .panel = panels + (first * packed_depth),
                         .out = part,
                         .finish = {.low = -INFINITY, .high = INFINITY}});
    }
}

static size_t visible_keys(const cpu_tasks *tasks, size_t batch, size_t query) {
    const ulna_tensor *offsets = tasks->layer->inputs[OFFSET];
    const size_t keys = ((const attention *)tasks->state)->keys.length;
    if (!((const ulna_attention_desc *)tasks->layer->desc)->causal) {
        return keys;
    }
    const int64_t offset =
        offsets ? ulna_parameter_at(offsets, ulna_tensor_count(offsets) > 1 ? batch : 0) : 0;
    return (size_t)ulna_clamp_int(ulna_int_add((int64_t)query + 1, offset), 0, (int64_t)keys);
}

// A query's mask as floats to add, or NULL. One that had to be converted serves the whole block if
// all its queries share it.
static const float *mask_of(const cpu_tasks *tasks, const block *b, size_t row) {
    const attention *a = tasks->state;
    const ulna_tensor *mask = tasks->layer->inputs[MASK];
    const size_t *strides = a->mask_strides;
    const size_t start =
        (b->batch * strides[0]) + (b->head * strides[1]) + ((b->first + row) * strides[2]);
    if (!mask || (mask->type == ULNA_FLOAT32 && strides[3])) {
        return mask ? (const float *)mask->data + start : NULL;
    }
    float *converted = (float *)tasks->thread_scratch + a->mask_row;
    const float addends[] = {-INFINITY, 0};
    for (size_t i = 0; (row == 0 || strides[2]) && i < a->keys.length; i++) {
        converted[i] = mask->type == ULNA_FLOAT32
                           ? ((const float *)mask->data)[start]
                           : addends[((const uint8_t *)mask->data)[start + (i * strides[3])] != 0];
    }
    return converted;
}

// Turns scores into weights, and gives the factor that makes each row's add up to 1.
static void weigh_block(const cpu_tasks *tasks, const block *b, size_t keys, float *factors) {
    const attention *a = tasks->state;
    const ulna_attention_desc *desc = tasks->layer->desc;
    const cpu_general_kernels *kernels = &tasks->model->kernels.general;
    const float scale = desc->scale != 0 ? desc->scale : 1 / sqrtf(fmaxf((float)a->keys.depth, 1));
    for (size_t row = 0; row < b->rows; row++) {
        float *scores = (float *)tasks->thread_scratch + a->scores + (row * a->score_stride);
        const size_t count = visible_keys(tasks, b->batch, b->first + row);
        if (desc->softcap != 0) {
            kernels->unary(
                &(ulna_unary_desc){ULNA_SCALED_TANH, desc->softcap, scale / desc->softcap}, scores,
                scores, count);
        }
        const float sum =
            kernels->weigh(scores, mask_of(tasks, b, row), count, desc->softcap != 0 ? 1 : scale);
        factors[row] = sum == 0 ? 0 : 1 / sum;
        if (count < keys) {
            memset(scores + count, 0, (keys - count) * sizeof *scores);
        }
    }
}

static void attend(const cpu_tasks *tasks, const block *b) {
    const attention *a = tasks->state;
    float *scratch = tasks->thread_scratch;
    float *scores = scratch + a->scores;
    const float *queries =
        token_at(tasks->layer->inputs[QUERIES], &a->queries, b->batch, b->head, b->first);
    float *output = token_at(tasks->layer->outputs[0], &a->output, b->batch, b->head, b->first);
    const size_t keys = visible_keys(tasks, b->batch, b->first + b->rows - 1);
    const size_t columns =
        ulna_min_size(ulna_round_up(keys, a->panel), a->keys.length); // whole panels
    float factors[MOST_ROWS];
    pack_head(tasks, b);
    multiply(
        tasks,
        (cpu_rows){.data = queries, .stride = a->queries.token_stride, .depth = a->queries.depth},
        scratch, a->keys.depth, (cpu_block){scores, b->rows, columns, a->score_stride});
    weigh_block(tasks, b, keys, factors);
    multiply(tasks, (cpu_rows){.data = scores, .stride = a->score_stride, .depth = keys},
             scratch + a->packed_values, a->keys.length,
             (cpu_block){output, b->rows, a->output.depth, a->output.token_stride});
    for (size_t row = 0; row < b->rows; row++, output += a->output.token_stride) {
        tasks->model->kernels.general.unary(&(ulna_unary_desc){ULNA_LINEAR, factors[row]}, output,
                                            output, a->output.depth);
    }
}

static void run(const cpu_tasks *tasks) {
    const attention *a = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t head = task / a->blocks;
        const size_t first = task % a->blocks * a->block_rows;
        attend(tasks, &(block){head / a->queries.count, head % a->queries.count, first,
                               ulna_min_size(a->block_rows, a->queries.length - first)});
    }
}

const cpu_kind ulna_cpu_attention = {"attention", ULNA_OP_ATTENTION, supports, .plan = plan,
                                     .run = run};
