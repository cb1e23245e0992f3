// Finds, packs and plans the post-ops of an epilogue.
#include "backends/cpu/fusion/executor.h"

#include <math.h>
#include <string.h>

// NULL for a type that has none.
static const cpu_executor *executor_for(const ulna_tensor *tensor) {
    if (tensor->type == ULNA_FLOAT32 || tensor->type == ULNA_FLOAT16) {
        return &ulna_cpu_float_executor;
    }
    return ulna_type_bits(tensor->type) <= 16 && cpu_has_one_scale(tensor)
               ? &ulna_cpu_integer_executor
               : NULL;
}

static bool is_table(const cpu_post_op *op) {
    return !op->operand && cpu_is_8_bits(op->source);
}

size_t ulna_cpu_list_epilogue(const cpu_epilogue *epilogue, const ulna_layer **layers) {
    size_t count = 0;
    for (const cpu_post_op *op = epilogue->ops; op < epilogue->ops + epilogue->count; op++) {
        for (size_t i = 0; i < op->layer_count; i++) {
            layers[count++] = op->layers[i];
        }
    }
    return count;
}

// ---- Finding one

static bool is_within(const cpu_epilogue *epilogue, const ulna_tensor *tensor) {
    const ulna_layer *layers[CPU_MAX_EPILOGUE_LAYERS];
    bool found = tensor == epilogue->source;
    for (size_t i = ulna_cpu_list_epilogue(epilogue, layers); i-- > 0;) {
        found |= tensor == layers[i]->outputs[0];
    }
    return found;
}

// The other sizes of a residual may be unknown: see cpu_planned_group's `is_deferred`.
static bool can_be_operand(const cpu_epilogue *epilogue, const ulna_tensor *operand) {
    const bool has_columns = epilogue->columns > 0 && ulna_last_dim(operand) == epilogue->columns;
    if (!(epilogue->fusion & CPU_FUSES_OPERANDS)) {
        return false;
    }
    if (operand->is_constant) {
        const int64_t count = ulna_shape_count(&operand->shape);
        return count == 1 || (has_columns && count == epilogue->columns);
    }
    return has_columns && !epilogue->residual && !is_within(epilogue, operand);
}

// False if the layer cannot be a post-op of its own.
static bool begin_post_op(const cpu_model *model, const cpu_epilogue *epilogue,
                          const ulna_layer *layer, cpu_post_op *op) {
    const ulna_tensor *x = epilogue->result;
    *op = (cpu_post_op){.source = x};
    if (ulna_cpu_can_tabulate(op, layer)) {
        return true;
    }
    const cpu_executor *executor = executor_for(x);
    if (layer->op == ULNA_OP_BINARY && (layer->inputs[0] == x || layer->inputs[1] == x)) {
        op->operand = layer->inputs[0] == x ? layer->inputs[1] : layer->inputs[0];
        return executor && can_be_operand(epilogue, op->operand) && executor->takes(model, layer);
    }
    return layer->op == ULNA_OP_UNARY && layer->inputs[0] == x && executor &&
           executor->takes(model, layer);
}

bool ulna_cpu_extend_epilogue(const cpu_model *model, cpu_epilogue *epilogue,
                              const ulna_layer *layer) {
    cpu_post_op *op = epilogue->count ? &epilogue->ops[epilogue->count - 1] : NULL;
    if (!op || !is_table(op) || !ulna_cpu_can_tabulate(op, layer)) {
        op = &epilogue->ops[epilogue->count];
        if (!(epilogue->fusion & CPU_FUSES_FUNCTIONS) || epilogue->count == CPU_MAX_POST_OPS ||
            !cpu_is_closed(epilogue) || !begin_post_op(model, epilogue, layer, op)) {
            return false;
        }
        epilogue->count++;
        epilogue->residual =
            op->operand && !op->operand->is_constant ? op->operand : epilogue->residual;
    }
    op->layers[op->layer_count++] = layer;
    epilogue->result = layer->outputs[0];
    return true;
}

static bool hides_its_tensors(const cpu_epilogue *epilogue, bool hides_source) {
    const ulna_layer *layers[CPU_MAX_EPILOGUE_LAYERS];
    const size_t count = ulna_cpu_list_epilogue(epilogue, layers);
    bool hides = !hides_source || ulna_cpu_count_uses(layers, count, epilogue->source) ==
                                      epilogue->source->reader_count;
    for (size_t i = 0; hides && i + 1 < count; i++) {
        hides = ulna_cpu_count_uses(layers, count, layers[i]->outputs[0]) ==
                layers[i]->outputs[0]->reader_count;
    }
    return hides;
}

// Unknown sizes in the same places nearly always turn out to be equal.
static bool is_likely_to_match(const cpu_epilogue *epilogue) {
    return !epilogue->residual ||
           ulna_shape_equal(&epilogue->residual->shape, &epilogue->source->shape);
}

