// Functions of one quantised tensor that follow no head: a look-up table for any layers of 8 bits,
// or a clamp of int16. It is an epilogue of one post-op, which reads its source where that lies.
#include "backends/cpu/fusion/epilogue.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

// Over the input of `first` that is not a constant.
static cpu_epilogue begin_function(const ulna_layer *first) {
    const bool is_second = first->op == ULNA_OP_BINARY && first->inputs[0]->is_constant;
    return cpu_empty_epilogue(first->inputs[is_second ? 1 : 0], CPU_FUSES_FUNCTIONS);
}

static bool read_function(const cpu_model *model, const ulna_layer *layer, cpu_epilogue *function) {
    const bool is_fused = layer->op == ULNA_OP_FUSED;
    const ulna_layer *const *layers = is_fused ? layer->body->layers : &layer;
    *function = begin_function(layers[0]);
    bool can = ulna_is_quantized(function->source);
    for (size_t i = 0; can && i < (is_fused ? layer->body->layer_count : 1); i++) {
        can = ulna_cpu_extend_epilogue(model, function, layers[i]);
    }
    return can && function->count == 1;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    cpu_epilogue function;
    return cpu_supports_if(read_function(model, layer, &function) && cpu_is_closed(&function));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    cpu_epilogue function;
    read_function(model, layer, &function);
    return ulna_cpu_epilogue_size(&function);
}

static ulna_status prepare(cpu_preparation *job) {
    cpu_epilogue function;
    read_function(job->model, job->layer, &function);
    ulna_cpu_name_kernel(job, "%s", cpu_is_8_bits(function.source) ? "table_q8" : "clamp_q16");
    return ulna_cpu_pack_epilogue(job, &function, job->packed);
}

typedef struct function_step {
    const ulna_tensor *source;
    cpu_planned_epilogue planned;
} function_step;

static ulna_status plan(cpu_plan *plan) {
    function_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    cpu_epilogue function;
    read_function(plan->model, plan->step->layer, &function);
    self->source = function.source;
    ulna_cpu_plan_epilogue(plan->model, &function, 0, plan->packed, &self->planned);
    const size_t count = ulna_tensor_count(function.source);
    plan->phases[0] = cpu_element_phase(count, count / 2);
    plan->step->in_place_inputs = CPU_EITHER_INPUT;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const function_step *self = tasks->state;
    const cpu_element_run run = cpu_elements_of(tasks, ulna_tensor_count(self->source));
    const size_t start = run.first * cpu_element_size(self->source);
    const cpu_pairs pairs = {.a = {(const char *)self->source->data + start, 1},
                             .y = {(char *)tasks->layer->outputs[0]->data + start, 1, run.count}};
    self->planned.ops[0].run(&tasks->model->kernels, &self->planned.ops[0], &pairs);
}

const cpu_implementation ulna_cpu_function_quantized = {
    .name = "function_quantized",
    .ops = {ULNA_OP_UNARY, ULNA_OP_BINARY, ULNA_OP_CONVERT},
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};

void ulna_cpu_fuse_table(cpu_fuser *fuser, const ulna_layer *layer) {
    cpu_epilogue function;
    const bool is_elementwise =
        layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY || layer->op == ULNA_OP_CONVERT;
    if (!is_elementwise || !read_function(fuser->model, layer, &function) ||
        function.source->is_constant) {
        return;
    }
    function.fusion = 0; // so its one post-op may grow, but no other begins
    ulna_cpu_grow_epilogue(fuser, &function, false);
    if (function.ops[0].layer_count > 1) { // it has grown, and so is closed
        ulna_cpu_fuse(fuser, function.ops[0].layers, function.ops[0].layer_count,
                      &ulna_cpu_function_quantized);
    }
}
