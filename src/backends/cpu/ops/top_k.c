// TopK, a line for each task. The line's keys are dealt into k groups. Each group's largest is at
// least the least of those, so all the k best are too; and of random keys only about k ln k are.
// Those few are then sorted.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops/reducing.h>

enum { LEAST_COLUMNS = 64 }; // that fill the kernel's vectors

typedef struct candidate {
    int64_t key;
    size_t index;
} candidate;

// A thread's scratch, each part with room for a whole line.
typedef struct workspace {
    void *keys;
    size_t *places;
    candidate *candidates, *spare;
} workspace;

typedef struct selection {
    cpu_lines lines;
    size_t k;
    ulna_type key_type;
} selection;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    return cpu_supports_if(ulna_cpu_key_type(x) && ulna_same_encoding(x, layer->outputs[0]));
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[0];
    const int32_t axis = ((const ulna_top_k_desc *)plan->layer->desc)->axis;
    selection *s = ulna_cpu_reserve_state(plan, sizeof *s);
    ULNA_NEED_MEMORY(s, plan->error);
    *s = (selection){cpu_lines_along(&x->shape, axis),
                     cpu_lines_along(&plan->layer->outputs[0]->shape, axis).length,
                     ulna_cpu_key_type(x)};
    const size_t tasks = s->k ? s->lines.outer * s->lines.inner : 0;
    plan->thread_scratch =
        ulna_size_mul(tasks ? s->lines.length : 0, (2 * sizeof(int64_t)) + (2 * sizeof(candidate)));
    plan->phases[0] = (cpu_phase){tasks, ulna_tensor_count(x) + (tasks * (400 + (100 * s->k)))};
    return ULNA_OK;
}

// A key that at least k of the line's reach.
static int64_t find_threshold(const cpu_tasks *tasks, const workspace *w) {
    const selection *s = tasks->state;
    void (*fold)(const cpu_line_fold *) = tasks->model->kernels.of_type[s->key_type].fold;
    const size_t k = s->k;
    const size_t sets = ulna_min_size(ulna_divide_up(LEAST_COLUMNS, k), s->lines.length / k);
    const size_t width = sets * k;
    fold(&(cpu_line_fold){CPU_MAX, w->keys, w->spare, width, s->lines.length / width, width, {1}});
    fold(&(cpu_line_fold){CPU_MAX, w->spare, w->candidates, k, sets, k, {1}});
    fold(&(cpu_line_fold){CPU_MIN, w->candidates, w->spare, 1, k, 1, {1}});
    return cpu_integer_at(s->key_type, w->spare, 0);
}

// Returns how many. Of keys that only equal the threshold, the first k are enough.
static size_t list_candidates(const cpu_tasks *tasks, const workspace *w) {
    const selection *s = tasks->state;
    const int64_t threshold = find_threshold(tasks, w);
    const size_t found = tasks->model->kernels.of_type[s->key_type].collect(
        &(cpu_collection){w->keys, s->lines.length, SIZE_MAX, threshold, w->places});
    size_t count = 0;
    size_t ties = 0;
    for (size_t i = 0; i < found; i++) {
        const int64_t key = cpu_integer_at(s->key_type, w->keys, w->places[i]);
        w->candidates[count] = (candidate){key, w->places[i]};
        ties += key == threshold;
        count += (key > threshold) | (ties <= s->k);
    }
    return count;
}

// The first `count` of two sorted runs, with no branch on their keys. The left one wins a tie.
static void merge(const candidate *left, size_t left_count, const candidate *right,
                  size_t right_count, candidate *to, size_t count) {
    size_t l = 0;
    size_t r = 0;
    while (l + r < count && l < left_count && r < right_count) {
        const bool takes_right = right[r].key > left[l].key;
        const candidate *const heads[] = {&left[l], &right[r]};
        to[l + r] = *heads[takes_right];
        r += takes_right;
        l += !takes_right;
    }
    const candidate *rest = l < left_count ? &left[l] : &right[r];
    for (size_t i = l + r; i < count; i++) {
        to[i] = *rest++;
    }
}

// A merge sort whose runs keep only their first k.
static const candidate *sort_best(const workspace *w, size_t count, size_t k) {
    candidate *from = w->candidates;
    candidate *to = w->spare;
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t first = 0; first < count; first += 2 * run) {
            const size_t left = ulna_min_size(run, count - first);
            const size_t right = ulna_min_size(run, count - first - left);
            merge(from + first, left, from + first + left, right, to + first,
                  ulna_min_size(left + right, k));
        }
        candidate *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static void select_line(const cpu_tasks *tasks, const workspace *w, size_t line) {
    const selection *s = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_layer *layer = tasks->layer;
    const ulna_type type = layer->inputs[0]->type;
    const size_t size = cpu_size_of(type);
    const size_t stride = s->lines.inner;
    const size_t outer = line / stride;
    const char *x = (const char *)layer->inputs[0]->data +
                    (((outer * s->lines.length * stride) + (line % stride)) * size);
    if (stride > 1) {
        kernels->copy(&(cpu_copy){
            (char *)w->spare, x, {0, 1}, {0, (ptrdiff_t)stride}, 1, s->lines.length, size});
    }
    const bool smallest = ((const ulna_top_k_desc *)layer->desc)->smallest;
    ulna_cpu_make_keys(kernels, smallest ? CPU_ASCENDING : CPU_DESCENDING, type,
                       stride > 1 ? (const char *)w->spare : x, w->keys, s->lines.length);
    const candidate *best = sort_best(w, list_candidates(tasks, w), s->k);
    size_t at = (outer * s->k * stride) + (line % stride);
    for (size_t i = 0; i < s->k; i++, at += stride) {
        memcpy((char *)layer->outputs[0]->data + (at * size), x + (best[i].index * stride * size),
               size);
        cpu_store_integer(layer->outputs[1], at, (int64_t)best[i].index);
    }
}

static void run(const cpu_tasks *tasks) {
    const size_t length = ((const selection *)tasks->state)->lines.length;
    int64_t *words = tasks->thread_scratch;
    candidate *candidates = (candidate *)(words + (2 * length));
    const workspace w = {words, (size_t *)(words + length), candidates, candidates + length};
    for (size_t line = tasks->first; line < tasks->end; line++) {
        select_line(tasks, &w, line);
    }
}

const cpu_implementation ulna_cpu_top_k = {
    .name = "top_k",
    .ops = {ULNA_OP_TOP_K},
    .supports = supports,
    .plan = plan,
    .run = run,
};
