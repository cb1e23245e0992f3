// The table that Ulna sees: which layers the device takes, and how they are compiled and run.
#include "npu.h"

#include <string.h>

static const ulna_option_spec options[] = {
    {{"shared_memory", ULNA_OPTION_FLAG, {.flag = true}},
     "the processor can see the device's memory; otherwise tensors are copied"},
};

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    static const ulna_memory_kind *const shared[] = {&shared_memory};
    static const ulna_memory_kind *const hidden[] = {&private_memory};
    (void)error;
    *device = (ulna_device){
        .identity = "simulated NPU, program format 1",
        .static_shapes = true,
        .no_host_inputs = true,
        .no_host_outputs = true,
        .memory_kind_count = 1,
        .memory_kinds = values[0].value.flag ? shared : hidden,
    };
    *model = runtime;
    return ULNA_OK;
}

static bool is_byte(const ulna_tensor *tensor) {
    return tensor->type == ULNA_INT8 || tensor->type == ULNA_UINT8;
}

static bool is_activation(const ulna_tensor *tensor) {
    return is_byte(tensor) && tensor->quantization.scale != 0 && !tensor->quantization.count &&
           !tensor->is_constant && ulna_tensor_count(tensor) > 0;
}

// A custom operator that only this device has: the negative of a uint8 picture.
static bool is_invert(const ulna_layer *layer) {
    const ulna_stand_in_desc *desc = layer->desc;
    const ulna_tensor *x = layer->input_count == 1 ? layer->inputs[0] : NULL;
    return strcmp(desc->op, "npu:Invert") == 0 && x && !x->is_constant && x->type == ULNA_UINT8 &&
           layer->output_count == 1 && layer->outputs[0]->type == ULNA_UINT8 &&
           ulna_shape_equal(&x->shape, &layer->outputs[0]->shape) && ulna_tensor_count(x) > 0;
}

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (layer->op == ULNA_OP_STAND_IN && is_invert(layer)) {
        return ULNA_OK;
    }
    if (layer->op != ULNA_OP_CONV && layer->op != ULNA_OP_UNARY) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has only convolutions and unary functions");
    }
    if (!is_activation(layer->inputs[0]) || !is_activation(layer->outputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it needs 8-bit tensors with one scale each");
    }
    if (layer->op == ULNA_OP_UNARY) {
        return ULNA_OK;
    }
    const ulna_tensor *weights = layer->inputs[1];
    const ulna_tensor *bias = layer->inputs[2];
    const ulna_quantization *scales = &weights->quantization;
    if (weights->shape.rank != 4 || !weights->is_constant || !is_byte(weights) ||
        !ulna_is_quantized(weights) || (scales->count && (scales->axis || scales->block_size))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "it needs constant 2-D weights of 8 bits, scaled by tensor or by output");
    }
    if (bias && (!bias->is_constant || bias->type != ULNA_INT32 || bias->quantization.zero_point)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it needs a constant int32 bias");
    }
    return ULNA_OK;
}

// Puts a PreCompiled layer, which takes over the program, in the subgraph's place.
static void substitute(ulna_host *host, ulna_views *views, const ulna_subgraph *subgraph,
                       program *compiled, void *lists) {
    const size_t inputs = subgraph->input_count;
    const size_t outputs = subgraph->output_count;
    ulna_tensor_info *infos = lists;
    const ulna_tensor **ends = (const ulna_tensor **)(infos + inputs + outputs);
    ulna_network *network = host->scratch_network(views);
    for (size_t i = 0; i < inputs + outputs; i++) {
        const ulna_tensor *old = i < inputs ? subgraph->inputs[i] : subgraph->outputs[i - inputs];
        infos[i] = (ulna_tensor_info){old->type, old->shape, old->quantization};
        ends[i] = i < inputs ? host->add_input(network, ULNA_AUTO_ID, NULL, &infos[i]) : NULL;
    }
    const ulna_precompiled_desc desc = {"npu", compiled, program_size(subgraph), release, host};
    const ulna_layer_spec spec = {
        ULNA_OP_PRECOMPILED, subgraph->layers[0]->name, &desc, sizeof desc, ends, inputs, outputs,
        infos + inputs};
    host->add_layer(network, &spec, ends + inputs);
    for (size_t i = 0; i < outputs; i++) {
        host->add_output(network, ULNA_AUTO_ID, NULL, ends[inputs + i]);
    }
    host->substitute(views, subgraph, network);
}

