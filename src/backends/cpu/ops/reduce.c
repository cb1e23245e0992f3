// Reductions over any axes, and global pooling. Adjacent axes that are both kept or both reduced
// count as one, which leaves, from the inside out: kept columns, a reduced length, kept lines, and
// perhaps more of both. A task makes a tile of results: some whole lines, or some columns of
// one. Where tiles are few, tasks also share out the terms, and a second phase joins their parts.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/ops/planes.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/pooling.h>
#include <ulna/ops/reducing.h>

// A chunk is the terms of one call of the kernel. They are summed apart before they join the total,
// which keeps long sums accurate.
#define CHUNK_BYTES ((size_t)32768)
#define TILE_COLUMN_BYTES ((size_t)4096)
#define VECTOR_BYTES ((size_t)64) // the widest

enum { ENOUGH_TASKS = 64, LEAST_SHARE = 4 };   // the second in chunks
enum { SHORT_ROW = 8 };                        // up to which rows are transposed into columns
enum { WIDENED, TRANSPOSED, TOTALS, BUFFERS }; // in a thread's scratch

typedef struct outer_axes {
    size_t count, positions;
    size_t lengths[ULNA_MAX_RANK], strides[ULNA_MAX_RANK];
} outer_axes;

typedef struct reduction {
    cpu_folding folding;
    bool averages;
    ulna_type type; // of the totals
    size_t terms;   // of each result
    size_t columns, length, lines;
    outer_axes kept, reduced;
    size_t tile_columns, tile_lines, chunk_length;
    size_t tiles, chunks, shares;
} reduction;

typedef struct tile {
    size_t lines, columns;
    size_t start, output_start;
} tile;

// 0 for a pooling that is no reduction.
static ulna_reduction function_of(const ulna_layer *head) {
    if (head->op == ULNA_OP_REDUCE) {
        return ((const ulna_reduce_desc *)head->desc)->function;
    }
    const ulna_pool_desc *desc = head->desc;
    if (!desc->global || desc->function > ULNA_POOL_AVERAGE) {
        return 0;
    }
    return desc->function == ULNA_POOL_MAX ? ULNA_REDUCE_MAX : ULNA_REDUCE_MEAN;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_layer *head = ulna_cpu_unwrap_pool(layer);
    const ulna_reduction function = head ? function_of(head) : 0;
    if (!function) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_tensor *x = head->inputs[0];
    const ulna_tensor *y = head->outputs[0];
    const bool adds = function <= ULNA_REDUCE_MEAN;
    const bool picks = !adds && function != ULNA_REDUCE_PRODUCT;
    if (ulna_is_quantized(x) && adds) {
        return cpu_supports_if(cpu_keeps_order(x) && cpu_keeps_order(y));
    }
    const bool has_kernel = picks || (x->type != ULNA_BOOL && !ulna_is_quantized(x));
    return cpu_supports_if(has_kernel && ulna_cpu_key_type(x) && ulna_same_encoding(x, y));
}

// ---- Planning

static void add_outer_axis(outer_axes *axes, size_t length, size_t stride) {
    axes->lengths[axes->count] = length;
    axes->strides[axes->count++] = stride;
    axes->positions *= length;
}

static void read_axes(const ulna_shape *shape, unsigned mask, reduction *r) {
    size_t runs[ULNA_MAX_RANK + 3] = {1, 1, 1}; // the even ones are kept
    size_t last = 0;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] != 1 && (mask >> axis & 1) != last % 2) {
            runs[++last] = 1;
        }
        runs[last] *= (size_t)shape->dims[axis];
    }
    r->columns = runs[0];
    r->length = runs[1];
    r->lines = runs[2];
    r->kept.positions = r->reduced.positions = 1;
    size_t stride = r->columns * r->length * r->lines;
    for (size_t i = 3; i <= last; stride *= runs[i++]) {
        add_outer_axis(i % 2 ? &r->reduced : &r->kept, runs[i], stride);
    }
    r->terms = r->length * r->reduced.positions;
}

