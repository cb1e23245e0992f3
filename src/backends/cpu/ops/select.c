// Select, for elements of four bytes.
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

enum { OUTPUT, CONDITION, CHOSEN, OTHER, OPERAND_COUNT };
enum { PIECE = 2048 };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return ulna_type_bits(layer->outputs[0]->type) == 32 ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    const ulna_tensor *operands[] = {layer->outputs[0], layer->inputs[0], layer->inputs[1],
                                     layer->inputs[2]};
    cpu_walk *walk = ulna_cpu_reserve_state(plan, sizeof *walk);
    ULNA_NEED_MEMORY(walk, plan->error);
    ulna_cpu_walk_broadcast(walk, operands, OPERAND_COUNT);
    ulna_cpu_walk_cut(walk, PIECE, PIECE);
    plan->phases[0] = (cpu_phase){walk->tasks, ulna_tensor_count(operands[OUTPUT]) * 2};
    return ULNA_OK;
}

static void select_row(const ulna_layer *layer, const ptrdiff_t *starts, const ptrdiff_t *steps,
                       ptrdiff_t count) {
    uint32_t *restrict y = (uint32_t *)layer->outputs[0]->data + starts[OUTPUT];
    const uint8_t *condition = (const uint8_t *)layer->inputs[0]->data + starts[CONDITION];
    const uint32_t *chosen = (const uint32_t *)layer->inputs[1]->data + starts[CHOSEN];
    const uint32_t *other = (const uint32_t *)layer->inputs[2]->data + starts[OTHER];
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint32_t mask = -(uint32_t)(condition[i * steps[CONDITION]] != 0);
        y[i] = (chosen[i * steps[CHOSEN]] & mask) | (other[i * steps[OTHER]] & ~mask);
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_walk *walk = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        cpu_piece piece = ulna_cpu_walk_piece(walk, task);
        for (size_t row = 0; row < piece.rows; row++) {
            select_row(tasks->layer, piece.starts, walk->axes[0].strides, (ptrdiff_t)piece.columns);
            for (size_t i = 0; i < OPERAND_COUNT; i++) {
                piece.starts[i] += walk->axes[1].strides[i];
            }
        }
    }
}

const cpu_implementation ulna_cpu_select = {
    .name = "select",
    .ops = {ULNA_OP_SELECT},
    .supports = supports,
    .plan = plan,
    .run = run,
};
