// Walks a model's graphs, and keeps a verdict for each operation of the main one.
#include "base/errors.h"
#include "base/sizes.h"
#include "formats/nnapi/converter.h"

// A graph while it is converted.
typedef struct scope {
    ulna_nnapi_converter *converter;
    ulna_network *network;
    const ulna_nnapi_graph *graph;
    const ulna_tensor **tensors; // by operand
} scope;

#define NEW(s, type, count)                                                                        \
    ((type *)ulna_graph_check((s)->network, ULNA_NEW(&(s)->converter->scratch, type, (count))))

static ulna_error *error_of(const scope *s) {
    return &s->network->family->error;
}

static bool check_list(const scope *s, ulna_nnapi_list list) {
    return ulna_graph_ok(s->network) &&
           ulna_nnapi_check_list(s->graph, list, error_of(s)) == ULNA_OK;
}

// For an operand that is about to get its value.
static bool describe(const scope *s, uint32_t index, ulna_tensor_info *info) {
    const ulna_nnapi_operand *operand = &s->graph->operands[index];
    if (operand->source != ULNA_NNAPI_COMPUTED || s->tensors[index]) {
        ulna_graph_fail(s->network, ULNA_INVALID_MODEL, "operand %u gets a value twice", index);
    }
    return ulna_graph_ok(s->network) &&
           ulna_error_within(error_of(s), ulna_nnapi_operand_info(operand, info, error_of(s)),
                             "operand %u", index) == ULNA_OK;
}

static const ulna_tensor *read_operand(const scope *s, uint32_t index) {
    const ulna_nnapi_operand *operand = &s->graph->operands[index];
    const bool is_graph = operand->source == ULNA_NNAPI_GRAPH && operand->type == NN_MODEL;
    if (s->tensors[index] || is_graph || operand->source == ULNA_NNAPI_OMITTED) {
        return s->tensors[index];
    }
    if (operand->source == ULNA_NNAPI_INLINE || operand->source == ULNA_NNAPI_POOL) {
        s->tensors[index] = ulna_nnapi_constant(s->converter, s->network, operand);
    } else {
        ulna_graph_fail(s->network, ULNA_INVALID_MODEL, "operand %u has no value yet", index);
    }
    return s->tensors[index];
}

// Gives false if the graph itself is at fault.
static bool start_operation(const scope *s, const ulna_nnapi_operation *operation,
                            ulna_nnapi_op *op) {
    const uint32_t input_count = operation->inputs.count;
    const uint32_t output_count = operation->outputs.count;
    if (!check_list(s, operation->inputs) || !check_list(s, operation->outputs)) {
        return false;
    }
    *op = (ulna_nnapi_op){s->converter, s->network, s->graph, operation};
    op->input_count = input_count;
    op->output_count = output_count;
    op->inputs = NEW(s, const ulna_tensor *, ulna_max_size(input_count, ULNA_NNAPI_SLOTS));
    op->outputs = NEW(s, const ulna_tensor *, ulna_max_size(output_count, ULNA_NNAPI_SLOTS));
    ulna_tensor_info *declared = NEW(s, ulna_tensor_info, output_count);
    op->declared = declared;
    for (uint32_t i = 0; declared && i < output_count; i++) {
        describe(s, operation->outputs.indices[i], &declared[i]);
    }
    while (op->next < input_count && ulna_nnapi_is_tensor(ulna_nnapi_input(op, op->next)->type)) {
        op->next++;
    }
    return ulna_graph_ok(s->network);
}

