// Attention in float32, whose keys and values may be stored as float16.
//
// The heads that share their keys and values are a group, and its queries are taken token by token.
// A task has a block of a group's queries. Where those are too few to keep threads busy, it has
// only a part of the keys, and the parts are merged afterwards. They depend on the shapes alone, so
// the results are the same on any number of threads.
#include "backends/cpu/registry.h"

#include <math.h>
#include <ulna/ops/attention.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET };
enum { SUMMARIZING, ATTENDING, MERGING };

enum {
    // How many tasks are wanted, and the fewest keys for which a part's own cost is under 5%.
    DECODE_TASKS = 96,
    DECODE_PART = 2 * CPU_ATTENTION_CHUNK,
    PREFILL_TASKS = 32,
    PREFILL_PART = 8 * CPU_ATTENTION_CHUNK,
    BLOCKS_PER_THREAD = 4,
    // Summaries grow by this many, so a growing cache seldom needs more scratch.
    SUMMARY_CHUNKS = 128,
};

typedef struct heads {
    size_t count, length, depth;
    size_t batch_stride, head_stride, token_stride; // 0 for a size of 1, which may stretch
} heads;

typedef struct mask_layout {
    cpu_mask format;
    size_t row_bytes;
    size_t strides[3];    // in rows, for the batch, the heads and the queries
    size_t summary_bytes; // of each row, or 0 if there are no summaries
} mask_layout;

// The shared scratch holds the summaries, and then the results of each group's parts. A thread's
// holds the kernel's own, and then the list of a block's queries.
typedef struct attention {
    const ulna_step *step;
    heads queries, keys, values, output;
    mask_layout mask;
    float scale;
    size_t groups, group_heads, group_queries;
    bool decodes;
    size_t blocks, block_queries; // of each group
    size_t parts, part_keys;
    size_t results_start, queries_start; // in bytes
} attention;

static bool is_readable(const ulna_tensor *tokens) {
    return tokens->type == ULNA_FLOAT32 || tokens->type == ULNA_FLOAT16;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *mask = layer->inputs[MASK];
    return cpu_supports_if(cpu_is_float32(layer, KEYS) && is_readable(layer->inputs[KEYS]) &&
                           is_readable(layer->inputs[VALUES]) &&
                           (!mask || mask->type == ULNA_BOOL || mask->type == ULNA_FLOAT32));
}

// ---- Planning

static heads heads_of(const ulna_tensor *tensor, int32_t packed_count) {
    const int64_t *dims = tensor->shape.dims;
    const bool is_packed = tensor->shape.rank == 3;
    const size_t row = (size_t)dims[tensor->shape.rank - 1];
    heads h = {.count = (size_t)(is_packed ? packed_count : dims[1]),
               .length = (size_t)dims[tensor->shape.rank - 2]};
    h.depth = is_packed ? row / h.count : row;
    h.batch_stride = dims[0] == 1 ? 0 : h.count * h.length * h.depth;
    h.head_stride = h.count == 1 ? 0 : h.depth * (is_packed ? 1 : h.length);
    h.token_stride = h.length == 1 ? 0 : row;
    return h;
}

static void plan_mask(cpu_plan *plan, attention *a) {
    const ulna_tensor *tensor = plan->layer->inputs[MASK];
    const float hidden_score = ((const ulna_attention_desc *)plan->layer->desc)->hidden_score;
    const size_t width = (size_t)ulna_dim_from_end(&tensor->shape, 1);
    mask_layout *mask = &a->mask;
    mask->format = (cpu_mask){.is_bool = tensor->type == ULNA_BOOL,
                              .stride = width > 1,
                              .hidden_score = hidden_score != 0 ? hidden_score : -INFINITY};
    mask->row_bytes = width * (mask->format.is_bool ? 1 : sizeof(float));
    size_t rows = 1;
    for (int32_t back = 2; back <= 4; back++) {
        const size_t size = (size_t)ulna_dim_from_end(&tensor->shape, back);
        mask->strides[4 - back] = size == 1 ? 0 : rows;
        rows *= size;
    }
    // Within one chunk there is little to skip, which pays only if many queries share the row.
    if (width > CPU_ATTENTION_CHUNK || (width > 1 && !mask->strides[2])) {
        const size_t chunks = ulna_divide_up(width, CPU_ATTENTION_CHUNK);
        const size_t room = a->output.length > 1 ? sizeof(size_t) : SUMMARY_CHUNKS;
        mask->summary_bytes = sizeof(cpu_mask_summary) + ulna_round_up(chunks, room);
        a->results_start = ulna_size_mul(rows, mask->summary_bytes);
        plan->phases[SUMMARIZING] = (cpu_phase){rows, (uint64_t)rows * (32 + (width / 4))};
    }
}

