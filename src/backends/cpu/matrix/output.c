// Adds a residual in place where it can, and in a phase of its own where it must.
#include "backends/cpu/matrix/output.h"

#include <string.h>

#define MASK_BITS 64 // of `in_place_inputs`; a fused Concat can bring more inputs than that
#define BROADCAST_PHASE (CPU_MAX_PHASES - 1)

static const ulna_tensor *sums_of(const cpu_unit *unit) {
    return unit->layers[0]->outputs[0];
}

static bool broadcasts(const cpu_unit *unit) {
    return unit->residual && !ulna_shape_equal(&unit->residual->shape, &sums_of(unit)->shape);
}

void ulna_cpu_plan_output(const cpu_unit *unit, bool overwrites, ulna_step *step, cpu_plan *plan) {
    if (broadcasts(unit)) {
        const size_t count = ulna_tensor_count(unit->result);
        plan->shared_scratch = ulna_round_up(ulna_tensor_bytes(sums_of(unit)), ULNA_CACHE_LINE);
        plan->phases[BROADCAST_PHASE] = (cpu_phase){count / unit->columns, count};
    } else if (overwrites && !unit->residual_is_late) {
        for (size_t i = 0; i < step->layer->input_count && i < MASK_BITS; i++) {
            const ulna_tensor *input = step->layer->inputs[i];
            if (input && input == unit->residual && !cpu_source_reads(&unit->source, input)) {
                step->in_place_inputs = (uint64_t)1 << i;
            }
        }
    }
}

// The row of `part` that is broadcast to that row of `whole`.
static size_t source_row(const ulna_shape *part, const ulna_shape *whole, size_t row) {
    size_t source = 0;
    size_t stride = 1;
    for (int32_t axis = whole->rank - 2; axis >= 0; axis--) {
        source += (row % (size_t)whole->dims[axis]) % (size_t)part->dims[axis] * stride;
        stride *= (size_t)part->dims[axis];
        row /= (size_t)whole->dims[axis];
    }
    return source;
}

static void finish_rows(const cpu_unit *unit, const cpu_tasks *tasks, const cpu_output *output) {
    const size_t columns = unit->columns;
    const ulna_shape *shape = &unit->result->shape;
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const cpu_block block = {output->data + (row * columns), 1, columns, columns};
        const size_t sums = source_row(&sums_of(unit)->shape, shape, row) * columns;
        const size_t residual = source_row(&unit->residual->shape, shape, row) * columns;
        cpu_finish finish = cpu_finish_at(&output->finish, residual, 0);
        finish.bias = NULL;
        memcpy(block.data, (const float *)tasks->shared_scratch + sums, columns * sizeof(float));
        tasks->model->kernels.matrix.finish(&block, &finish);
    }
}

bool ulna_cpu_open_output(const cpu_unit *unit, const cpu_tasks *tasks, cpu_output *output) {
    output->data = unit->result->data;
    output->pitch = unit->pitch;
    output->finish = ulna_cpu_unit_finish(tasks->model, unit, tasks->packed);
    if (tasks->phase == BROADCAST_PHASE) {
        finish_rows(unit, tasks, output);
        return false;
    }
    if (broadcasts(unit)) {
        output->data = tasks->shared_scratch;
        output->finish = cpu_plain_finish(output->finish.bias);
    }
    return true;
}