// A table may have a second branch, as x * 0.5 is in GELU, which must join before the two meet.
static bool extend_sideways(const cpu_fuser *fuser, cpu_epilogue *epilogue) {
    const cpu_post_op *table = epilogue->count ? &epilogue->ops[epilogue->count - 1] : NULL;
    if (!table || !is_table(table)) {
        return false;
    }
    const size_t start = table->layers[0]->index;
    for (size_t i = start; i < ulna_min_size(start + CPU_LOOK_AHEAD, fuser->subgraph->layer_count);
         i++) {
        const ulna_layer *layer = fuser->subgraph->layers[i];
        if (!fuser->taken[i] && ulna_cpu_can_tabulate(table, layer) &&
            !is_within(epilogue, layer->outputs[0])) {
            return ulna_cpu_extend_epilogue(fuser->model, epilogue, layer);
        }
    }
    return false;
}

// A tensor with two readers, as in x * f(x), is hidden only once the second has joined.
void ulna_cpu_grow_epilogue(const cpu_fuser *fuser, cpu_epilogue *epilogue, bool hides_source) {
    cpu_epilogue longer = *epilogue;
    for (;;) {
        const ulna_layer *next = ulna_cpu_first_reader(fuser, longer.result);
        const bool has_grown = (next && ulna_cpu_extend_epilogue(fuser->model, &longer, next)) ||
                               extend_sideways(fuser, &longer);
        if (!has_grown || !is_likely_to_match(&longer)) {
            return;
        }
        if (cpu_is_closed(&longer) && hides_its_tensors(&longer, hides_source)) {
            *epilogue = longer;
        }
    }
}

bool ulna_cpu_is_coarse(const cpu_model *model, const cpu_epilogue *epilogue) {
    bool is_coarse = false;
    for (size_t i = 0; model->fast_math && i < epilogue->count; i++) {
        const ulna_layer *layer = epilogue->ops[i].layers[0];
        if (layer->op == ULNA_OP_UNARY && epilogue->source->type == ULNA_FLOAT32) {
            const ulna_unary_function function = ((const ulna_unary_desc *)layer->desc)->function;
            is_coarse |= model->kernels.find_activation(function, true) !=
                         model->kernels.find_activation(function, false);
        }
    }
    return is_coarse;
}

// ---- Packing and planning

static size_t packed_size(const cpu_post_op *op) {
    if (op->operand && op->operand->is_constant) {
        return ulna_round_up(ulna_tensor_bytes(op->operand), ULNA_CACHE_LINE);
    }
    return is_table(op) ? CPU_TABLE_SIZE : 0;
}

size_t ulna_cpu_epilogue_size(const cpu_epilogue *epilogue) {
    size_t size = 0;
    for (size_t i = 0; i < epilogue->count; i++) {
        size += packed_size(&epilogue->ops[i]);
    }
    return size;
}

ulna_status ulna_cpu_pack_epilogue(const cpu_preparation *job, const cpu_epilogue *epilogue,
                                   void *to) {
    for (const cpu_post_op *op = epilogue->ops; op < epilogue->ops + epilogue->count; op++) {
        if (is_table(op)) {
            ULNA_TRY(ulna_cpu_tabulate(job, op, to));
        } else if (packed_size(op)) {
            memcpy(to, op->operand->data, ulna_tensor_bytes(op->operand));
        }
        to = (char *)to + packed_size(op);
    }
    return ULNA_OK;
}

void ulna_cpu_plan_epilogue(const cpu_model *model, const cpu_epilogue *epilogue,
                            unsigned store_flags, const void *packed,
                            cpu_planned_epilogue *planned) {
    const ulna_tensor *sums = epilogue->source;
    const bool has_words = sums->type == ULNA_INT16;
    *planned = (cpu_planned_epilogue){.store = {.type = sums->type,
                                                .input_scale = 1,
                                                .low = has_words ? INT16_MIN : -INFINITY,
                                                .high = has_words ? INT16_MAX : INFINITY,
                                                .rounding = cpu_rounding_of(sums)}};
    for (const cpu_post_op *post_op = epilogue->ops; post_op < epilogue->ops + epilogue->count;
         post_op++) {
        const ulna_tensor *operand = post_op->operand;
        cpu_planned_op op = {
            .packed = packed,
            .reads_residual = operand && !operand->is_constant,
            .reads_columns = operand && operand->is_constant && ulna_tensor_count(operand) > 1,
            .operand_is_first = operand && operand == post_op->layers[0]->inputs[0],
            .desc = post_op->layers[0]->desc};
        if (!executor_for(sums)->fold_or_plan(model, post_op, store_flags, planned, &op)) {
            planned->ops[planned->count++] = op;
        }
        packed = (const char *)packed + packed_size(post_op);
    }
}
