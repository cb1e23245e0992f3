// Float16 Unary and Binary layers: the float32 kernels, on pieces that stay in the level-1 cache.
#include "backends/cpu/fusion/executor.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    return cpu_supports_if(cpu_runs_in_float16(model, layer) &&
                           ulna_cpu_float_executor.takes(model, layer));
}

static ulna_status prepare(cpu_preparation *job) {
    ulna_cpu_name_kernel(job, "%s_f16", job->layer->op == ULNA_OP_UNARY ? "unary" : "binary");
    return ULNA_OK;
}

static ulna_status plan(cpu_plan *plan) {
    cpu_walk *walk = ulna_cpu_reserve_state(plan, sizeof *walk);
    ULNA_NEED_MEMORY(walk, plan->error);
    ulna_cpu_walk_layer(walk, plan->layer, CPU_TASK_ELEMENTS);
    plan->phases[0] = (cpu_phase){walk->tasks, ulna_tensor_count(plan->layer->outputs[0])};
    plan->step->in_place_inputs = CPU_EITHER_INPUT;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const bool is_unary = layer->op == ULNA_OP_UNARY;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_pairs pairs =
            ulna_cpu_piece_pairs(tasks->state, layer, layer->outputs[0]->data, task);
        ulna_cpu_apply_to_halves(
            &tasks->model->kernels, is_unary ? layer->desc : NULL,
            is_unary ? ULNA_ADD : ((const ulna_binary_desc *)layer->desc)->function, &pairs);
    }
}

const cpu_implementation ulna_cpu_elementwise_f16 = {
    .name = "elementwise_f16",
    .ops = {ULNA_OP_UNARY, ULNA_OP_BINARY},
    .supports = supports,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};
