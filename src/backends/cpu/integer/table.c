// Fills tables, and runs chains that stand alone.
#include "backends/cpu/integer/table.h"

#include "backends/cpu/integer/kinds.h"

enum { TASK_BYTES = 4096 };

static bool is_single_constant(const ulna_tensor *tensor) {
    return tensor->is_constant && ulna_shape_count(&tensor->shape) == 1;
}

// 0 for the source, i + 1 for the result of layer i, and past those for any other tensor.
static size_t place_in_chain(const cpu_chain *chain, const ulna_tensor *tensor) {
    size_t place = 0;
    while (place <= chain->count &&
           tensor != (place ? chain->layers[place - 1]->outputs[0] : chain->source)) {
        place++;
    }
    return place;
}

cpu_chain ulna_cpu_chain_before(const ulna_layer *layer) {
    const bool is_second = layer->op == ULNA_OP_BINARY && is_single_constant(layer->inputs[0]);
    return (cpu_chain){layer->inputs[is_second]};
}

bool ulna_cpu_extend_chain(cpu_chain *chain, const ulna_layer *layer) {
    const bool is_elementwise =
        layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY || layer->op == ULNA_OP_CONVERT;
    if (!is_elementwise || chain->count == CPU_MAX_CHAIN ||
        !cpu_is_quantized_bytes(chain->source) || !cpu_is_quantized_bytes(layer->outputs[0])) {
        return false;
    }
    size_t varying = 0;
    for (size_t i = 0; i < layer->input_count; i++) {
        if (place_in_chain(chain, layer->inputs[i]) <= chain->count) {
            varying++;
        } else if (!is_single_constant(layer->inputs[i])) {
            return false;
        }
    }
    if (varying) {
        chain->layers[chain->count++] = layer;
    }
    return varying > 0;
}

static ulna_tensor stand_in(const ulna_tensor *tensor, void *data, int64_t count) {
    ulna_tensor copy = *tensor;
    copy.shape = (ulna_shape){1, {count}};
    copy.quantization.axis = 0;
    copy.data = data;
    return copy;
}

ulna_status ulna_cpu_tabulate(const cpu_model *model, const cpu_chain *chain, uint8_t table[256],
                              ulna_error *error) {
    uint8_t values[CPU_MAX_CHAIN + 1][256];
    for (size_t i = 0; i < 256; i++) {
        values[0][i] = (uint8_t)i;
    }
    for (size_t i = 0; i < chain->count; i++) {
        ulna_layer layer = *chain->layers[i];
        ulna_tensor tensors[3] = {stand_in(layer.outputs[0], values[i + 1], 256)};
        for (size_t j = 0; j < layer.input_count; j++) {
            const size_t place = place_in_chain(chain, layer.inputs[j]);
            tensors[1 + j] = place <= i ? stand_in(layer.inputs[j], values[place], 256)
                                        : stand_in(layer.inputs[j], layer.inputs[j]->data, 1);
        }
        const ulna_tensor *pointers[] = {&tensors[0], &tensors[1], &tensors[2]};
        layer.outputs = pointers;
        layer.inputs = pointers + 1;
        ULNA_TRY(model->host->evaluate(model->host, &layer, error));
    }
    for (size_t i = 0; i < 256; i++) {
        table[i] = values[chain->count][i];
    }
    return ULNA_OK;
}

static bool read_chain(const ulna_layer *layer, cpu_chain *chain) {
    if (layer->op != ULNA_OP_FUSED) {
        *chain = ulna_cpu_chain_before(layer);
        return ulna_cpu_extend_chain(chain, layer);
    }
    bool extended = cpu_head(layer)->input_count > 0;
    *chain = extended ? ulna_cpu_chain_before(cpu_head(layer)) : (cpu_chain){0};
    for (size_t i = 0; extended && i < layer->body->layer_count; i++) {
        extended = ulna_cpu_extend_chain(chain, layer->body->layers[i]);
    }
    return extended && layer->output_count == 1 &&
           layer->body->outputs[0] == cpu_chain_result(chain);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    cpu_chain chain;
    return read_chain(layer, &chain) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_chain chain;
    read_chain(layer, &chain);
    ulna_cpu_name_kernel(model, prepared, "table_q8");
    uint8_t *table = ulna_cpu_reserve_packed(model, prepared, 256);
    return table ? ulna_cpu_tabulate(model, &chain, table, error) : ulna_out_of_memory(error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return packed.size == 256 && supports(model, layer, NULL) == ULNA_OK;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    (void)model;
    (void)error;
    const size_t count = ulna_tensor_count(step->layer->outputs[0]);
    plan->phases[0] = (cpu_phase){ulna_divide_up(count, TASK_BYTES), count / 2};
    step->in_place_inputs = 3;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *y = tasks->layer->outputs[0];
    const uint8_t *x = ulna_cpu_chain_before(cpu_head(tasks->layer)).source->data;
    const size_t first = tasks->first * TASK_BYTES;
    const size_t end = ulna_min_size(tasks->end * TASK_BYTES, ulna_tensor_count(y));
    const cpu_byte_rows rows = {1, end - first, (uint8_t *)y->data + first, 0, {x + first}};
    tasks->model->kernels.integer.look_up(tasks->packed, &rows);
}

const cpu_kind ulna_cpu_int_unary = {"unary_q8", ULNA_OP_UNARY, supports,  prepare,
                                     fits,       plan_step,     .run = run};
const cpu_kind ulna_cpu_int_requantize = {"requantize_q8", ULNA_OP_CONVERT, supports, prepare, fits,
                                          plan_step,       .run = run};
const cpu_kind ulna_cpu_int_scalar_binary = {
    "scalar_binary_q8", ULNA_OP_BINARY, supports, prepare, fits, plan_step, .run = run};
