// NonMaxSuppression, with a task for each image and class. A box is read only when its turn comes,
// and is compared with a vector of the chosen ones at a time.
#include "backends/cpu/registry.h"
#include "semantics/nms_layer.h"

#include <math.h>
#include <stdatomic.h>

enum { SCORE_CHUNK = 32 };

typedef struct suppression {
    const ulna_host *host;
    ulna_step *step;
    ulna_nms_sizes sizes;
    ulna_nms_rule rule;
    _Atomic int64_t allowance;
} suppression;

// One list, in a thread's scratch.
typedef struct box_list {
    const cpu_tasks *tasks;
    const float *given;
    ulna_rectangle *boxes;
    cpu_boxes *chosen;
} box_list;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    bool is_float32 = true;
    for (size_t i = 0; i < layer->input_count; i++) {
        is_float32 &=
            i == ULNA_NMS_LIMIT || !layer->inputs[i] || layer->inputs[i]->type == ULNA_FLOAT32;
    }
    return cpu_supports_if(is_float32);
}

static ulna_status plan(cpu_plan *plan) {
    suppression *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const ulna_nms_sizes n = ulna_nms_sizes_of(plan->layer);
    self->host = plan->model->host;
    self->step = plan->step;
    self->sizes = n;
    plan->shared_scratch = ulna_nms_choices_size(&n);
    plan->thread_scratch =
        ulna_size_mul(n.boxes + n.limit, sizeof(ulna_candidate) + sizeof(ulna_rectangle));
    plan->phases[0] = (cpu_phase){n.lists, (uint64_t)n.lists * n.boxes * 4};
    return ULNA_OK;
}

static double float_at(const ulna_tensor *tensor, size_t index) {
    return ((const float *)tensor->data)[index];
}

static ulna_status begin(const ulna_layer *layer, void *state, ulna_error *error) {
    suppression *self = state;
    atomic_store(&self->allowance, ulna_nms_allowance(self->host->max_layer_work));
    return ulna_read_nms_rule(layer, float_at, &self->rule, error);
}

static void find_box(const void *context, size_t index) {
    const box_list *c = context;
    c->boxes[index] = ulna_nms_rectangle(c->tasks->layer, c->given + (4 * index));
}

static bool admit(const void *context, size_t index) {
    const box_list *c = context;
    const suppression *self = c->tasks->state;
    const ulna_rectangle *box = &c->boxes[index];
    cpu_boxes *chosen = c->chosen;
    if (c->tasks->model->kernels.indexing.suppresses(chosen, box, &self->rule)) {
        return false;
    }
    chosen->tops[chosen->count] = box->top;
    chosen->lefts[chosen->count] = box->left;
    chosen->bottoms[chosen->count] = box->bottom;
    chosen->rights[chosen->count++] = box->right;
    return true;
}

// Most scores of a trained model are below the threshold. The compiler vectorises this loop.
static bool has_score_above(const float scores[SCORE_CHUNK], float threshold) {
    int32_t found = 0;
    for (size_t i = 0; i < SCORE_CHUNK; i++) {
        found -= scores[i] > threshold;
    }
    return found != 0;
}

static void queue_candidates(const cpu_tasks *tasks, size_t list, ulna_queue *queue) {
    const suppression *self = tasks->state;
    const size_t count = self->sizes.boxes;
    const float *scores =
        (const float *)tasks->layer->inputs[ULNA_NMS_SCORES]->data + (list * count);
    const bool has_threshold = tasks->layer->inputs[ULNA_NMS_SCORE_THRESHOLD];
    const float threshold = self->rule.score_threshold;
    for (size_t first = 0; first < count; first += SCORE_CHUNK) {
        const size_t end = ulna_min_size(first + SCORE_CHUNK, count);
        if (has_threshold && end - first == SCORE_CHUNK &&
            !has_score_above(scores + first, threshold)) {
            continue;
        }
        for (size_t i = first; i < end; i++) {
            if (has_threshold ? scores[i] > threshold : !isnan(scores[i])) {
                ulna_queue_push(queue, (ulna_candidate){scores[i], i});
            }
        }
    }
}

static void run_list(const cpu_tasks *tasks, size_t list) {
    suppression *self = (suppression *)tasks->state; // for its allowance alone
    const ulna_nms_sizes n = self->sizes;
    ulna_queue queue = {tasks->thread_scratch, 0};
    ulna_candidate *kept = queue.items + n.boxes;
    ulna_rectangle *boxes = (ulna_rectangle *)(kept + n.limit);
    float *sides = (float *)(boxes + n.boxes);
    cpu_boxes chosen = {sides, sides + n.limit, sides + (2 * n.limit), sides + (3 * n.limit)};
    const float *given = tasks->layer->inputs[ULNA_NMS_BOXES]->data;
    const box_list c = {tasks, given + (list / n.classes * n.boxes * 4), boxes, &chosen};
    const int64_t allowed = atomic_load(&self->allowance);
    int64_t allowance = allowed;
    ulna_nms_rule rule = self->rule;
    rule.find_box = find_box;
    rule.admit = rule.sigma > 0 ? NULL : admit;
    rule.context = &c;
    rule.allowance = &allowance;
    queue_candidates(tasks, list, &queue);
    const ulna_nms_choices all = ulna_nms_choices_in(tasks->shared_scratch, &n);
    ulna_keep_nms_choices(&all, &n, list, kept, ulna_nms(boxes, &queue, &rule, kept));
    atomic_fetch_sub(&self->allowance, allowed - allowance);
}

static void run(const cpu_tasks *tasks) {
    for (size_t list = tasks->first; list < tasks->end; list++) {
        run_list(tasks, list);
    }
}

static ulna_status write_outputs(const cpu_tasks *tasks, ulna_error *error) {
    suppression *self = (suppression *)tasks->state;
    const ulna_nms_choices all = ulna_nms_choices_in(tasks->shared_scratch, &self->sizes);
    ULNA_TRY(
        ulna_check_nms_allowance(atomic_load(&self->allowance), self->host->max_layer_work, error));
    if (!((const ulna_non_max_suppression_desc *)tasks->layer->desc)->padded) {
        ulna_shape shapes[2];
        ulna_nms_output_shapes(&all, &self->sizes, shapes);
        ULNA_TRY(self->host->size_output(self->step, 0, &shapes[0], error));
        ULNA_TRY(self->host->size_output(self->step, 1, &shapes[1], error));
    }
    ulna_write_nms_outputs(tasks->layer, &all);
    return ULNA_OK;
}

const cpu_implementation ulna_cpu_non_max_suppression = {
    .name = "non_max_suppression",
    .ops = {ULNA_OP_NON_MAX_SUPPRESSION},
    .supports = supports,
    .plan = plan,
    .begin = begin,
    .run = run,
    .end = write_outputs,
};
