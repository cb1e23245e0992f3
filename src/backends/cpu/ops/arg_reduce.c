// The index of an extreme along any axis, which is that of the largest key.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/reducing.h>

// Keys are made a chunk at a time. Rows up to SHORT_ROW are transposed into columns.
enum { CHUNK = 4096, TASK_COLUMNS = 256, SHORT_ROW = 32 };

// A thread's scratch. Keys have 32 or 64 bits.
typedef struct workspace {
    int64_t keys[CHUNK];
    int64_t best[TASK_COLUMNS], best_rows[TASK_COLUMNS];
    union {
        int64_t transposed[CHUNK];
        size_t places[CHUNK];
    };
} workspace;

typedef struct search {
    cpu_lines lines;
    ulna_type key_type;
    size_t task_lines; // of short rows; else 0
} search;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(ulna_cpu_key_type(layer->inputs[0]));
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[0];
    search *s = ulna_cpu_reserve_state(plan, sizeof *s);
    ULNA_NEED_MEMORY(s, plan->error);
    s->lines = cpu_lines_along(&x->shape, ((const ulna_arg_reduce_desc *)plan->layer->desc)->axis);
    s->key_type = ulna_cpu_key_type(x);
    size_t tasks = s->lines.outer * ulna_divide_up(s->lines.inner, TASK_COLUMNS);
    if (tasks && s->lines.inner == 1 && s->lines.length <= SHORT_ROW) {
        s->task_lines = ulna_min_size(CHUNK / s->lines.length, TASK_COLUMNS);
        tasks = ulna_divide_up(s->lines.outer, s->task_lines);
    }
    plan->thread_scratch = sizeof(workspace);
    plan->phases[0] = (cpu_phase){tasks, (ulna_tensor_count(x) / 2) + (tasks * 100)};
    return ULNA_OK;
}

static bool takes_last(const cpu_tasks *tasks) {
    return ((const ulna_arg_reduce_desc *)tasks->layer->desc)->last;
}

static void make_keys(const cpu_tasks *tasks, size_t start, size_t count, void *keys) {
    const ulna_arg_reduce_desc *desc = tasks->layer->desc;
    const ulna_tensor *x = tasks->layer->inputs[0];
    ulna_cpu_make_keys(&tasks->model->kernels,
                       desc->function == ULNA_REDUCE_MAX ? CPU_DESCENDING : CPU_ASCENDING_AFTER_NAN,
                       x->type, (const char *)x->data + (start * cpu_element_size(x)), keys, count);
}

static void search_row(const cpu_tasks *tasks, size_t row) {
    const search *s = tasks->state;
    const cpu_typed_kernels *kernels = &tasks->model->kernels.of_type[s->key_type];
    workspace *w = tasks->thread_scratch;
    int64_t best = 0;
    size_t index = 0;
    for (size_t first = 0; first < s->lines.length; first += CHUNK) {
        const size_t count = ulna_min_size(CHUNK, s->lines.length - first);
        make_keys(tasks, (row * s->lines.length) + first, count, w->keys);
        kernels->fold(&(cpu_line_fold){CPU_MAX, w->keys, w->best, 1, count, 1, {1}});
        const int64_t largest = cpu_integer_at(s->key_type, w->best, 0);
        if (first == 0 || largest > best || (takes_last(tasks) && largest == best)) {
            const size_t found = kernels->collect(&(cpu_collection){
                w->keys, count, takes_last(tasks) ? count : 1, largest, w->places});
            best = largest;
            index = first + w->places[takes_last(tasks) ? found - 1 : 0];
        }
    }
    cpu_store_integer(tasks->layer->outputs[0], row, (int64_t)index);
}

static void search_block(const cpu_tasks *tasks, cpu_block keys, size_t first_row) {
    const search *s = tasks->state;
    workspace *w = tasks->thread_scratch;
    tasks->model->kernels.of_type[s->key_type].search_columns(
        &(cpu_column_search){keys, first_row, takes_last(tasks), w->best, w->best_rows});
}

static void store_best_rows(const cpu_tasks *tasks, size_t start, size_t count) {
    const search *s = tasks->state;
    const workspace *w = tasks->thread_scratch;
    const ulna_tensor *y = tasks->layer->outputs[0];
    ulna_cpu_cast_elements(&tasks->model->kernels, s->key_type, w->best_rows, y->type,
                           (char *)y->data + (start * cpu_element_size(y)), count);
}

static void search_short_rows(const cpu_tasks *tasks, size_t task) {
    const search *s = tasks->state;
    workspace *w = tasks->thread_scratch;
    const size_t first = task * s->task_lines;
    const size_t rows = ulna_min_size(s->task_lines, s->lines.outer - first);
    make_keys(tasks, first * s->lines.length, rows * s->lines.length, w->keys);
    cpu_transpose_rows(&tasks->model->kernels, &(cpu_block){w->keys, rows, s->lines.length},
                       cpu_size_of(s->key_type), w->transposed);
    search_block(tasks, (cpu_block){w->transposed, s->lines.length, rows, rows}, 0);
    store_best_rows(tasks, first, rows);
}

static void search_columns(const cpu_tasks *tasks, size_t task) {
    const search *s = tasks->state;
    const cpu_lines *lines = &s->lines;
    workspace *w = tasks->thread_scratch;
    const cpu_bundle bundle = cpu_bundle_of_width(lines, TASK_COLUMNS, task);
    const size_t chunk_rows = CHUNK / bundle.width;
    for (size_t first = 0; first < lines->length; first += chunk_rows) {
        const size_t rows = ulna_min_size(chunk_rows, lines->length - first);
        const size_t together = bundle.width == lines->inner ? rows : 1;
        for (size_t row = 0; row < rows; row += together) {
            make_keys(tasks, bundle.start + ((first + row) * lines->inner), together * bundle.width,
                      (char *)w->keys + (row * bundle.width * cpu_size_of(s->key_type)));
        }
        search_block(tasks, (cpu_block){w->keys, rows, bundle.width, bundle.width}, first);
    }
    store_best_rows(tasks, bundle.reduced_start, bundle.width);
}

static void run(const cpu_tasks *tasks) {
    const search *s = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (s->task_lines) {
            search_short_rows(tasks, task);
        } else {
            (s->lines.inner == 1 ? search_row : search_columns)(tasks, task);
        }
    }
}

const cpu_implementation ulna_cpu_arg_reduce = {
    .name = "arg_reduce",
    .ops = {ULNA_OP_ARG_REDUCE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
