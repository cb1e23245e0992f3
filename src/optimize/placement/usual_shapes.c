// Giving a backend that needs static shapes a network whose inputs are open.
//
// The network becomes an If. One branch is fixed at the inputs' usual shapes, and runs when they
// have those. The other is the network as it was. A branch that turns out to be of no use goes.
#include "graph/sort.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/placement/placement.h"

#include <ulna/ops.h>

enum { FIXED_BRANCH, OPEN_BRANCH };

static bool wants_static_shapes(const ulna_provider *provider) {
    return provider && provider->device.static_shapes && ulna_adapts_for(provider);
}

// What the file stores, with a batch of 1 where it stores none. Converters write 1 for a size that
// they do not know, so on any other axis that stays unknown.
static ulna_shape usual_shape(const ulna_tensor *input) {
    ulna_shape shape = input->shape;
    const ulna_shape *stored = &input->typical_shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0 && stored->rank == shape.rank && stored->dims[axis] > 1) {
            shape.dims[axis] = stored->dims[axis];
        } else if (shape.dims[axis] < 0 && axis == 0) {
            shape.dims[axis] = 1;
        }
    }
    return shape;
}

// The whole network, if it has open inputs that can all be fixed; else NULL.
static const ulna_subgraph *fixable_layers(ulna_optimizer *optimizer) {
    ulna_network *network = optimizer->network;
    const ulna_layer **layers =
        ULNA_SCRATCH_NEW(optimizer, const ulna_layer *, network->node_count);
    size_t count = 0;
    for (const ulna_node *node = network->first; layers && node; node = node->next) {
        if (node->layer.op == ULNA_OP_SWITCH) { // a branch cannot give dead outputs
            return NULL;
        }
        layers[count++] = &node->layer;
    }
    for (size_t i = 0; i < network->states.count; i++) {
        if (!ulna_shape_is_known(&ulna_port_tensor(&network->states, i)->shape)) {
            return NULL;
        }
    }
    ulna_graph_number(network);
    const ulna_subgraph *all =
        layers ? ulna_subgraph_of(network, &optimizer->scratch, layers, count) : NULL;
    bool is_open = false;
    for (size_t i = 0; all && i < all->input_count; i++) {
        const ulna_shape usual = usual_shape(all->inputs[i]);
        if (!ulna_shape_is_known(&usual)) {
            return NULL;
        }
        is_open = is_open || !ulna_shape_is_known(&all->inputs[i]->shape);
    }
    return is_open && all->output_count ? all : NULL;
}

// NULL if the layers cannot take those shapes.
static ulna_network *fixed_branch(ulna_optimizer *optimizer, const ulna_subgraph *all) {
    ulna_network *body = ulna_outline(optimizer->network, all);
    if (!body) {
        return NULL;
    }
    for (size_t i = 0; i < all->input_count; i++) {
        const ulna_shape usual = usual_shape(all->inputs[i]);
        ulna_declare_shape(body, ulna_port_tensor(&body->inputs, i), &usual);
    }
    ulna_simplify(optimizer, body);
    if (!ulna_optimizer_ok(optimizer)) {
        ulna_forget_refusal(optimizer);
        ulna_graph_discard(body);
        return NULL;
    }
    return body;
}

static const ulna_tensor *add_condition(ulna_network *network, const ulna_subgraph *all) {
    const ulna_tensor *holds = NULL;
    for (size_t i = 0; i < all->input_count; i++) {
        const ulna_tensor *input = all->inputs[i];
        if (ulna_shape_is_known(&input->shape)) {
            continue;
        }
        const ulna_shape usual = usual_shape(input);
        const ulna_tensor *found = ulna_add_shape(network, NULL, input, ULNA_INT64);
        const ulna_tensor *wanted = ulna_add_integers(network, usual.dims, (size_t)usual.rank);
        const ulna_tensor *agrees = ulna_add_reduce(
            network, NULL, ulna_add_binary(network, NULL, ULNA_EQUAL, found, wanted), NULL,
            &(ulna_reduce_desc){ULNA_REDUCE_ALL});
        holds = holds ? ulna_add_binary(network, NULL, ULNA_AND, holds, agrees) : agrees;
    }
    return holds;
}

