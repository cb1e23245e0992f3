// How long each tensor's memory is needed: as long as that of any view of it.
#include "base/sizes.h"
#include "graph/values.h"
#include "runtime/frame.h"

// Those of the tensor's readers' outputs are known.
static void find_lifetime(ulna_lifetime *all, const ulna_tensor *tensor) {
    ulna_lifetime *own = &all[tensor->index];
    own->last_use = tensor->producer->index;
    for (const ulna_use *use = ulna_value_of(tensor)->uses; use; use = use->next) {
        if (!use->node) {
            own->last_use = SIZE_MAX;
            continue;
        }
        const ulna_layer *reader = &use->node->layer;
        const bool is_first_input = use == use->node->uses;
        const bool is_viewed = is_first_input && (use->node->def->flags & ULNA_VIEW);
        const bool is_aliased = is_viewed || reader->op == ULNA_OP_MERGE ||
                                (is_first_input && reader->op == ULNA_OP_SWITCH);
        own->last_use = ulna_max_size(own->last_use, reader->index);
        for (size_t i = 0; is_aliased && i < reader->output_count; i++) {
            own->last_use = ulna_max_size(own->last_use, all[reader->outputs[i]->index].last_use);
        }
        if ((is_viewed || reader->op == ULNA_OP_COPY) && !own->output) {
            own->output = all[reader->outputs[0]->index].output;
        }
    }
}

void ulna_find_lifetimes(const ulna_network *network, ulna_lifetime *lifetimes) {
    for (size_t i = network->outputs.count; network->depth == 0 && i > 0; i--) {
        lifetimes[ulna_port_tensor(&network->outputs, i - 1)->index].output = i;
    }
    for (const ulna_node *node = network->last; node; node = node->previous) {
        for (size_t i = 0; i < node->layer.output_count; i++) {
            find_lifetime(lifetimes, node->layer.outputs[i]);
        }
    }
}