static size_t result_floats(const attention *a) {
    return CPU_PART_OUTPUTS + a->values.depth;
}

// Returns the most parts that there are at any length.
static size_t cut_into_tasks(const cpu_model *model, attention *a) {
    const size_t panel = a->decodes ? a->group_queries : model->kernels.attention.panel;
    const size_t panels = a->groups * ulna_divide_up(a->group_queries, panel);
    const size_t spare =
        model->threads > 1 ? panels / (BLOCKS_PER_THREAD * model->threads) : panels;
    a->block_queries = panel * ulna_max_size(ulna_min_size(spare, CPU_ATTENTION_PANELS), 1);
    a->block_queries = ulna_min_size(a->block_queries, ulna_round_up(a->group_queries, panel));
    a->blocks = ulna_divide_up(a->group_queries, a->block_queries);

    const size_t wanted = (a->decodes ? DECODE_TASKS : PREFILL_TASKS) / panels;
    const size_t most_parts = ulna_max_size(ulna_min_size(wanted, CPU_ATTENTION_PARTS), 1);
    const size_t even =
        ulna_round_up(ulna_divide_up(a->values.length, most_parts), CPU_ATTENTION_CHUNK);
    a->part_keys = ulna_max_size(even, a->decodes ? DECODE_PART : PREFILL_PART);
    a->parts = ulna_max_size(ulna_divide_up(a->values.length, a->part_keys), 1);
    return most_parts;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_attention_desc *desc = layer->desc;
    attention *a = ulna_cpu_reserve_state(plan, sizeof *a);
    ULNA_NEED_MEMORY(a, plan->error);
    *a = (attention){.step = plan->step,
                     .queries = heads_of(layer->inputs[QUERIES], desc->query_heads),
                     .keys = heads_of(layer->inputs[KEYS], desc->key_value_heads),
                     .values = heads_of(layer->inputs[VALUES], desc->key_value_heads),
                     .output = heads_of(layer->outputs[0], desc->query_heads)};
    a->scale = desc->scale != 0 ? desc->scale : 1 / sqrtf(fmaxf((float)a->keys.depth, 1));
    if (layer->inputs[MASK]) {
        plan_mask(plan, a);
    }
    const size_t key_heads = ulna_max_size(a->keys.count, a->values.count);
    a->groups = (size_t)layer->outputs[0]->shape.dims[0] * key_heads;
    a->group_heads = a->output.count / key_heads;
    a->group_queries = a->group_heads * a->output.length;
    // `decode` adds across lanes for each score, which short keys do not make up for.
    a->decodes = a->group_queries <=
                 (size_t)ulna_clamp_int((int64_t)a->keys.depth / 4, 2, CPU_DECODED_QUERIES);
    const size_t most_parts = cut_into_tasks(plan->model, a);

    // One token at a time, the scratch is the same at every length.
    const size_t queries = a->groups * a->group_queries;
    const size_t parts = a->output.length == 1 ? most_parts : a->parts;
    const size_t results = parts > 1 ? ulna_size_mul(queries * parts, result_floats(a)) : 0;
    plan->shared_scratch = ulna_size_add(a->results_start, ulna_size_mul(results, sizeof(float)));
    a->queries_start = ulna_size_mul(
        cpu_attention_scratch(a->block_queries, a->keys.depth, a->values.depth), sizeof(float));
    plan->thread_scratch = ulna_size_add(a->queries_start, a->block_queries * sizeof(cpu_query));

    // Fetching a key and its value takes as long as a few queries take to use them.
    const uint64_t scores = (uint64_t)a->groups * (a->group_queries + 4) * a->values.length;
    plan->phases[ATTENDING] = (cpu_phase){a->groups * a->blocks * a->parts,
                                          scores * (1 + ((a->keys.depth + a->values.depth) / 24))};
    if (a->parts > 1) {
        plan->phases[MERGING] = (cpu_phase){queries, results / parts * a->parts / 4};
    }
    return ULNA_OK;
}

