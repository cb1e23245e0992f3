// Quantised Add, Sub and Mul that follow no matrix layer.
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/tail.h"

typedef struct binary_step {
    cpu_byte_broadcast broadcast;
    cpu_arithmetic arithmetic;
} binary_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    cpu_arithmetic unused;
    const ulna_layer *head = cpu_head(layer);
    // A Fused layer does not keep its constants.
    const bool keeps_operands =
        head->op == ULNA_OP_BINARY &&
        (layer == head || (!head->inputs[0]->is_constant && !head->inputs[1]->is_constant));
    return keeps_operands && ulna_cpu_read_arithmetic(head, &unused) &&
                   ulna_cpu_has_tail(layer, ULNA_OP_BINARY, false)
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return packed.size == sizeof(cpu_tail) && supports(model, layer, NULL) == ULNA_OK;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    binary_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    ulna_cpu_read_arithmetic(cpu_head(step->layer), &self->arithmetic);
    self->arithmetic.result = ((const cpu_tail *)plan->packed)->rounding;
    plan->phases[0] = ulna_cpu_plan_bytes(cpu_head(step->layer), &self->broadcast);
    step->in_place_inputs = 3;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const binary_step *self = tasks->state;
    const ulna_tensor *const *inputs = cpu_head(tasks->layer)->inputs;
    const uint8_t *operands[2] = {inputs[0]->data, inputs[1]->data};
    ulna_cpu_run_tail(tasks, NULL,
                      ulna_cpu_combine_bytes(tasks, &self->broadcast, &self->arithmetic, operands));
}

const cpu_kind ulna_cpu_int_binary = {
    "binary_q", ULNA_OP_BINARY, supports, ulna_cpu_prepare_tail, fits, plan_step, .run = run,
};
