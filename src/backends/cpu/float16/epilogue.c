#include "backends/cpu/float16/epilogue.h"

#include "backends/cpu/float16/kinds.h"
#include "base/half.h"

enum { HALF_INFINITY = 0x7C00, HALF_MINUS_INFINITY = 0xFC00 };

static cpu_epilogue empty_epilogue(const ulna_layer *head) {
    return (cpu_epilogue){head->outputs[0], head->outputs[0], .low = HALF_MINUS_INFINITY,
                          .high = HALF_INFINITY};
}

// Only the batch may be unknown.
static bool have_one_shape(const ulna_tensor *a, const ulna_tensor *b) {
    bool same = a->shape.rank > 1 && a->shape.rank == b->shape.rank;
    for (int32_t axis = 1; same && axis < a->shape.rank; axis++) {
        same = a->shape.dims[axis] >= 0 && a->shape.dims[axis] == b->shape.dims[axis];
    }
    return same;
}

static bool take_addition(cpu_epilogue *epilogue, const ulna_layer *layer) {
    const bool is_first = layer->inputs[0] == epilogue->sums;
    const ulna_tensor *other = layer->inputs[is_first];
    if (((const ulna_binary_desc *)layer->desc)->function != ULNA_ADD ||
        layer->inputs[!is_first] != epilogue->sums || other == epilogue->sums ||
        other->is_constant || !have_one_shape(layer->inputs[0], layer->inputs[1])) {
        return false;
    }
    epilogue->residual = other;
    return true;
}

// Rounding keeps the order of numbers, so the bounds of a clamp may be rounded first.
static bool take_function(const cpu_model *model, cpu_epilogue *epilogue, const ulna_layer *layer) {
    const ulna_unary_desc *desc = layer->desc;
    if (layer->inputs[0] != epilogue->result ||
        !model->kernels.general.unary(desc, NULL, NULL, 0)) {
        return false;
    }
    if (desc->function == ULNA_RELU) {
        epilogue->low = 0;
    } else if (desc->function == ULNA_CLAMP && desc->alpha <= desc->beta) {
        epilogue->low = ulna_float_to_float16(desc->alpha);
        epilogue->high = ulna_float_to_float16(desc->beta);
    } else {
        epilogue->function = desc;
    }
    return true;
}

static bool extend(const cpu_model *model, cpu_epilogue *epilogue, const ulna_layer *before,
                   const ulna_layer *layer) {
    const bool is_taken =
        before->op != ULNA_OP_UNARY && cpu_runs_in_float16(model, layer) &&
        (layer->op == ULNA_OP_BINARY
             ? !epilogue->residual && take_addition(epilogue, layer)
             : layer->op == ULNA_OP_UNARY && take_function(model, epilogue, layer));
    epilogue->result = is_taken ? layer->outputs[0] : epilogue->result;
    return is_taken;
}

static bool read_epilogue(const cpu_model *model, const ulna_layer *layer, cpu_epilogue *epilogue) {
    *epilogue = empty_epilogue(cpu_head(layer));
    if (layer->op != ULNA_OP_FUSED) {
        return true;
    }
    const ulna_subgraph *body = layer->body;
    for (size_t i = 1; i < body->layer_count; i++) {
        if (!extend(model, epilogue, body->layers[i - 1], body->layers[i])) {
            return false;
        }
    }
    return layer->output_count == 1 && body->outputs[0] == epilogue->result &&
           !body->layers[0]->inputs[0]->is_constant;
}

bool ulna_cpu_read_halves(const cpu_model *model, const ulna_layer *layer, ulna_op op,
                          cpu_linear *linear) {
    const ulna_layer *head = cpu_head(layer);
    cpu_epilogue epilogue;
    return head->op == op && cpu_runs_in_float16(model, head) &&
           ulna_cpu_read_linear(head, linear) && read_epilogue(model, layer, &epilogue);
}