// ---- Running

// A query, counted in the output.
typedef struct place {
    size_t batch, head, token;
} place;

static place place_of(const attention *a, size_t group, size_t query) {
    const size_t head = (group * a->group_heads) + (query % a->group_heads);
    return (place){head / a->output.count, head % a->output.count, query / a->group_heads};
}

static size_t start_of(const heads *h, place at) {
    return (at.batch * h->batch_stride) + (at.head * h->head_stride) + (at.token * h->token_stride);
}

// Keys or values that lie in a state have room behind each matrix.
static inline cpu_tokens tokens_of(const attention *a, const ulna_tensor *tensor, const heads *h,
                                   size_t pitch, place at) {
    const size_t batch = h->batch_stride ? at.batch : 0;
    const size_t head = h->head_stride ? at.head / a->group_heads : 0;
    size_t start = start_of(h, (place){batch, head});
    if (pitch) {
        start = tensor->shape.rank == 3 ? (batch * pitch) + (head * h->depth)
                                        : ((batch * h->count) + head) * pitch;
    }
    const bool is_half = tensor->type == ULNA_FLOAT16;
    const char *data = tensor->data;
    return (cpu_tokens){data + (start * (is_half ? sizeof(cpu_half) : sizeof(float))), h->depth,
                        h->token_stride, is_half};
}

static const void *mask_row(const cpu_tasks *tasks, size_t row) {
    const attention *a = tasks->state;
    return (const char *)tasks->layer->inputs[MASK]->data + (row * a->mask.row_bytes);
}

static cpu_mask_summary *summary_of(const cpu_tasks *tasks, size_t row) {
    const attention *a = tasks->state;
    return (cpu_mask_summary *)((char *)tasks->shared_scratch + (row * a->mask.summary_bytes));
}

static float *output_at(const cpu_tasks *tasks, place at) {
    const attention *a = tasks->state;
    return (float *)tasks->layer->outputs[0]->data + start_of(&a->output, at);
}

static float *result_of(const cpu_tasks *tasks, size_t group, size_t part, size_t query) {
    const attention *a = tasks->state;
    const size_t index = (((group * a->parts) + part) * a->group_queries) + query;
    return (float *)((char *)tasks->shared_scratch + a->results_start) + (index * result_floats(a));
}

static int64_t offset_of(const ulna_layer *layer, size_t batch) {
    const ulna_tensor *offsets = layer->inputs[OFFSET];
    if (!((const ulna_attention_desc *)layer->desc)->causal) {
        return INT64_MAX;
    }
    return offsets ? ulna_parameter_at(offsets, ulna_tensor_count(offsets) > 1 ? batch : 0) : 0;
}

static void give_mask(const cpu_tasks *tasks, place at, cpu_query *query) {
    const mask_layout *mask = &((const attention *)tasks->state)->mask;
    const size_t row = (at.batch * mask->strides[0]) + (at.head * mask->strides[1]) +
                       (at.token * mask->strides[2]);
    const cpu_mask_summary *summary = mask->summary_bytes ? summary_of(tasks, row) : NULL;
    query->mask = mask_row(tasks, row);
    if (summary && summary->first < query->visible) {
        query->chunks = summary->chunks;
        query->visible = ulna_min_size(query->visible, summary->end);
    }
}

