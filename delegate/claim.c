// Choosing the nodes that Ulna runs. It starts with all of them, and asks the importer and the
// backends about each partition that LiteRT would make, until they refuse nothing more.
#include "delegate.h"
#include "litert_builtins.h"
#include "subgraph.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 64 }; // of an operator

typedef struct claim {
    delegate *owner;
    subgraph graph;
    size_t refused;
    char reasons[ULNA_MESSAGE_SIZE / 2]; // the first few, for when there may be none
} claim;

// ---- Refusing

static bool copy_operator_name(void *user, const ulna_layer *layer, size_t depth) {
    (void)depth;
    (void)snprintf(user, NAME_SIZE, "%s", layer->origin_count ? layer->origins[0].op : "");
    return false;
}

// Only the importer knows the operators' names. It gives one to the placeholder that it makes for
// an operator of no version.
static void name_operator(const claim *self, const operation *op, char name[NAME_SIZE]) {
    operation bare = {.code = op->code, .custom_name = op->custom_name};
    const partition alone = {.operations = &bare, .operation_count = 1};
    translation result;
    (void)snprintf(name, NAME_SIZE, "operator %d", op->code);
    if (translate(self->owner->runtime, self->graph.context, &alone, NULL, &result, NULL) ==
        ULNA_OK) {
        ulna_network_visit(result.network, copy_operator_name, name);
        translation_free(&result);
    }
}

static void refuse(claim *self, int index, log_level level, const char *reason) {
    candidate *node = self->graph.by_index[index];
    if (node->is_refused) {
        return;
    }
    node->is_refused = true;
    self->refused++;
    if (self->owner->forbids_fallback || level >= self->owner->log_level) {
        char name[NAME_SIZE];
        name_operator(self, &node->op, name);
        delegate_log(self->owner, level, "node %d (%s) is left to LiteRT: %s", index, name, reason);
        const size_t length = strlen(self->reasons);
        (void)snprintf(self->reasons + length, sizeof self->reasons - length,
                       "\n  node %d (%s): %s", index, name, reason);
    }
}

static const char *operands_objection(const litert_context *context, const litert_int_array *list,
                                      bool are_outputs) {
    for (int i = 0; list && i < list->size; i++) {
        if (list->data[i] == LITERT_OPTIONAL_TENSOR) {
            if (are_outputs) {
                return "one of its outputs is left out";
            }
            continue;
        }
        const litert_tensor *tensor = &context->tensors[list->data[i]];
        const char *objection = tensor_objection(context, tensor);
        if (objection) {
            return objection;
        }
        if (are_outputs && (tensor->is_variable || tensor_is_constant(tensor))) {
            return "one of its outputs is a variable or a constant";
        }
    }
    return NULL;
}

// LiteRT lets RESHAPE alone have an input that is given no memory, if that is not a list.
static bool may_lack_data(const subgraph *graph, const operation *op) {
    const litert_int_array *inputs = op->node.inputs;
    if (op->code != LITERT_BUILTIN_RESHAPE || inputs->size < 2 || inputs->data[1] < 0) {
        return false;
    }
    const litert_tensor *shape = &graph->context->tensors[inputs->data[1]];
    return !graph->producers[inputs->data[1]] && !tensor_is_constant(shape) &&
           tensor_shape(shape).rank != 1;
}

static const char *node_objection(const subgraph *graph, const operation *op) {
    const char *objection = operation_objection(graph->context, op);
    objection = objection ? objection : operands_objection(graph->context, op->node.inputs, false);
    objection = objection ? objection : operands_objection(graph->context, op->node.outputs, true);
    return !objection && may_lack_data(graph, op) ? "its second input may have no data" : objection;
}

// ---- Asking Ulna

typedef struct trial {
    claim *claim;
    const partition *part;
    bool passes_on_refusals;
    bool has_refusal;
    ulna_error *error;
} trial;

static void note_refusal(void *user, const ulna_layer *layer, const char *reasons) {
    trial *self = user;
    self->has_refusal = true;
    ulna_error_set(self->error, ULNA_UNSUPPORTED, "%s", reasons);
    for (size_t i = 0; self->passes_on_refusals && i < layer->origin_count; i++) {
        if (layer->origins[i].index < self->part->operation_count) {
            refuse(self->claim, self->part->operations[layer->origins[i].index].index, LOG_INFO,
                   reasons);
        }
    }
}

