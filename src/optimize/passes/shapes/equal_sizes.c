// Exporters and importers measure each layer's own input, so a decoder works out the same positions
// and masks in every layer. This has all read the first list of equal sizes, after which their
// arithmetic is a common subexpression. It runs once the rules have settled, since a list that
// gains readers keeps alive the tensor that it measures.
#include "optimize/passes/passes.h"
#include "optimize/passes/shapes/symbols.h"

// As a key: it has no padding.
typedef struct size_list {
    int64_t type, rank, count;
    int64_t kinds[ULNA_MAX_RANK], values[ULNA_MAX_RANK];
} size_list;

// False unless each element is a number or a size.
static bool read_list(const ulna_symbols *symbols, const ulna_tensor *x, size_list *list) {
    const ulna_terms elements = ulna_element_terms(symbols, x);
    bool is_known = elements.count > 0;
    *list = (size_list){x->type, x->shape.rank, elements.count};
    for (int32_t i = 0; i < elements.count; i++) {
        list->kinds[i] = elements.items[i].kind;
        list->values[i] = elements.items[i].value;
        is_known = is_known && elements.items[i].kind != ULNA_TERM_ANY;
    }
    return is_known;
}

// Whether a plan can work it out without waiting for data.
static bool reads_only_sizes(const ulna_symbols *symbols, const ulna_layer *layer) {
    bool does = true;
    for (size_t i = 0; layer->op != ULNA_OP_SHAPE && i < layer->input_count; i++) {
        const ulna_tensor *x = layer->inputs[i];
        size_list list;
        does = does && (!x || x->is_constant || read_list(symbols, x, &list));
    }
    return does;
}

bool ulna_merge_equal_sizes(ulna_network *network) {
    ulna_symbols symbols;
    ulna_begin_symbols(&symbols, network);
    ulna_map seen = {.arena = &symbols.arena};
    bool merged = false;
    // After a Switch, equal lists may differ in whether they are computed at all.
    for (ulna_node *node = network->first;
         node && node->layer.op != ULNA_OP_SWITCH && ulna_graph_ok(network); node = node->next) {
        if (!node->network) {
            continue;
        }
        ulna_trace_dims(&symbols, node);
        ulna_trace_elements(&symbols, node);
        const ulna_tensor *y = node->layer.output_count == 1 ? node->layer.outputs[0] : NULL;
        size_list list;
        if (!y || !read_list(&symbols, y, &list)) {
            continue;
        }
        const ulna_node *earlier = ulna_map_get(&seen, (ulna_bytes){&list, sizeof list});
        if (earlier && earlier->network) {
            ulna_graph_replace(y, earlier->layer.outputs[0]);
            merged = true;
        } else if (reads_only_sizes(&symbols, &node->layer)) {
            const void *key = ulna_arena_copy(&symbols.arena, &list, sizeof list);
            if (ulna_graph_check(network, (void *)key)) {
                ulna_graph_remember(network, &seen, (ulna_bytes){key, sizeof list}, node);
            }
        }
    }
    ulna_arena_free(&symbols.arena);
    return merged;
}
