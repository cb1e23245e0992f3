// Shape arithmetic where only some dimensions are known, and the rewrites that need to know which
// unknown ones are equal. Layers are inferred again as the walk meets them, so that what one
// rewrite reveals serves the next.
#include "graph/infer.h"
#include "ops/elements.h"
#include "optimize/passes/movement.h"
#include "optimize/passes/permutation.h"
#include "optimize/passes/symbols.h"

#include <ulna/ops.h>

static bool becomes_constant(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_tensor *y = node->layer.outputs[0];
    const ulna_terms elements = ulna_element_terms(symbols, y);
    bool known = elements.count >= 0 && !y->data;
    for (int32_t i = 0; known && i < elements.count; i++) {
        known = elements.items[i].kind == ULNA_TERM_NUMBER;
    }
    if (!known) {
        return false;
    }
    const ulna_tensor *constant =
        ulna_graph_new_constant(node->network, y->name, &(ulna_tensor_info){y->type, y->shape});
    for (int32_t i = 0; constant && i < elements.count; i++) {
        ulna_store_integer(constant, (size_t)i, elements.items[i].value);
    }
    ulna_graph_replace(y, constant);
    return true;
}

static bool all_equal(const ulna_terms *a, const ulna_terms *b) {
    bool equal = a->count >= 0 && a->count == b->count;
    for (int32_t i = 0; equal && i < a->count; i++) {
        equal = ulna_surely_equal(a->items[i], b->items[i]);
    }
    return equal;
}

// Whether `parts` is `whole` with one axis cut in two, at `axis` and the one after it.
static bool is_cut_at(const ulna_terms *whole, const ulna_terms *parts, int32_t axis) {
    bool cut = parts->count == whole->count + 1;
    for (int32_t i = 0; cut && i < whole->count; i++) {
        cut = i == axis ? whole->items[i].kind == ULNA_TERM_NUMBER
                        : ulna_surely_equal(whole->items[i], parts->items[i + (i > axis)]);
    }
    return cut && parts->items[axis].kind == ULNA_TERM_NUMBER && parts->items[axis].value > 0 &&
           parts->items[axis].value <= INT32_MAX &&
           whole->items[axis].value % parts->items[axis].value == 0;
}

// A reshape that undoes another around a swap of the two parts of an axis.
static const ulna_tensor *as_channel_shuffle(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_node *transpose = ulna_node_of(node->layer.inputs[0]->producer);
    ulna_permutation swap;
    if (!ulna_permutation_of(transpose, &swap)) {
        return NULL;
    }
    const ulna_node *cut = ulna_producer_if(transpose->layer.inputs[0], ULNA_OP_RESHAPE);
    int32_t axis = 0;
    int32_t moved = 0;
    for (int32_t i = swap.rank - 1; i >= 0; i--) {
        axis = swap.sources[i] != i ? i : axis;
        moved += swap.sources[i] != i;
    }
    if (!cut || moved != 2 || swap.sources[axis] != axis + 1) {
        return NULL;
    }
    const ulna_tensor *x = cut->layer.inputs[0];
    const ulna_terms whole = ulna_dim_terms(symbols, x);
    const ulna_terms parts = ulna_dim_terms(symbols, cut->layer.outputs[0]);
    const ulna_terms result = ulna_dim_terms(symbols, node->layer.outputs[0]);
    if (x->quantization.count || !all_equal(&whole, &result) || !is_cut_at(&whole, &parts, axis)) {
        return NULL;
    }
    return ulna_add_channel_shuffle(node->network, NULL, x, axis, (int32_t)parts.items[axis].value);
}

// The same reshape with a constant target: numbers, zeros that copy, and at most one -1.
static const ulna_tensor *with_constant_target(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_tensor *x = node->layer.inputs[0];
    const ulna_terms from = ulna_dim_terms(symbols, x);
    const ulna_terms to = ulna_dim_terms(symbols, node->layer.outputs[0]);
    if (node->layer.inputs[1]->data || to.count < 0 || x->quantization.count) {
        return NULL;
    }
    int64_t target[ULNA_MAX_RANK] = {0};
    int open = 0;
    for (int32_t axis = 0; axis < to.count; axis++) {
        if (to.items[axis].kind == ULNA_TERM_NUMBER) {
            target[axis] = to.items[axis].value;
            if (target[axis] == 0) {
                return NULL;
            }
        } else if (axis >= from.count || !ulna_surely_equal(from.items[axis], to.items[axis])) {
            target[axis] = -1;
            open++;
        }
    }
    const ulna_reshape_desc copies = {.zero_copies = true};
    return open > 1 ? NULL
                    : ulna_add_reshape(node->network, NULL, x,
                                       ulna_add_integers(node->network, target, (size_t)to.count),
                                       &copies);
}

static const ulna_tensor *simpler_layer(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_tensor *x = node->layer.inputs[0];
    const ulna_terms from = ulna_dim_terms(symbols, x);
    const ulna_terms to = ulna_dim_terms(symbols, node->layer.outputs[0]);
    if (all_equal(&from, &to)) {
        return x;
    }
    if (node->layer.op != ULNA_OP_RESHAPE) {
        return NULL;
    }
    const ulna_tensor *shuffle = as_channel_shuffle(symbols, node);
    return shuffle ? shuffle : with_constant_target(symbols, node);
}

// What the shape rule cannot see in a computed shape is declared instead.
static bool declare_numbers(const ulna_symbols *symbols, const ulna_tensor *y) {
    const ulna_terms dims = ulna_dim_terms(symbols, y);
    ulna_shape shape = y->shape;
    for (int32_t axis = 0; axis < dims.count; axis++) {
        shape.dims[axis] =
            dims.items[axis].kind == ULNA_TERM_NUMBER ? dims.items[axis].value : ULNA_UNKNOWN;
    }
    if (ulna_shape_equal(&shape, &y->shape)) {
        return false;
    }
    ulna_declare_shape(symbols->network, y, &shape);
    return true;
}

static bool fold(ulna_symbols *symbols, ulna_node *node) {
    const ulna_op op = node->layer.op;
    ulna_trace_dims(symbols, node);
    ulna_trace_elements(symbols, node);
    if (node->layer.output_count != 1) {
        return false;
    }
    const ulna_tensor *y = node->layer.outputs[0];
    ulna_graph_insert_before(node->network, node);
    if (becomes_constant(symbols, node)) {
        return true;
    }
    if (op != ULNA_OP_RESHAPE && op != ULNA_OP_BROADCAST) {
        return false;
    }
    const bool declared = declare_numbers(symbols, y);
    const ulna_tensor *simpler = simpler_layer(symbols, node);
    if (simpler && simpler != node->layer.inputs[0]) {
        const ulna_terms dims = ulna_dim_terms(symbols, y);
        ulna_learn(symbols, simpler, &dims, NULL);
    }
    ulna_graph_replace(y, simpler);
    return declared || simpler;
}

bool ulna_fold_shapes(ulna_network *network) {
    ulna_symbols symbols = {network, {.allocator = ulna_graph_arena(network)->allocator}};
    bool changed = false;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        if (node->network &&
            (!changed || ulna_infer_node(node, &network->family->error) == ULNA_OK)) {
            changed |= fold(&symbols, node);
        }
    }
    ulna_graph_insert_before(network, NULL);
    ulna_arena_free(&symbols.arena);
    return changed;
}