static void choose_arithmetic(const ulna_layer *head, reduction *r) {
    static const cpu_folding foldings[] = {
        [ULNA_REDUCE_SUM] = CPU_SUM, [ULNA_REDUCE_MEAN] = CPU_SUM,
        [ULNA_REDUCE_MIN] = CPU_MIN, [ULNA_REDUCE_MAX] = CPU_MAX,
        [ULNA_REDUCE_ANY] = CPU_MAX, [ULNA_REDUCE_PRODUCT] = CPU_PRODUCT,
        [ULNA_REDUCE_ALL] = CPU_MIN};
    const ulna_tensor *x = head->inputs[0];
    const size_t bits = ulna_type_bits(x->type);
    r->folding = foldings[function_of(head)];
    r->averages = function_of(head) == ULNA_REDUCE_MEAN;
    if (head->op == ULNA_OP_POOL && r->folding == CPU_MAX) { // an empty window gives 0
        const cpu_folding maximum = ulna_type_is_float(x->type) ? CPU_POOL_MAX : CPU_MAX;
        r->folding = r->terms ? maximum : CPU_SUM;
    }
    if (ulna_type_is_float(x->type)) { // a part of a product may be out of float32's range
        r->type = r->folding == CPU_PRODUCT ? ULNA_FLOAT64 : x->type;
    } else if (r->folding >= CPU_MIN && bits == 8) {
        r->type = x->type == ULNA_BOOL ? ULNA_UINT8 : x->type;
    } else {
        const bool may_wrap = !r->averages && !ulna_is_quantized(x);
        const bool fits = may_wrap || (bits < 32 && r->terms < (size_t)1 << (31 - bits));
        r->type = fits ? ulna_cpu_key_type(&(ulna_tensor){.type = x->type}) : ULNA_INT64;
    }
}

static void cut_into_tasks(reduction *r) {
    const size_t size = cpu_size_of(r->type);
    const size_t length = ulna_max_size(r->length, 1);
    r->tile_columns = ulna_min_size(r->columns, TILE_COLUMN_BYTES / size);
    r->chunk_length = CHUNK_BYTES / size / r->tile_columns;
    r->tile_lines = r->tile_columns < r->columns ? 1 : ulna_max_size(r->chunk_length / length, 1);
    r->tiles = ulna_divide_up(r->columns, r->tile_columns) *
               ulna_divide_up(r->lines, r->tile_lines) * r->kept.positions;
    r->chunks = ulna_divide_up(r->length, r->chunk_length) * r->reduced.positions;
    r->shares = ulna_max_size(ulna_min_size(ENOUGH_TASKS / r->tiles, r->chunks / LEAST_SHARE), 1);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    reduction *r = ulna_cpu_reserve_state(plan, sizeof *r);
    ULNA_NEED_MEMORY(r, plan->error);
    if (layer->op == ULNA_OP_REDUCE) {
        read_axes(shape, ulna_listed_axes(shape, layer->inputs[1]), r);
    } else {
        const unsigned spatial = (1U << (shape->rank - 2)) - 1;
        read_axes(shape, spatial << (layer->op == ULNA_OP_FUSED ? 2 : 1), r);
    }
    const size_t results = ulna_tensor_count(layer->outputs[0]);
    if (!results) {
        return ULNA_OK;
    }
    choose_arithmetic(ulna_cpu_unwrap_pool(layer), r);
    cut_into_tasks(r);
    const size_t parts = r->shares > 1 ? r->shares * results : 0;
    plan->thread_scratch = BUFFERS * CHUNK_BYTES;
    plan->shared_scratch = parts * cpu_size_of(r->type);
    plan->phases[0] = (cpu_phase){r->tiles * r->shares, ulna_tensor_bytes(layer->inputs[0]) / 16};
    plan->phases[1] = (cpu_phase){parts ? r->tiles : 0, parts / 4};
    return ULNA_OK;
}

// ---- Running

static void *buffer_at(const cpu_tasks *tasks, size_t index) {
    return (char *)tasks->thread_scratch + (index * CHUNK_BYTES);
}