void ulna_cpu_fuse_halves(cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_kind *const kinds[] = {&ulna_cpu_half_depthwise, &ulna_cpu_half_conv,
                                     &ulna_cpu_half_matmul, NULL};
    const cpu_kind *const *kind = kinds;
    while (*kind && (*kind)->supports(fuser->model, layer, NULL) != ULNA_OK) {
        kind++;
    }
    if (!*kind || layer->op == ULNA_OP_FUSED || layer->inputs[0]->is_constant) {
        return;
    }
    cpu_epilogue epilogue = empty_epilogue(layer);
    const ulna_layer *layers[4] = {layer};
    size_t count = 1;
    while ((layers[count] = ulna_cpu_sole_reader(fuser, epilogue.result)) &&
           extend(fuser->model, &epilogue, layers[count - 1], layers[count])) {
        count++;
    }
    if (count > 1) {
        ulna_cpu_fuse(fuser, layers, count, *kind);
    }
}

cpu_epilogue ulna_cpu_plan_epilogue(const cpu_model *model, const ulna_layer *layer,
                                    cpu_plan *plan) {
    cpu_epilogue epilogue;
    read_epilogue(model, layer, &epilogue);
    epilogue.result = layer->outputs[0];
    epilogue.is_deferred =
        epilogue.residual && epilogue.residual->shape.dims[0] != epilogue.sums->shape.dims[0];
    if (epilogue.is_deferred) {
        plan->shared_scratch = ulna_tensor_bytes(epilogue.sums);
        plan->phases[CPU_EPILOGUE_PHASE] = (cpu_phase){(size_t)epilogue.result->shape.dims[0],
                                                       ulna_tensor_count(epilogue.result) / 4};
    }
    return epilogue;
}

cpu_half_block ulna_cpu_sums_block(const cpu_tasks *tasks, const cpu_epilogue *epilogue,
                                   size_t first_pixel, size_t pixels, size_t first_channel,
                                   size_t channels) {
    const ulna_shape *shape = &epilogue->sums->shape;
    const size_t stride = (size_t)shape->dims[shape->rank - 1];
    cpu_half *start = epilogue->is_deferred ? tasks->shared_scratch : epilogue->result->data;
    return (cpu_half_block){start + (first_pixel * stride) + first_channel,
                            pixels,
                            channels,
                            stride,
                            epilogue->residual ? HALF_MINUS_INFINITY : epilogue->low,
                            epilogue->residual ? HALF_INFINITY : epilogue->high};
}

// `sums` and `residual` stand at the block's start.
static void finish(const cpu_model *model, const cpu_epilogue *epilogue, cpu_half_block block,
                   const cpu_half *sums, const cpu_half *residual) {
    if (block.columns == block.stride) {
        block.columns *= block.rows;
        block.rows = 1;
    }
    block.low = epilogue->low;
    block.high = epilogue->high;
    if (residual) {
        model->kernels.float16.add(&block, sums, residual);
    }
    for (size_t row = 0; epilogue->function && row < block.rows; row++) {
        cpu_half *values = block.data + (row * block.stride);
        ulna_cpu_apply_to_halves(model, epilogue->function, values, values, block.columns);
    }
}

void ulna_cpu_finish_block(const cpu_tasks *tasks, const cpu_epilogue *epilogue,
                           cpu_half_block block) {
    if (!epilogue->is_deferred) {
        const ptrdiff_t offset = block.data - (cpu_half *)epilogue->result->data;
        finish(tasks->model, epilogue, block, block.data,
               epilogue->residual ? (const cpu_half *)epilogue->residual->data + offset : NULL);
    }
}

void ulna_cpu_run_epilogue_phase(const cpu_tasks *tasks, const cpu_epilogue *epilogue) {
    const ulna_tensor *y = epilogue->result;
    const size_t size = ulna_tensor_count(y) / (size_t)y->shape.dims[0];
    const size_t sums_step = epilogue->sums->shape.dims[0] > 1 ? size : 0;
    const size_t residual_step = size - sums_step;
    for (size_t item = tasks->first; item < tasks->end; item++) {
        finish(tasks->model, epilogue,
               (cpu_half_block){(cpu_half *)y->data + (item * size), 1, size, size},
               (const cpu_half *)tasks->shared_scratch + (item * sums_step),
               (const cpu_half *)epilogue->residual->data + (item * residual_step));
    }
}