// Fails unless the backends take all of the partition, with inputs of the shapes that `shape_of`
// gives.
static ulna_status try_partition(trial *self, ulna_shape (*shape_of)(const litert_tensor *)) {
    const delegate *owner = self->claim->owner;
    const litert_context *context = self->claim->graph.context;
    const tensor_list *inputs = &self->part->inputs;
    ulna_shape *shapes = calloc(inputs->count + 1, sizeof *shapes);
    if (!shapes) {
        return OUT_OF_MEMORY(self->error);
    }
    for (size_t i = 0; i < inputs->count; i++) {
        shapes[i] = shape_of(&context->tensors[inputs->indices[i]]);
    }
    translation result;
    ulna_status status =
        translate(owner->runtime, context, self->part, shapes, &result, self->error);
    free(shapes);
    self->has_refusal = false;
    if (status == ULNA_OK) {
        status = ulna_check_support(result.network, &owner->settings.model, note_refusal, self,
                                    self->error);
        translation_free(&result);
    }
    return status == ULNA_OK && self->has_refusal ? ULNA_UNSUPPORTED : status;
}

// Tries the first `count` operators, with all that they compute as outputs.
static ulna_status try_prefix(claim *self, const partition *whole, size_t count,
                              ulna_error *error) {
    partition part = {
        .operations = whole->operations, .operation_count = count, .inputs = whole->inputs};
    size_t most = 1;
    for (size_t i = 0; i < count; i++) {
        most += (size_t)part.operations[i].node.outputs->size;
    }
    part.outputs.indices = calloc(most, sizeof *part.outputs.indices);
    if (!part.outputs.indices) {
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < count; i++) {
        const litert_int_array *outputs = part.operations[i].node.outputs;
        for (int output = 0; output < outputs->size; output++) {
            part.outputs.indices[part.outputs.count++] = outputs->data[output];
        }
    }
    const ulna_status status =
        try_partition(&(trial){.claim = self, .part = &part, .error = error}, tensor_signature);
    free(part.outputs.indices);
    return status;
}

// A failure that is no refusal names no node, so bisection finds the first that brings it on.
static ulna_status refuse_cause(claim *self, const partition *part, ulna_error *error) {
    size_t passing = 0;
    size_t failing = part->operation_count;
    while (failing - passing > 1 && error->status != ULNA_OUT_OF_MEMORY) {
        const size_t count = passing + ((failing - passing) / 2);
        ulna_error failure;
        if (try_prefix(self, part, count, &failure) == ULNA_OK) {
            passing = count;
        } else {
            failing = count;
            *error = failure;
        }
    }
    if (error->status == ULNA_OUT_OF_MEMORY) {
        return ULNA_OUT_OF_MEMORY;
    }
    refuse(self, part->operations[failing - 1].index, LOG_WARNING, error->message);
    return ULNA_OK;
}

// The stored shapes come first, as some backends need static ones. But where sizes may vary, the
// file has ones in their place, which need not fit the operators.
static ulna_status examine(claim *self, const partition *part, ulna_error *error) {
    const size_t before = self->refused;
    trial attempt = {.claim = self, .part = part, .passes_on_refusals = true, .error = error};
    if (!part->operation_count) {
        return ULNA_OK;
    }
    if (try_partition(&attempt, tensor_shape) == ULNA_OK || self->refused > before) {
        return ULNA_OK;
    }
    if (try_partition(&attempt, tensor_signature) == ULNA_OK || self->refused > before) {
        return ULNA_OK;
    }
    return refuse_cause(self, part, error);
}

static ulna_status examine_partitions(claim *self, ulna_error *error) {
    litert_delegate_params *groups = NULL;
    int count = 0;
    ULNA_TRY(subgraph_preview(&self->graph, &groups, &count, error));
    ulna_status status = ULNA_OK;
    for (int i = 0; status == ULNA_OK && i < count; i++) {
        partition part;
        status = subgraph_partition(&self->graph, &groups[i], &part, error);
        status = status == ULNA_OK ? examine(self, &part, error) : status;
        partition_free(&part);
    }
    return status;
}