static size_t offset_at(const outer_axes *axes, size_t position) {
    size_t offset = 0;
    for (size_t i = 0; i < axes->count; position /= axes->lengths[i++]) {
        offset += position % axes->lengths[i] * axes->strides[i];
    }
    return offset;
}

static tile tile_at(const reduction *r, size_t index) {
    const size_t across = ulna_divide_up(r->columns, r->tile_columns);
    const size_t down = ulna_divide_up(r->lines, r->tile_lines);
    const size_t column = index % across * r->tile_columns;
    const size_t line = index / across % down * r->tile_lines;
    const size_t outer = index / across / down;
    return (tile){ulna_min_size(r->tile_lines, r->lines - line),
                  ulna_min_size(r->tile_columns, r->columns - column),
                  offset_at(&r->kept, outer) + (line * r->length * r->columns) + column,
                  (((outer * r->lines) + line) * r->columns) + column};
}

// Points the fold at a dense copy of its terms, in the totals' type.
static void widen_terms(const cpu_tasks *tasks, cpu_line_fold *fold) {
    const reduction *r = tasks->state;
    const ulna_type type = tasks->layer->inputs[0]->type;
    const size_t runs = fold->width < fold->tap_step ? fold->taps : 1;
    const size_t count = fold->loop.count * fold->taps * fold->width / runs;
    char *widened = buffer_at(tasks, WIDENED);
    for (size_t i = 0; i < runs; i++) {
        ulna_cpu_cast_elements(&tasks->model->kernels, type,
                               (const char *)fold->x + (i * fold->tap_step * cpu_size_of(type)),
                               r->type, widened + (i * count * cpu_size_of(r->type)), count);
    }
    fold->x = widened;
    fold->tap_step = fold->width;
}

// A few columns would leave lanes idle, so several rows go side by side and are folded after.
static void fold_few_columns(const cpu_tasks *tasks, const cpu_line_fold *whole, size_t abreast) {
    const reduction *r = tasks->state;
    void (*kernel)(const cpu_line_fold *) = tasks->model->kernels.of_type[r->type].fold;
    const size_t size = cpu_size_of(r->type);
    const size_t wide = abreast * whole->width;
    const size_t rows = whole->taps / abreast;
    void *parts = buffer_at(tasks, TRANSPOSED);
    for (size_t line = 0; line < whole->loop.count; line++) {
        const char *x = (const char *)whole->x + (line * whole->loop.x_step * size);
        kernel(&(cpu_line_fold){r->folding, x, parts, wide, rows, wide, {1}, 1});
        cpu_line_fold fold = *whole;
        fold.x = parts;
        fold.y = (char *)whole->y + (line * whole->width * size);
        fold.taps = abreast;
        fold.loop.count = 1;
        kernel(&fold);
        fold.x = x + (rows * wide * size);
        fold.taps = whole->taps % abreast;
        fold.accumulates = true;
        kernel(&fold);
    }
}

static void fold_chunk(const cpu_tasks *tasks, cpu_line_fold fold) {
    const reduction *r = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_type type = tasks->layer->inputs[0]->type;
    const size_t size = cpu_size_of(r->type);
    if (type != r->type && type != ULNA_BOOL) {
        widen_terms(tasks, &fold);
    }
    const size_t abreast = VECTOR_BYTES / size;
    if (r->columns > 1 && r->columns < 2 * abreast && fold.taps >= 4 * abreast) {
        fold_few_columns(tasks, &fold, abreast);
        return;
    }
    if (r->columns == 1 && r->length <= SHORT_ROW) {
        void *transposed = buffer_at(tasks, TRANSPOSED);
        cpu_transpose_rows(kernels, &(cpu_block){(void *)fold.x, fold.loop.count, fold.taps}, size,
                           transposed);
        fold.x = transposed;
        fold.width = fold.tap_step = fold.loop.count;
        fold.loop.count = 1;
    }
    kernels->of_type[r->type].fold(&fold);
}

