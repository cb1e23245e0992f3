// Runs an epilogue: on each block that a head stores, or afterwards if it is deferred.
#include "backends/cpu/fusion/output.h"

#include <string.h>

cpu_output ulna_cpu_group_output(const cpu_model *model, const cpu_planned_group *group) {
    cpu_output output = {.data = group->result->data,
                         .element_size = cpu_element_size(group->result),
                         .pitch = group->pitch,
                         .store = group->epilogue.store,
                         .kernels = &model->kernels,
                         .ops = group->epilogue.ops,
                         .op_count = group->epilogue.count,
                         .residual = group->residual ? group->residual->data : NULL};
    output.store.addend = group->epilogue.store_adds ? output.residual : NULL;
    return output;
}

static size_t ops_before_residual(const cpu_planned_epilogue *epilogue) {
    size_t count = 0;
    while (!epilogue->ops[count].reads_residual) {
        count++;
    }
    return count;
}

cpu_output ulna_cpu_open_output(const cpu_tasks *tasks) {
    const cpu_planned_group *group = tasks->group;
    cpu_output output = ulna_cpu_group_output(tasks->model, group);
    if (group->is_deferred) {
        output.data = (uint8_t *)tasks->shared_scratch + group->deferred_start;
        output.op_count = ops_before_residual(&group->epilogue);
    }
    return output;
}

// A block with no gaps goes faster as one row, unless the post-op tells its columns apart.
static void run_op(const cpu_output *output, const cpu_planned_op *op, cpu_block block,
                   size_t column) {
    if (block.stride == block.columns && !op->reads_columns) {
        block = (cpu_block){block.data, 1, block.rows * block.columns, block.rows * block.columns};
    }
    const cpu_operand own = {block.data, 1, block.stride};
    cpu_operand other = {op->packed, 0, 0};
    if (op->reads_residual) {
        other = (cpu_operand){output->residual + ((uint8_t *)block.data - output->data), 1,
                              block.stride};
    } else if (op->reads_columns) {
        other = (cpu_operand){(const uint8_t *)op->packed + (column * output->element_size), 1, 0};
    }
    const cpu_pairs pairs = {op->operand_is_first ? other : own, op->operand_is_first ? own : other,
                             block};
    op->run(output->kernels, op, &pairs);
}

void ulna_cpu_run_epilogue(const cpu_output *output, const cpu_block *stored, size_t column) {
    for (size_t i = 0; i < output->op_count; i++) {
        run_op(output, &output->ops[i], *stored, column);
    }
}

// Where the row of `part` starts that is broadcast to that row of `whole`.
static size_t broadcast_row(const ulna_tensor *part, const ulna_tensor *whole, size_t row) {
    const size_t columns = ulna_row_length(whole);
    return ulna_broadcast_index(&part->shape, &whole->shape, row * columns) *
           cpu_element_size(whole);
}

// A task is a row of the result.
void ulna_cpu_run_deferred(const cpu_tasks *tasks) {
    const cpu_planned_group *group = tasks->group;
    const uint8_t *sums = (const uint8_t *)tasks->shared_scratch + group->deferred_start;
    const size_t done = ops_before_residual(&group->epilogue);
    cpu_output whole = ulna_cpu_group_output(tasks->model, group);
    whole.ops += done;
    whole.op_count -= done;
    for (size_t row = tasks->first; row < tasks->end; row++) {
        cpu_output output = whole;
        output.data += row * whole.pitch * whole.element_size;
        output.residual += broadcast_row(group->residual, group->result, row);
        memcpy(output.data, sums + broadcast_row(group->sums, group->result, row),
               whole.pitch * whole.element_size);
        ulna_cpu_run_epilogue(&output, &(cpu_block){output.data, 1, whole.pitch, whole.pitch}, 0);
    }
}
