// The last phase: check the states, settle the constants, and write the report.
#include "graph/values.h"
#include "optimize/optimizer.h"
#include "os/file.h"

static void check_states(ulna_network *network) {
    for (size_t i = 0; i < network->states.count; i++) {
        const ulna_boundary *state = network->states.items[i];
        const ulna_tensor *initial = state->initial;
        if (initial ? !initial->is_constant
                    : !ulna_shape_is_known(&state->port.tensor->typical_shape)) {
            ulna_graph_fail(network, ULNA_INVALID_MODEL,
                            "state '%s' needs a known shape or an initial value that is constant",
                            state->port.name);
        }
    }
}

static ulna_edge edge_of(const ulna_model *model, const ulna_node *node, const ulna_tensor *input) {
    if (!input || (node->def->flags & (ULNA_VIEW | ULNA_READS_SHAPES)) ||
        node->layer.op == ULNA_OP_COPY) {
        return ULNA_EDGE_DIRECT;
    }
    if (ulna_producer_if(input, ULNA_OP_COPY)) {
        return ULNA_EDGE_COPIED;
    }
    const ulna_provider *owner =
        model->memories[ulna_memory_index(model, input->storage.kind)].provider;
    const ulna_node *source = ulna_node_of(input->producer);
    while (owner && (source->def->flags & ULNA_VIEW)) {
        source = ulna_node_of(source->layer.inputs[0]->producer);
    }
    const bool is_shared =
        owner && (owner != ulna_provider_of(node) || owner != ulna_provider_of(source));
    return is_shared ? ULNA_EDGE_EXPORTED : ULNA_EDGE_DIRECT;
}

static const char *kernel_of(const ulna_node *node) {
    const ulna_assignment *assignment = ulna_assignment_of(node);
    if (assignment->is_early) {
        return "planned";
    }
    if (node->def->flags & ULNA_VIEW) {
        return "view";
    }
    return *assignment->prepared.kernel ? assignment->prepared.kernel
                                        : ulna_layer_kind(&node->layer);
}

static const char *main_kind(const ulna_layer *layer) {
    const ulna_layer *busiest = NULL;
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        const ulna_layer *inner = layer->body->layers[i];
        busiest = !busiest || ulna_layer_macs(inner) > ulna_layer_macs(busiest) ? inner : busiest;
    }
    return ulna_layer_kind(busiest ? busiest : layer);
}

static void describe(ulna_optimizer *optimizer, const ulna_node *node, size_t partition) {
    const ulna_layer *layer = &node->layer;
    ulna_assignment *assignment = ulna_assignment_of(node);
    ulna_edge *edges = ULNA_GRAPH_NEW(node->network, ulna_edge, layer->input_count);
    const char **memory = ULNA_GRAPH_NEW(node->network, const char *, layer->output_count);
    for (size_t i = 0; edges && i < layer->input_count; i++) {
        edges[i] = edge_of(optimizer->model, node, layer->inputs[i]);
    }
    for (size_t i = 0; memory && i < layer->output_count; i++) {
        const ulna_memory_kind *kind = layer->outputs[i]->storage.kind;
        memory[i] = kind ? kind->name : "host";
    }
    assignment->placement = (ulna_placement){
        .layer = layer,
        .kind = main_kind(layer),
        .backend = assignment->provider ? assignment->provider->table->name : ULNA_ENGINE,
        .kernel = kernel_of(node),
        .depth = node->network->depth,
        .partition = partition,
        .refusal_count = assignment->refusals.count,
        .refusals = (const ulna_refusal *const *)assignment->refusals.items,
        .edges = edges,
        .memory = memory,
    };
}

static void finish_network(ulna_optimizer *optimizer, const ulna_network *network,
                           ulna_list *placements) {
    ulna_model *model = optimizer->model;
    ulna_report *report = &model->report;
    const ulna_provider *running = NULL;
    for (const ulna_node *node = network->first; node && ulna_optimizer_ok(optimizer);
         node = node->next) {
        ulna_assignment *assignment = ulna_assignment_of(node);
        if (!assignment->is_early && !(node->def->flags & ULNA_VIEW)) {
            report->partition_count += assignment->provider && assignment->provider != running;
            running = assignment->provider;
        }
        describe(optimizer, node,
                 running && running == assignment->provider ? report->partition_count - 1
                                                            : SIZE_MAX);
        report->copy_count += node->layer.op == ULNA_OP_COPY;
        if (assignment->packed && !assignment->packed->is_reported) {
            assignment->packed->is_reported = true;
            report->weight_bytes += assignment->prepared.bytes.size;
        }
        assignment->position = placements->count;
        ulna_graph_append(optimizer->network, placements, &assignment->placement);
        if (ulna_control_body(node, 0)) {
            assignment->first_frame = model->frame_count;
            model->frame_count += 2;
            finish_network(optimizer, ulna_control_body(node, 0), placements);
            finish_network(optimizer, ulna_control_body(node, 1), placements);
        }
    }
}

void ulna_finish(ulna_optimizer *optimizer) {
    ulna_model *model = optimizer->model;
    check_states(optimizer->network);
    model->states = optimizer->network->states;
    ulna_settle_constants(optimizer);
    ulna_list placements = {0};
    model->frame_count = 1;
    finish_network(optimizer, optimizer->network, &placements);
    model->report.placements = (const ulna_placement *const *)placements.items;
    model->report.placement_count = placements.count;
    if (model->debug_folder && ulna_optimizer_ok(optimizer)) {
        ulna_make_folder(model->debug_folder, optimizer->error);
    }
}
