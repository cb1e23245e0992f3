// Reading LiteRT's execution plan, and cutting partitions from it.
#include "subgraph.h"

#include "delegate.h"
#include "litert_builtins.h"

#include <stdlib.h>

static ulna_status check(litert_status status, ulna_error *error) {
    return status == LITERT_OK
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_MODEL, "LiteRT cannot list or divide the graph");
}

static ulna_status read_node(subgraph *graph, int index, ulna_error *error) {
    litert_node *node = NULL;
    litert_registration *registration = NULL;
    ULNA_TRY(check(
        graph->context->get_node_and_registration(graph->context, index, &node, &registration),
        error));
    candidate *entry = &graph->nodes[graph->node_count++];
    entry->op = (operation){index, registration->builtin_code, registration->version,
                            registration->custom_name, *node};
    graph->by_index[index] = entry;
    graph->claimed->data[graph->claimed->size++] = index;
    for (int i = 0; i < node->outputs->size; i++) {
        if (node->outputs->data[i] != LITERT_OPTIONAL_TENSOR) {
            graph->producers[node->outputs->data[i]] = entry;
        }
    }
    return ULNA_OK;
}

// A context does not list its outputs, but they are all that leaves a group of every node.
static ulna_status find_outputs(subgraph *graph, ulna_error *error) {
    litert_delegate_params *groups = NULL;
    int count = 0;
    ULNA_TRY(subgraph_preview(graph, &groups, &count, error));
    for (int group = 0; group < count; group++) {
        const litert_int_array *outputs = groups[group].output_tensors;
        for (int i = 0; i < outputs->size; i++) {
            graph->is_output[outputs->data[i]] = true;
        }
    }
    return ULNA_OK;
}

ulna_status subgraph_open(subgraph *graph, litert_context *context, ulna_error *error) {
    *graph = (subgraph){context};
    litert_int_array *plan = NULL;
    ULNA_TRY(check(context->get_execution_plan(context, &plan), error));
    int last = 0;
    for (int i = 0; i < plan->size; i++) {
        last = plan->data[i] > last ? plan->data[i] : last;
    }
    graph->nodes = calloc((size_t)plan->size + 1, sizeof *graph->nodes);
    graph->by_index = (candidate **)calloc((size_t)last + 1, sizeof *graph->by_index);
    graph->producers = (candidate **)calloc(context->tensors_size + 1, sizeof *graph->producers);
    graph->is_output = calloc(context->tensors_size + 1, sizeof *graph->is_output);
    graph->claimed = calloc(1, sizeof *plan + ((size_t)plan->size * sizeof *plan->data));
    if (!graph->nodes || !graph->by_index || !graph->producers || !graph->is_output ||
        !graph->claimed) {
        return OUT_OF_MEMORY(error);
    }
    for (int i = 0; i < plan->size; i++) {
        ULNA_TRY(read_node(graph, plan->data[i], error));
    }
    return find_outputs(graph, error);
}

void subgraph_close(subgraph *graph) {
    free(graph->nodes);
    free((void *)graph->by_index);
    free((void *)graph->producers);
    free(graph->is_output);
    free(graph->claimed);
}

ulna_status subgraph_preview(const subgraph *graph, litert_delegate_params **groups, int *count,
                             ulna_error *error) {
    return check(graph->context->preview_delegate_partitioning(graph->context, graph->claimed,
                                                               groups, count),
                 error);
}

// ---- Constants

// The node that computes the tensor from constants alone, or NULL.
static candidate *constant_source(const subgraph *graph, int tensor) {
    candidate *producer = tensor == LITERT_OPTIONAL_TENSOR ? NULL : graph->producers[tensor];
    return producer && producer->is_constant ? producer : NULL;
}

static bool computes_constants(const subgraph *graph, const candidate *node) {
    const litert_int_array *inputs = node->op.node.inputs;
    bool does = !node->is_refused && node->op.code != LITERT_BUILTIN_CUSTOM;
    for (int i = 0; does && i < inputs->size; i++) {
        const int tensor = inputs->data[i];
        does = tensor == LITERT_OPTIONAL_TENSOR || constant_source(graph, tensor) ||
               tensor_is_constant(&graph->context->tensors[tensor]);
    }
    return does;
}