static ulna_status load_or_compile(const ulna_host *host, ulna_views *views,
                                   const ulna_subgraph *subgraph, program *compiled,
                                   ulna_error *error) {
    const size_t size = program_size(subgraph);
    const ulna_bytes stored = host->cache_load(views, subgraph);
    if (stored.size == size) {
        memcpy(compiled, stored.data, size);
        return ULNA_OK;
    }
    ULNA_TRY(compile(host, subgraph, compiled, error));
    host->cache_store(views, subgraph, (ulna_bytes){compiled, size});
    return ULNA_OK;
}

static ulna_status rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                           ulna_error *error) {
    const size_t ends = subgraph->input_count + subgraph->output_count;
    void *lists = allocate(model, ends * (sizeof(ulna_tensor_info) + sizeof(ulna_tensor *)));
    program *compiled = lists ? allocate(model, program_size(subgraph)) : NULL;
    const ulna_status status = compiled ? load_or_compile(model, views, subgraph, compiled, error)
                                        : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    if (status == ULNA_OK) {
        substitute(model, views, subgraph, compiled, lists);
    } else if (compiled) {
        release(model, compiled);
    }
    if (lists) {
        release(model, lists);
    }
    return status;
}

// With simplifying off there is no `rewrite`, and each layer becomes a program of its own.
static ulna_status prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    const ulna_host *host = model;
    strcpy(prepared->kernel, "program");
    if (layer->op == ULNA_OP_PRECOMPILED) {
        return ULNA_OK;
    }
    const ulna_subgraph alone = {1, &layer, 1, layer->inputs, 1, layer->outputs};
    program *compiled = host->reserve_prepared(prepared, program_size(&alone));
    prepared->packed_inputs = UINT64_MAX;
    return compiled ? compile(host, &alone, compiled, error)
                    : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
}

static const program *program_of(const ulna_step *step) {
    const ulna_precompiled_desc *desc = step->layer->desc;
    return step->layer->op == ULNA_OP_PRECOMPILED ? desc->blob : step->prepared->bytes.data;
}

static ulna_status plan(void *session, ulna_step *step, ulna_error *error) {
    (void)session;
    (void)error;
    step->scratch_size = (size_t)program_of(step)->scratch_size;
    return ULNA_OK;
}

static uint8_t *address_of(const ulna_step *step, const operand *tensor) {
    if (tensor->place == SCRATCH) {
        return device_address(&step->scratch->storage) + tensor->at;
    }
    const ulna_layer *layer = step->layer;
    return device_address(
        &(tensor->place == INPUT ? layer->inputs : layer->outputs)[tensor->at]->storage);
}

static ulna_status run(void *session, ulna_run *work, ulna_error *error) {
    (void)session;
    (void)error;
    for (size_t i = 0; i < work->step_count; i++) {
        const ulna_step *step = work->steps[i];
        const program *compiled = program_of(step);
        for (const instruction *op = compiled->instructions;
             op < compiled->instructions + compiled->count; op++) {
            execute(op, (const char *)compiled + op->data, address_of(step, &op->x),
                    address_of(step, &op->y));
        }
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend backend = {
        ULNA_BACKEND_VERSION,
        .name = "npu",
        .description = "A simulated accelerator for 8-bit convolutions",
        .option_count = sizeof options / sizeof *options,
        .options = options,
        .open_model = open_model,
        .supports = supports,
        .rewrite = rewrite,
        .prepare = prepare,
        .plan = plan,
        .run = run,
    };
    return &backend;
}
