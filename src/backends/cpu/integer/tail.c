#include "backends/cpu/integer/tail.h"

static const ulna_tensor *result_of(const cpu_tail_layers *tail) {
    return cpu_chain_result(&tail->chains[tail->arithmetic != NULL]);
}

// The operand that does not come from the first chain.
static size_t other_side(const cpu_tail_layers *tail, const ulna_layer *arithmetic) {
    return arithmetic->inputs[0] == cpu_chain_result(&tail->chains[0]);
}

bool ulna_cpu_extend_tail(cpu_tail_layers *tail, const ulna_layer *layer, bool allow_arithmetic) {
    if (ulna_cpu_extend_chain(&tail->chains[tail->arithmetic != NULL], layer)) {
        return true;
    }
    cpu_arithmetic unused;
    if (!allow_arithmetic || tail->arithmetic || !ulna_cpu_read_arithmetic(layer, &unused)) {
        return false;
    }
    const size_t side = other_side(tail, layer);
    const ulna_tensor *other = layer->inputs[side];
    bool is_outside = !other->is_constant && other != tail->chains[0].source;
    for (size_t i = 0; i < tail->chains[0].count; i++) {
        is_outside &= other != tail->chains[0].layers[i]->outputs[0];
    }
    if (!is_outside || layer->inputs[1 - side] != result_of(tail)) {
        return false;
    }
    tail->arithmetic = layer;
    tail->chains[1] = (cpu_chain){layer->outputs[0]};
    return true;
}

static bool read_tail(const ulna_layer *layer, bool allow_arithmetic, cpu_tail_layers *tail) {
    *tail = (cpu_tail_layers){{{cpu_head(layer)->outputs[0]}}};
    if (layer->op != ULNA_OP_FUSED) {
        return true;
    }
    for (size_t i = 1; i < layer->body->layer_count; i++) {
        if (!ulna_cpu_extend_tail(tail, layer->body->layers[i], allow_arithmetic)) {
            return false;
        }
    }
    return layer->output_count == 1 && layer->body->outputs[0] == result_of(tail);
}

bool ulna_cpu_has_tail(const ulna_layer *layer, ulna_op op, bool allow_arithmetic) {
    cpu_tail_layers tail;
    return cpu_head(layer)->op == op && read_tail(layer, allow_arithmetic, &tail);
}

// If the table only clamps, and perhaps changes the sign's convention, `rounding` takes it over.
static bool fold_clamp(const uint8_t table[256], uint8_t output_flip, cpu_rounding *rounding) {
    const uint8_t low = table[rounding->flip] ^ output_flip;
    const uint8_t high = table[UINT8_MAX ^ rounding->flip] ^ output_flip;
    for (int value = 0; value < 256; value++) {
        if ((table[value ^ rounding->flip] ^ output_flip) != ulna_clamp_int(value, low, high)) {
            return false;
        }
    }
    *rounding = (cpu_rounding){rounding->zero_point, low, high, output_flip};
    return true;
}

ulna_status ulna_cpu_pack_tail(const cpu_model *model, const ulna_layer *layer, cpu_tail *tail,
                               ulna_error *error) {
    cpu_tail_layers layers;
    read_tail(layer, true, &layers);
    tail->rounding = cpu_rounding_of(layers.chains[0].source);
    if (layers.arithmetic) {
        ulna_cpu_read_arithmetic(layers.arithmetic, &tail->arithmetic);
    }
    cpu_rounding *const roundings[] = {&tail->rounding, &tail->arithmetic.result};
    for (size_t i = 0; i < 2; i++) {
        const cpu_chain *chain = &layers.chains[i];
        if (chain->count) {
            ULNA_TRY(ulna_cpu_tabulate(model, chain, tail->tables[i], error));
            tail->has_table[i] =
                !fold_clamp(tail->tables[i], cpu_flip(cpu_chain_result(chain)), roundings[i]);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_cpu_prepare_tail(const cpu_model *model, const ulna_layer *layer,
                                  ulna_prepared *prepared, ulna_error *error) {
    const ulna_op op = cpu_head(layer)->op;
    const ulna_type type = layer->outputs[0]->type;
    const char *name = op == ULNA_OP_BINARY ? "binary" : op == ULNA_OP_POOL ? "pool" : "reduce";
    ulna_cpu_name_kernel(model, prepared, "%s_%c%zu", name, type == ULNA_FLOAT16 ? 'f' : 'q',
                         ulna_type_bits(type));
    cpu_tail *tail = ulna_cpu_reserve_packed(model, prepared, sizeof *tail);
    return tail ? ulna_cpu_pack_tail(model, layer, tail, error) : ulna_out_of_memory(error);
}

void ulna_cpu_plan_tail(const ulna_layer *layer, cpu_plan *plan, cpu_tail_plan *tail) {
    cpu_tail_layers layers;
    read_tail(layer, true, &layers);
    if (!layers.arithmetic) {
        return;
    }
    tail->other_side = other_side(&layers, layers.arithmetic);
    tail->other = layers.arithmetic->inputs[tail->other_side];
    const size_t count = ulna_tensor_count(layers.chains[0].source);
    tail->is_deferred =
        ulna_tensor_count(tail->other) != count || ulna_tensor_count(layer->outputs[0]) != count;
    if (tail->is_deferred) {
        plan->shared_scratch = ulna_round_up(count, ULNA_CACHE_LINE);
        plan->phases[CPU_TAIL_PHASE] = ulna_cpu_plan_bytes(layers.arithmetic, &tail->broadcast);
    }
}

static void apply_table(const cpu_tasks *tasks, size_t index, cpu_byte_rows rows) {
    const cpu_tail *tail = tasks->packed;
    if (tail->has_table[index]) {
        rows.inputs[0] = rows.output;
        rows.strides[0] = rows.output_stride;
        tasks->model->kernels.integer.look_up(tail->tables[index], &rows);
    }
}

void ulna_cpu_run_tail(const cpu_tasks *tasks, const cpu_tail_plan *plan, cpu_byte_rows rows) {
    if (rows.width == rows.output_stride) {
        rows.width *= rows.count;
        rows.count = 1;
    }
    apply_table(tasks, 0, rows);
    if (!plan || !plan->other || plan->is_deferred) {
        return;
    }
    const size_t offset = (size_t)(rows.output - cpu_tail_input(tasks, plan));
    rows.inputs[plan->other_side] = (const uint8_t *)plan->other->data + offset;
    rows.inputs[1 - plan->other_side] = rows.output;
    rows.strides[0] = rows.strides[1] = rows.output_stride;
    tasks->model->kernels.integer.combine(&((const cpu_tail *)tasks->packed)->arithmetic, &rows);
    apply_table(tasks, 1, rows);
}

void ulna_cpu_run_tail_phase(const cpu_tasks *tasks, const cpu_tail_plan *plan) {
    const cpu_tail *tail = tasks->packed;
    const uint8_t *operands[2] = {tasks->shared_scratch, tasks->shared_scratch};
    operands[plan->other_side] = plan->other->data;
    apply_table(tasks, 1,
                ulna_cpu_combine_bytes(tasks, &plan->broadcast, &tail->arithmetic, operands));
}
