// Random numbers. Each task makes its own part of the key's series, so threads change nothing.
#include "semantics/random.h"
#include "backends/cpu/registry.h"

enum { CYCLES_PER_NUMBER = 8 };

static ulna_status plan(cpu_plan *plan) {
    const size_t count = ulna_tensor_count(plan->layer->outputs[0]);
    plan->phases[0] = (cpu_phase){ulna_divide_up(count, ULNA_RANDOM_BATCH),
                                  ulna_work_mul(count, CYCLES_PER_NUMBER)};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const ulna_tensor *y = layer->outputs[0];
    const size_t first = tasks->first * ULNA_RANDOM_BATCH;
    const size_t end = ulna_min_size(tasks->end * ULNA_RANDOM_BATCH, ulna_tensor_count(y));
    ulna_draw_random(layer->desc, layer->inputs[0]->data, first, end - first,
                     (char *)y->data + (first * cpu_element_size(y)));
}

const cpu_implementation ulna_cpu_random = {
    .name = "random",
    .ops = {ULNA_OP_RANDOM},
    .supports = ulna_cpu_supports_all,
    .plan = plan,
    .run = run,
};