// LiteRT reorders nodes as it divides a graph, and does not see that some meet in a variable.
static bool shares_a_variable(const subgraph *graph) {
    for (size_t tensor = 0; tensor < graph->context->tensors_size; tensor++) {
        if (!graph->context->tensors[tensor].is_variable) {
            continue;
        }
        size_t users = graph->producers[tensor] != NULL;
        for (size_t i = 0; i < graph->node_count; i++) {
            const litert_int_array *inputs = graph->nodes[i].op.node.inputs;
            for (int input = 0; input < inputs->size; input++) {
                users += (size_t)inputs->data[input] == tensor;
            }
        }
        if (users > 1) {
            return true;
        }
    }
    return false;
}

static ulna_status choose_nodes(claim *self, ulna_error *error) {
    subgraph *graph = &self->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        const operation *op = &graph->nodes[i].op;
        const char *objection = op->node.delegate ? NULL : node_objection(graph, op);
        graph->nodes[i].is_refused = op->node.delegate != NULL; // an earlier delegate's
        if (objection) {
            refuse(self, op->index, LOG_INFO, objection);
        }
    }
    for (size_t before = SIZE_MAX; before != self->refused;) {
        before = self->refused;
        subgraph_settle(graph);
        ULNA_TRY(examine_partitions(self, error));
    }
    if ((size_t)graph->claimed->size < graph->node_count && shares_a_variable(graph)) {
        for (size_t i = 0; i < graph->node_count; i++) {
            refuse(self, graph->nodes[i].op.index, LOG_INFO,
                   "nodes share a variable tensor, so the graph cannot be divided");
        }
        subgraph_settle(graph);
    }
    if (self->refused && self->owner->forbids_fallback) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "disable-tflite-runtime-fallback is set, but LiteRT would have to run:%s",
                         self->reasons);
    }
    return ULNA_OK;
}

// ---- Replacing

// LiteRT's `init` could not be told of the subgraph, so the new nodes get their kernels here.
static ulna_status make_kernels(claim *self, size_t *count, ulna_error *error) {
    litert_context *context = self->graph.context;
    litert_int_array *plan = NULL;
    bool is_sound = context->get_execution_plan(context, &plan) == LITERT_OK;
    for (int i = 0; is_sound && i < plan->size; i++) {
        litert_node *node = NULL;
        litert_registration *registration = NULL;
        is_sound = context->get_node_and_registration(context, plan->data[i], &node,
                                                      &registration) == LITERT_OK;
        if (!is_sound || registration->invoke != kernel_registration.invoke || node->user_data) {
            continue;
        }
        partition part;
        ulna_status status = subgraph_partition(&self->graph, node->builtin_data, &part, error);
        if (status == ULNA_OK) {
            status = kernel_create(self->owner, &part, &node->user_data, error);
        }
        partition_free(&part);
        ULNA_TRY(status);
        ++*count;
    }
    return is_sound ? ULNA_OK
                    : ULNA_FAIL(error, ULNA_INVALID_MODEL, "LiteRT cannot list its nodes");
}

static ulna_status replace_nodes(claim *self, ulna_error *error) {
    litert_context *context = self->graph.context;
    if (context->replace_node_subsets_with_delegate_kernels(
            context, kernel_registration, self->graph.claimed, &self->owner->base) != LITERT_OK) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "LiteRT cannot replace the nodes");
    }
    size_t partitions = 0;
    ULNA_TRY(make_kernels(self, &partitions, error));
    delegate_log(self->owner, LOG_INFO, "took %d of a subgraph's %zu nodes, in %zu partition%s",
                 self->graph.claimed->size, self->graph.node_count, partitions,
                 partitions == 1 ? "" : "s");
    return ULNA_OK;
}

ulna_status delegate_claim(delegate *self, litert_context *context, ulna_error *error) {
    claim work = {self};
    ulna_status status = subgraph_open(&work.graph, context, error);
    status = status == ULNA_OK ? choose_nodes(&work, error) : status;
    status = status == ULNA_OK ? replace_nodes(&work, error) : status;
    subgraph_close(&work.graph);
    return status;
}