// LiteRT keeps the constants of the nodes that it runs, so that XNNPACK sees them as weights.
void subgraph_settle(subgraph *graph) {
    for (size_t i = 0; i < graph->node_count; i++) {
        graph->nodes[i].is_constant = computes_constants(graph, &graph->nodes[i]);
        graph->nodes[i].is_claimed = !graph->nodes[i].is_refused;
    }
    graph->claimed->size = 0;
    for (size_t i = graph->node_count; i-- > 0;) {
        const candidate *node = &graph->nodes[i];
        const litert_int_array *inputs = node->op.node.inputs;
        if (node->is_claimed) {
            graph->claimed->data[graph->claimed->size++] = node->op.index;
        }
        for (int input = 0; !node->is_claimed && input < inputs->size; input++) {
            candidate *source = constant_source(graph, inputs->data[input]);
            if (source) {
                source->is_claimed = false;
            }
        }
    }
}

// ---- Partitions

static bool reserve(tensor_list *list, const litert_int_array *most) {
    list->indices = calloc((size_t)most->size + 1, sizeof *list->indices);
    return list->indices != NULL;
}

static void list_ports(const subgraph *graph, const litert_delegate_params *group,
                       partition *part) {
    for (int i = 0; i < group->input_tensors->size; i++) {
        const int index = group->input_tensors->data[i];
        const litert_tensor *tensor = &graph->context->tensors[index];
        if (!tensor_is_constant(tensor) && !constant_source(graph, index)) {
            tensor_list *list = tensor->is_variable ? &part->variables : &part->inputs;
            list->indices[list->count++] = index;
        }
    }
    for (int i = 0; i < group->output_tensors->size; i++) {
        const int index = group->output_tensors->data[i];
        if (graph->is_output[index] || !constant_source(graph, index)) {
            part->outputs.indices[part->outputs.count++] = index;
        }
    }
}

// The group's own nodes, with just those constant ones, from anywhere, that it needs.
static size_t mark_needed(const subgraph *graph, const litert_delegate_params *group,
                          const partition *part, bool *is_needed) {
    for (int i = 0; i < group->nodes_to_replace->size; i++) {
        const candidate *node = graph->by_index[group->nodes_to_replace->data[i]];
        is_needed[node - graph->nodes] = !node->is_constant;
    }
    for (size_t i = 0; i < part->outputs.count; i++) {
        is_needed[graph->producers[part->outputs.indices[i]] - graph->nodes] = true;
    }
    size_t count = 0;
    for (size_t i = graph->node_count; i-- > 0;) {
        const litert_int_array *inputs = graph->nodes[i].op.node.inputs;
        count += is_needed[i];
        for (int input = 0; is_needed[i] && input < inputs->size; input++) {
            const candidate *source = constant_source(graph, inputs->data[input]);
            if (source && source < &graph->nodes[i]) {
                is_needed[source - graph->nodes] = true;
            }
        }
    }
    return count;
}

ulna_status subgraph_partition(const subgraph *graph, const litert_delegate_params *group,
                               partition *part, ulna_error *error) {
    *part = (partition){0};
    bool *is_needed = calloc(graph->node_count + 1, sizeof *is_needed);
    if (is_needed && reserve(&part->inputs, group->input_tensors) &&
        reserve(&part->variables, group->input_tensors) &&
        reserve(&part->outputs, group->output_tensors)) {
        list_ports(graph, group, part);
        const size_t count = mark_needed(graph, group, part, is_needed);
        part->operations = calloc(count + 1, sizeof *part->operations);
    }
    for (size_t i = 0; is_needed && part->operations && i < graph->node_count; i++) {
        if (is_needed[i]) {
            part->operations[part->operation_count++] = graph->nodes[i].op;
        }
    }
    free(is_needed);
    return part->operations ? ULNA_OK : OUT_OF_MEMORY(error);
}

void partition_free(partition *part) {
    free(part->operations);
    free(part->inputs.indices);
    free(part->outputs.indices);
    free(part->variables.indices);
    *part = (partition){0};
}
