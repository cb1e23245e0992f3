// Changing a network: moving readers, and erasing what nothing reads.
#include "graph/values.h"

void ulna_graph_insert_before(ulna_network *network, ulna_node *node) {
    network->cursor = node;
    network->origins = node ? node->origins : NULL;
    network->next_name = node ? node->layer.name : NULL;
}

void ulna_graph_unlink(ulna_node *node) {
    ulna_network *network = node->network;
    if (!network) {
        return;
    }
    for (size_t i = 0; i < node->layer.input_count; i++) {
        ulna_use_unlink(&node->uses[i]);
    }
    *(node->previous ? &node->previous->next : &network->first) = node->next;
    *(node->next ? &node->next->previous : &network->last) = node->previous;
    network->cursor = network->cursor == node ? node->next : network->cursor;
    network->node_count--;
    network->family->layer_count--;
    node->network = NULL;
    for (ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
        ulna_graph_discard(body);
    }
}

void ulna_graph_discard(ulna_network *body) {
    for (size_t i = 0; i < body->outputs.count; i++) {
        ulna_use_unlink(&ulna_boundary_at(&body->outputs, i)->use);
    }
    while (body->last) {
        ulna_graph_unlink(body->last);
    }
}

static bool is_unread(const ulna_node *node) {
    const bool unread = node && node->network && !node->reader_count;
    // A StandIn with no outputs is there for its effect.
    return unread && (node->layer.output_count || node->layer.op != ULNA_OP_STAND_IN);
}

// Erased layers have no use for `previous`, so it links those whose inputs are still to be seen.
static void erase_unread(ulna_node *node, ulna_node *heir) {
    ulna_node *pending = NULL;
    if (is_unread(node)) {
        ulna_graph_unlink(node);
        node->previous = NULL;
        pending = node;
    }
    while (pending) {
        const ulna_node *erased = pending;
        pending = erased->previous;
        ulna_graph_merge_origins(heir, erased);
        for (size_t i = 0; i < erased->layer.input_count; i++) {
            const ulna_tensor *input = erased->layer.inputs[i];
            ulna_node *producer = input ? ulna_node_of(input->producer) : NULL;
            if (producer && is_unread(producer)) {
                ulna_graph_unlink(producer);
                producer->previous = pending;
                pending = producer;
            }
        }
    }
}

void ulna_graph_erase_unread(ulna_node *node) {
    erase_unread(node, NULL);
}

void ulna_use_move(ulna_use *use, const ulna_tensor *tensor) {
    if (tensor && tensor != *use->slot) {
        const ulna_tensor **slot = use->slot;
        ulna_use_unlink(use);
        ulna_use_link(use, use->node, slot, tensor);
    }
}

void ulna_graph_move_readers(const ulna_tensor *old, const ulna_tensor *replacement) {
    ulna_value *from = ulna_value_of(old);
    ulna_value *to = ulna_value_of(replacement);
    while (from->uses) {
        ulna_use_move(from->uses, replacement);
    }
    if (!*replacement->name) {
        to->tensor.name = old->name;
    }
    if (replacement->producer && old->producer) {
        to->declared = to->declared ? to->declared : from->declared;
        to->hinted = to->hinted ? to->hinted : from->hinted;
        to->tensor.dim_names = replacement->dim_names ? replacement->dim_names : old->dim_names;
    }
}

void ulna_graph_replace(const ulna_tensor *old, const ulna_tensor *replacement) {
    if (old && replacement && old != replacement && ulna_graph_ok(ulna_value_of(old)->network)) {
        ulna_graph_move_readers(old, replacement);
        erase_unread(ulna_node_of(old->producer), ulna_node_of(replacement->producer));
    }
}

bool ulna_graph_roll_back(ulna_network *network, ulna_node *last) {
    ulna_error *error = &network->family->error;
    if (error->status == ULNA_OUT_OF_MEMORY || error->status == ULNA_LIMIT_EXCEEDED) {
        return false;
    }
    while (network->last != last) {
        ulna_graph_unlink(network->last);
    }
    error->status = ULNA_OK;
    network->family->lacks_rank = false;
    return true;
}