static void map_operation(const scope *s, ulna_nnapi_op *op) {
    const ulna_nnapi_mapping *mapping = ulna_nnapi_find_mapping(op->operation->code);
    for (size_t i = 0; i < op->input_count; i++) {
        op->inputs[i] = read_operand(s, op->operation->inputs.indices[i]);
    }
    if (!ulna_graph_ok(s->network) ||
        ulna_nnapi_match(s->graph, op->operation, false, &op->form, error_of(s)) != ULNA_OK) {
        return;
    }
    if (!mapping->map) {
        REFUSE(op, "Ulna does not have %s", mapping->name);
        return;
    }
    op->variant = mapping->variant;
    mapping->map(op);
    for (size_t i = 0; i < op->output_count && ulna_graph_ok(s->network); i++) {
        const ulna_tensor_info *declared = &op->declared[i];
        if (!op->outputs[i]) {
            REFUSE(op, "it cannot have %zu outputs", op->output_count);
        }
        const ulna_tensor *y =
            ulna_encode_as(s->network, op->outputs[i], declared->type, &declared->quantization);
        if (op->is_channels_first) {
            y = TRANSPOSE(op, y, 0, 3, 1, 2);
        }
        ulna_declare_shape(s->network, y, &declared->shape);
        op->outputs[i] = y;
    }
}

static void refuse(ulna_nnapi_verdict *verdict, const char *reason) {
    if (verdict->supported) {
        verdict->supported = false;
        (void)snprintf(verdict->reason, sizeof verdict->reason, "%.254s", reason);
    }
}

// An operation that fails leaves a StandIn, so that those after it still have their inputs.
static void judge_operation(const scope *s, ulna_nnapi_op *op, size_t index) {
    ulna_nnapi_converter *converter = s->converter;
    ulna_nnapi_verdict *verdict = &converter->verdicts[index];
    const ulna_nnapi_mapping *mapping = ulna_nnapi_find_mapping(op->operation->code);
    converter->origin = (ulna_origin){mapping ? mapping->name : "UNKNOWN", "", index};
    ulna_set_origin(s->network, &converter->origin);
    ulna_node *last = s->network->last;
    map_operation(s, op);
    if (!ulna_graph_ok(s->network)) {
        refuse(verdict, error_of(s)->message);
    }
    if (verdict->supported || !ulna_graph_roll_back(s->network, last) || !op->output_count) {
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < op->input_count; i++) {
        op->inputs[count] = op->inputs[i];
        count += op->inputs[i] != NULL;
    }
    const ulna_stand_in_desc desc = {converter->origin.op, verdict->reason};
    ulna_add_stand_in(s->network, NULL, op->inputs, count, &desc, op->declared, op->outputs,
                      op->output_count);
}

static void add_inputs(const scope *s) {
    for (uint32_t i = 0; i < s->graph->inputs.count; i++) {
        const uint32_t index = s->graph->inputs.indices[i];
        const bool is_omitted = s->graph->operands[index].source == ULNA_NNAPI_OMITTED;
        ulna_tensor_info info;
        if (!(is_omitted && !s->network->depth) && describe(s, index, &info)) {
            s->tensors[index] = ulna_add_input(s->network, (int32_t)i, NULL, &info);
        }
    }
}

static void convert_graph(ulna_nnapi_converter *converter, ulna_network *network,
                          const ulna_nnapi_graph *graph) {
    scope s = {converter, network, graph};
    s.tensors = NEW(&s, const ulna_tensor *, graph->operand_count);
    if (!s.tensors || !check_list(&s, graph->inputs) || !check_list(&s, graph->outputs)) {
        return;
    }
    add_inputs(&s);
    ulna_nnapi_op op;
    for (size_t i = 0;
         i < graph->operation_count && start_operation(&s, &graph->operations[i], &op); i++) {
        if (network->depth) {
            map_operation(&s, &op);
        } else {
            judge_operation(&s, &op, i);
        }
        for (size_t output = 0; output < op.output_count; output++) {
            s.tensors[op.operation->outputs.indices[output]] = op.outputs[output];
        }
    }
    ulna_set_origin(network, NULL);
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        ulna_add_output(network, (int32_t)i, "", read_operand(&s, graph->outputs.indices[i]));
    }
}

ulna_network *ulna_nnapi_body(ulna_nnapi_op *op, size_t index) {
    const ulna_nnapi_operand *operand = ulna_nnapi_input(op, index);
    if (operand->source != ULNA_NNAPI_GRAPH || !operand->graph) {
        REFUSE(op, "input %zu must be a graph", index);
        return NULL;
    }
    ulna_network *body = ulna_network_create_body(op->network);
    if (body) {
        ulna_set_origin(body, &op->converter->origin);
        convert_graph(op->converter, body, operand->graph);
    }
    return ulna_graph_ok(op->network) ? body : NULL;
}

