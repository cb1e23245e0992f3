// Quantised arithmetic that is in no other layer's epilogue, with broadcasting.
#include "backends/cpu/fusion/executor.h"
#include "backends/cpu/fusion/output.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

enum { PIECE = 8192 }; // elements: three operands of bytes fill half the level-1 cache

typedef struct binary_step {
    cpu_walk walk;
    cpu_arithmetic arithmetic;
} binary_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    return cpu_supports_if(ulna_cpu_integer_executor.takes(model, layer));
}

static ulna_status prepare(cpu_preparation *job) {
    ulna_cpu_name_kernel(job, "binary_q%zu", ulna_type_bits(job->layer->outputs[0]->type));
    return ULNA_OK;
}

static ulna_status plan(cpu_plan *plan) {
    binary_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    ulna_cpu_read_arithmetic(plan->layer, &self->arithmetic);
    self->arithmetic.result = plan->group->epilogue.store.rounding;
    ulna_cpu_walk_layer(&self->walk, plan->layer, PIECE);
    plan->phases[0] = (cpu_phase){self->walk.tasks, ulna_tensor_count(plan->layer->outputs[0]) / 2};
    plan->step->in_place_inputs = CPU_EITHER_INPUT;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const binary_step *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const cpu_output output = ulna_cpu_open_output(tasks);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_pairs pairs = ulna_cpu_piece_pairs(&self->walk, tasks->layer, output.data, task);
        (output.element_size == 1 ? kernels->arithmetic_q8
                                  : kernels->arithmetic_q16)(&self->arithmetic, &pairs);
        ulna_cpu_run_epilogue(&output, &pairs.y, 0);
    }
}

const cpu_implementation ulna_cpu_binary_quantized = {
    .name = "binary_quantized",
    .ops = {ULNA_OP_BINARY},
    .fusion = CPU_FUSES_FUNCTIONS,
    .supports = supports,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};