void ulna_branch_on_usual_shapes(ulna_optimizer *optimizer) {
    ulna_network *network = optimizer->network;
    bool is_wanted = false;
    for (size_t i = 0; i < optimizer->model->provider_count; i++) {
        is_wanted = is_wanted || wants_static_shapes(optimizer->model->providers[i]);
    }
    const ulna_subgraph *all =
        is_wanted && !optimizer->options.input_shape_count ? fixable_layers(optimizer) : NULL;
    ulna_network *fixed = all ? fixed_branch(optimizer, all) : NULL;
    const ulna_tensor **inputs = fixed ? ULNA_SCRATCH_NEW(optimizer, const ulna_tensor *,
                                                          1 + all->input_count + all->output_count)
                                       : NULL;
    if (!inputs) {
        return;
    }
    const ulna_tensor **outputs = inputs + 1 + all->input_count;
    const ulna_if_desc desc = {fixed, ulna_outline(network, all)};
    network->next_name = "usual_shapes";
    inputs[0] = add_condition(network, all);
    for (size_t i = 0; i < all->input_count; i++) {
        inputs[1 + i] = all->inputs[i];
    }
    ulna_add_if(network, NULL, inputs, 1 + all->input_count, &desc, outputs, all->output_count);
    network->next_name = NULL;
    if (!ulna_graph_ok(network)) {
        return;
    }
    optimizer->usual_shapes = network->last;
    for (size_t i = 0; i < all->output_count; i++) {
        ulna_graph_move_readers(all->outputs[i], outputs[i]);
    }
    for (size_t i = all->layer_count; i-- > 0;) {
        ulna_graph_unlink(ulna_node_of(all->layers[i]));
    }
    ulna_graph_sweep(network);
}

static void count_refusal(void *count, const ulna_layer *layer, const char *reasons) {
    (void)layer;
    (void)reasons;
    ++*(size_t *)count;
}

static size_t static_layer_count(const ulna_network *network) {
    size_t count = 0;
    for (const ulna_node *node = network->first; node; node = node->next) {
        count += wants_static_shapes(ulna_provider_of(node)) && !(node->def->flags & ULNA_VIEW);
        for (const ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            count += static_layer_count(body);
        }
    }
    return count;
}

static void fix_inputs(ulna_optimizer *optimizer, const ulna_layer *choice) {
    for (size_t i = 1; i < choice->input_count; i++) {
        const ulna_tensor *input = choice->inputs[i];
        if (!ulna_shape_is_known(&input->shape)) {
            const ulna_shape usual = usual_shape(input);
            ulna_declare_shape(optimizer->network, input, &usual);
            ulna_warn(optimizer,
                      "input '%s' is fixed at %s, as the backends cannot run other shapes; give "
                      "its shape to choose another",
                      input->name, ulna_shape_text(&input->shape).text);
        }
    }
}

void ulna_drop_idle_branch(ulna_optimizer *optimizer) {
    ulna_node *choice = optimizer->usual_shapes;
    if (!choice) {
        return;
    }
    ulna_network *fixed = ulna_node_body(choice, FIXED_BRANCH);
    ulna_network *open = ulna_node_body(choice, OPEN_BRANCH);
    size_t fixed_refusals = 0;
    size_t open_refusals = 0;
    ulna_assign(optimizer, fixed, count_refusal, &fixed_refusals);
    ulna_assign(optimizer, open, count_refusal, &open_refusals);
    if (!ulna_optimizer_ok(optimizer)) {
        return;
    }
    if (!static_layer_count(fixed) || (fixed_refusals && !open_refusals)) {
        ulna_inline(choice, open, 1);
    } else if (open_refusals) {
        fix_inputs(optimizer, &choice->layer);
        ulna_inline(choice, fixed, 1);
    }
    ulna_graph_sweep(optimizer->network);
}