// Those of a group from `at` on.
static void list_queries(const cpu_tasks *tasks, place at, cpu_query *restrict queries,
                         size_t count) {
    const attention *a = tasks->state;
    const float *data = tasks->layer->inputs[QUERIES]->data;
    const int64_t keys = (int64_t)a->values.length;
    const int64_t reach = ulna_min_int(offset_of(tasks->layer, at.batch), keys) + 1;
    const size_t first_head = at.head - (at.head % a->group_heads);
    for (size_t i = 0; i < count; i++) {
        queries[i] =
            (cpu_query){.data = data + start_of(&a->queries, at),
                        .output = output_at(tasks, at),
                        .visible = (size_t)ulna_clamp_int(reach + (int64_t)at.token, 0, keys)};
        if (tasks->layer->inputs[MASK]) {
            give_mask(tasks, at, &queries[i]);
        }
        if (++at.head == first_head + a->group_heads) {
            at = (place){at.batch, first_head, at.token + 1};
        }
    }
}

// A few queries past whole vectors, such as a class token, are not worth a vector of their own.
static void run_kernels(const cpu_tasks *tasks, cpu_attention *job) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const size_t rest = job->count % kernels->lanes;
    size_t decoded = rest <= kernels->lanes / 4 ? rest : 0;
    decoded = ((const attention *)tasks->state)->decodes ? job->count : decoded;
    job->count -= decoded;
    if (job->count) {
        kernels->attention.prefill(job);
    }
    job->queries += job->count;
    job->count = decoded;
    if (job->count) {
        kernels->attention.decode(job);
    }
}

// A hidden value has a weight of 0, which does not stop an infinity or NaN in it.
static void redo_without_hidden_values(const cpu_tasks *tasks, cpu_attention *job,
                                       cpu_query *query) {
    job->queries = query;
    job->count = 1;
    job->skips_hidden = true;
    tasks->model->kernels.attention.decode(job);
}

static void attend(const cpu_tasks *tasks, size_t group, size_t first, size_t part) {
    const attention *a = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const place at = place_of(a, group, first);
    const size_t count = ulna_min_size(a->block_queries, a->group_queries - first);
    cpu_query *queries = (cpu_query *)((char *)tasks->thread_scratch + a->queries_start);
    cpu_attention job = {
        .queries = queries,
        .count = count,
        .keys = tokens_of(a, layer->inputs[KEYS], &a->keys, a->step->key_pitch, at),
        .values = tokens_of(a, layer->inputs[VALUES], &a->values, a->step->value_pitch, at),
        .first = part * a->part_keys,
        .end = (part + 1) * a->part_keys,
        .mask = a->mask.format,
        .scale = a->scale,
        .softcap = ((const ulna_attention_desc *)layer->desc)->softcap,
        .scratch = tasks->thread_scratch,
    };
    list_queries(tasks, at, queries, count);
    for (size_t i = 0; a->parts > 1 && i < count; i++) {
        queries[i].output = result_of(tasks, group, part, first + i) + CPU_PART_OUTPUTS;
    }
    run_kernels(tasks, &job);
    for (cpu_query *query = queries; query < queries + count; query++) {
        if (!query->is_finite) {
            redo_without_hidden_values(tasks, &job, query);
        }
        if (a->parts > 1) {
            float *result = query->output - CPU_PART_OUTPUTS;
            result[CPU_PART_LARGEST] = query->largest;
            result[CPU_PART_TOTAL] = query->total;
        }
    }
}

static void merge(const cpu_tasks *tasks, size_t group, size_t query) {
    const attention *a = tasks->state;
    tasks->model->kernels.attention.merge(&(cpu_attention_parts){
        .results = result_of(tasks, group, 0, query),
        .count = a->parts,
        .stride = a->group_queries * result_floats(a),
        .depth = a->values.depth,
        .output = output_at(tasks, place_of(a, group, query)),
    });
}

static void run(const cpu_tasks *tasks) {
    const attention *a = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (tasks->phase == SUMMARIZING) {
            tasks->model->kernels.attention.summarize(&a->mask.format, mask_row(tasks, task),
                                                      a->values.length, summary_of(tasks, task));
        } else if (tasks->phase == ATTENDING) {
            const size_t block = task / a->parts;
            attend(tasks, block / a->blocks, block % a->blocks * a->block_queries, task % a->parts);
        } else {
            merge(tasks, task / a->group_queries, task % a->group_queries);
        }
    }
}

const cpu_implementation ulna_cpu_attention = {
    .name = "attention",
    .ops = {ULNA_OP_ATTENTION},
    .supports = supports,
    .plan = plan,
    .run = run,
};