static void fold_share(const cpu_tasks *tasks, const tile *at, size_t share, void *totals) {
    const reduction *r = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const size_t along = ulna_divide_up(r->length, r->chunk_length);
    cpu_line_fold fold = {.folding = r->folding,
                          .x = totals, // until there are terms
                          .y = totals,
                          .width = at->columns,
                          .tap_step = r->columns,
                          .loop = {at->lines, r->length * r->columns, at->columns},
                          .scale = r->averages && r->terms ? 1 / (double)r->terms : 1};
    if (!r->chunks) {
        fold.loop.x_step = 0;
        tasks->model->kernels.of_type[r->type].fold(&fold);
    }
    const size_t end = (share + 1) * r->chunks / r->shares;
    for (size_t chunk = share * r->chunks / r->shares; chunk < end; chunk++) {
        const size_t first = chunk % along * r->chunk_length;
        const size_t start =
            at->start + offset_at(&r->reduced, chunk / along) + (first * r->columns);
        fold.x = (const char *)x->data + (start * cpu_element_size(x));
        fold.taps = ulna_min_size(r->chunk_length, r->length - first);
        fold_chunk(tasks, fold);
        fold.accumulates = true;
    }
}

// What an integer total stands for in the output.
static int64_t stored_total(const reduction *r, const ulna_layer *head, int64_t total) {
    const ulna_tensor *x = head->inputs[0];
    const ulna_tensor *y = head->outputs[0];
    const int64_t divisor = r->averages && r->terms ? (int64_t)r->terms : 1;
    const ulna_range range = ulna_type_range(y->type);
    if (r->folding >= CPU_MIN) { // of no terms
        return ulna_clamp_int(total, range.min, range.max);
    }
    if (!ulna_is_quantized(x)) {
        return total / divisor;
    }
    const int64_t steps = total - ((int64_t)r->terms * cpu_zero_point(x));
    const float factor = ulna_sum_factor(cpu_scale(x), cpu_scale(y), divisor);
    return ulna_round_to_stored((float)steps * factor, cpu_zero_point(y), range);
}

static void store_totals(const cpu_tasks *tasks, const tile *at, void *totals) {
    const reduction *r = tasks->state;
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t count = at->lines * at->columns;
    const bool needs_more = r->folding >= CPU_MIN ? !r->terms : r->averages || ulna_is_quantized(y);
    if (needs_more && (r->type == ULNA_INT32 || r->type == ULNA_INT64)) {
        const ulna_tensor results = {.type = r->type, .data = totals};
        for (size_t i = 0; i < count; i++) {
            const int64_t total = cpu_integer_at(r->type, totals, i);
            cpu_store_integer(&results, i, stored_total(r, tasks->layer, total));
        }
    }
    ulna_cpu_cast_elements(&tasks->model->kernels, r->type, totals, y->type,
                           (char *)y->data + (at->output_start * cpu_element_size(y)), count);
}

static void run(const cpu_tasks *tasks) {
    const reduction *r = tasks->state;
    const size_t size = cpu_size_of(r->type);
    const size_t results = ulna_tensor_count(tasks->layer->outputs[0]);
    const size_t shares = tasks->phase == 0 ? r->shares : 1;
    void *totals = buffer_at(tasks, TOTALS);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const tile at = tile_at(r, task / shares);
        char *parts = (char *)tasks->shared_scratch + (r->shares > 1 ? at.output_start * size : 0);
        if (shares > 1) {
            fold_share(tasks, &at, task % shares, parts + (task % shares * results * size));
            continue;
        }
        if (tasks->phase == 0) {
            fold_share(tasks, &at, 0, totals);
        } else {
            tasks->model->kernels.of_type[r->type].fold(&(cpu_line_fold){
                r->folding, parts, totals, at.lines * at.columns, r->shares, results, {1}, 1});
        }
        store_totals(tasks, &at, totals);
    }
}

const cpu_implementation ulna_cpu_reduce = {
    .name = "reduce",
    .ops = {ULNA_OP_REDUCE, ULNA_OP_POOL},
    .supports = supports,
    .plan = plan,
    .run = run,
};