static void on_refusal(void *user, const ulna_layer *layer, const char *reasons) {
    const ulna_nnapi_converter *converter = user;
    for (size_t i = 0; i < layer->origin_count; i++) {
        if (layer->origins[i].index < converter->model.main->operation_count) {
            refuse(&converter->verdicts[layer->origins[i].index], reasons);
        }
    }
}

static ulna_status sum_up(const ulna_nnapi_converter *converter, ulna_error *error) {
    const ulna_nnapi_graph *main = converter->model.main;
    ulna_status status = ULNA_OK;
    for (size_t i = 0; i < main->operation_count; i++) {
        if (converter->verdicts[i].supported) {
            continue;
        }
        const ulna_nnapi_mapping *mapping = ulna_nnapi_find_mapping(main->operations[i].code);
        if (status == ULNA_OK) {
            status = ULNA_FAIL(error, ULNA_UNSUPPORTED, "some operations cannot run:");
        }
        ulna_error_append(error, " [%zu] %s: %s;", i, mapping ? mapping->name : "UNKNOWN",
                          converter->verdicts[i].reason);
    }
    return status;
}

static void support_all(const ulna_nnapi_converter *converter) {
    for (size_t i = 0; converter->verdicts && i < converter->model.main->operation_count; i++) {
        converter->verdicts[i] = (ulna_nnapi_verdict){true};
    }
}

static ulna_status convert(ulna_nnapi_converter *converter, ulna_error *error) {
    const ulna_nnapi_model *model = &converter->model;
    const size_t count = model->main->operation_count;
    converter->root->family->format = "nnapi";
    converter->scratch.allocator = ulna_graph_arena(converter->root)->allocator;
    if (!converter->verdicts) {
        converter->verdicts = ULNA_NEW(&converter->scratch, ulna_nnapi_verdict, count);
        ULNA_NEED_MEMORY(converter->verdicts, error);
        support_all(converter);
    }
    for (size_t i = 0; i < model->forced_count; i++) {
        if (model->forced[i] >= count) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "there is no operation %zu among %zu",
                             model->forced[i], count);
        }
        refuse(&converter->verdicts[model->forced[i]], "it was forced to be unsupported");
    }
    ULNA_TRY(ulna_nnapi_map_pools(converter, error));
    convert_graph(converter, converter->root, model->main);
    return ulna_network_status(converter->root, error);
}

ulna_status ulna_nnapi_convert_sized(ulna_runtime *runtime, const ulna_nnapi_model *model,
                                     size_t model_size, const ulna_model_options *options,
                                     size_t options_size, ulna_nnapi_verdict *verdicts,
                                     ulna_network **network, ulna_error *error) {
    ulna_nnapi_converter converter = {.verdicts = verdicts};
    ULNA_TRY(ulna_read_struct(&converter.model, sizeof converter.model, model, model_size, error));
    if (!runtime || !converter.model.main || !network) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "a runtime, a main graph and a place for the network are needed");
    }
    ulna_error failure;
    support_all(&converter);
    ulna_status status = ulna_network_create(runtime, NULL, &converter.root, &failure);
    if (status == ULNA_OK) {
        status = convert(&converter, &failure);
        status = ulna_quota_explain(converter.root->family->quota, status, &failure);
    }
    if (status == ULNA_OK && verdicts) {
        status = ulna_check_support_sized(converter.root, options, options_size, on_refusal,
                                          &converter, &failure);
    }
    for (size_t i = 0; status != ULNA_OK && verdicts && i < converter.model.main->operation_count;
         i++) {
        refuse(&verdicts[i], failure.message);
    }
    status = status == ULNA_OK ? sum_up(&converter, error)
                               : ULNA_FAIL(error, status, "%s", failure.message);
    ulna_arena_free(&converter.scratch);
    if (status != ULNA_OK) {
        ulna_network_free(converter.root);
        converter.root = NULL;
    }
    *network = converter.root;
    return status;
}
