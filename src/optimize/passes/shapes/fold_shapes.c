// Shape arithmetic where only some dimensions are known, and the rewrites that need to know which
// unknown ones are equal. Layers are inferred again as the walk meets them, so that what one
// rewrite reveals serves the next.
#include "graph/infer.h"
#include "ops/elements.h"
#include "optimize/passes/attention/masks.h"
#include "optimize/passes/attention/repeated_heads.h"
#include "optimize/passes/attention/scores_shape.h"
#include "optimize/passes/layout/permutation.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/reshapes.h"
#include "optimize/passes/shapes/symbols.h"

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
    if (x->quantization.count || !ulna_terms_equal(&whole, &result) ||
        !is_cut_at(&whole, &parts, axis)) {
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

// The input, or a tensor a few reshapes before it, that is already shaped like the output.
static const ulna_tensor *earlier_with_shape(const ulna_symbols *symbols, const ulna_node *node) {
    enum { MOST_DEPTH = 4 };
    const ulna_terms to = ulna_dim_terms(symbols, node->layer.outputs[0]);
    const ulna_tensor *x = node->layer.inputs[0];
    for (int depth = 0; x && depth < MOST_DEPTH; depth++) {
        const ulna_terms from = ulna_dim_terms(symbols, x);
        if (ulna_terms_equal(&from, &to)) {
            return x;
        }
        const bool goes_on = node->layer.op == ULNA_OP_RESHAPE && ulna_only_reshapes(x->producer) &&
                             !x->quantization.count;
        x = goes_on ? x->producer->inputs[0] : NULL;
    }
    return NULL;
}

// Leading axes that were flattened into rows for a Gemm, and are now restored: MatMul needs
// neither.
static const ulna_tensor *as_unflattened_matmul(const ulna_symbols *symbols,
                                                const ulna_node *node) {
    const ulna_tensor *rows = node->layer.inputs[0];
    const ulna_node *matmul =
        rows->reader_count == 1 ? ulna_producer_if(rows, ULNA_OP_MATMUL) : NULL;
    const ulna_node *flatten =
        matmul ? ulna_producer_if(matmul->layer.inputs[0], ULNA_OP_RESHAPE) : NULL;
    if (!flatten || rows->shape.rank != 2 || rows->quantization.count) {
        return NULL;
    }
    const ulna_tensor *inputs[] = {flatten->layer.inputs[0], matmul->layer.inputs[1],
                                   matmul->layer.inputs[2]};
    const ulna_matmul_desc *desc = matmul->layer.desc;
    const ulna_shape *weights = &inputs[1]->shape;
    ulna_terms from = ulna_dim_terms(symbols, inputs[0]);
    const ulna_terms to = ulna_dim_terms(symbols, node->layer.outputs[0]);
    if (desc->transpose_a || weights->rank != 2 || !ulna_shape_is_known(weights) ||
        from.count < 2 || inputs[0]->quantization.count ||
        !ulna_surely_equal(from.items[from.count - 1],
                           ulna_number(weights->dims[desc->transpose_b ? 1 : 0]))) {
        return NULL;
    }
    from.items[from.count - 1] = ulna_number(weights->dims[desc->transpose_b ? 0 : 1]);
    return ulna_terms_equal(&from, &to)
               ? ulna_graph_add_like(node->network, matmul, NULL, inputs, NULL)
               : NULL;
}

// The input of a Transpose that swaps the last two of three axes, or NULL.
static const ulna_tensor *before_swap(const ulna_tensor *tensor) {
    ulna_permutation swap;
    const bool is = tensor && ulna_permutation_of(ulna_node_of(tensor->producer), &swap) &&
                    swap.rank == 3 && swap.sources[0] == 0 && swap.sources[1] == 2;
    return is ? tensor->producer->inputs[0] : NULL;
}

// The last two axes swapped while those before them are merged, as PyTorch's newer exporter does
// to attention's keys.
static const ulna_tensor *as_swap_of_last_axes(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_node *merge = ulna_producer_if(before_swap(node->layer.inputs[0]), ULNA_OP_RESHAPE);
    if (!merge || merge->layer.inputs[0]->shape.rank != 4) {
        return NULL;
    }
    const ulna_tensor *x = merge->layer.inputs[0];
    const ulna_terms from = ulna_dim_terms(symbols, x);
    const ulna_terms merged = ulna_dim_terms(symbols, merge->layer.outputs[0]);
    const ulna_terms to = ulna_dim_terms(symbols, node->layer.outputs[0]);
    const ulna_terms swapped = {4, {from.items[0], from.items[1], from.items[3], from.items[2]}};
    const bool is_swap = ulna_terms_equal(&swapped, &to) &&
                         ulna_surely_equal(merged.items[1], from.items[2]) &&
                         ulna_surely_equal(merged.items[2], from.items[3]);
    return is_swap ? ulna_add_permuted(node->network, x, &(ulna_permutation){4, {0, 1, 3, 2}})
                   : NULL;
}

static bool is_all(const ulna_tensor *operand, double value) {
    bool is = !operand || operand->is_constant;
    for (size_t i = 0; is && operand && i < ulna_tensor_count(operand); i++) {
        is = ulna_load_real(operand, i) == value;
    }
    return is;
}

// PyTorch writes a group norm as an instance norm of [batch, groups, the rest].
static const ulna_tensor *as_group_norm(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_node *norm =
        ulna_producer_if(before_swap(node->layer.inputs[0]), ULNA_OP_GROUP_NORM);
    const ulna_node *cut =
        norm ? ulna_producer_if(before_swap(norm->layer.inputs[0]), ULNA_OP_RESHAPE) : NULL;
    if (!cut || !is_all(norm->layer.inputs[1], 1) || !is_all(norm->layer.inputs[2], 0)) {
        return NULL;
    }
    const ulna_tensor *x = cut->layer.inputs[0];
    const ulna_terms whole = ulna_dim_terms(symbols, x);
    const ulna_terms parts = ulna_dim_terms(symbols, cut->layer.outputs[0]);
    const ulna_terms result = ulna_dim_terms(symbols, node->layer.outputs[0]);
    const int64_t groups = cut->layer.outputs[0]->shape.dims[1];
    ulna_group_norm_desc desc = *(const ulna_group_norm_desc *)norm->layer.desc;
    if (desc.groups || ulna_is_quantized(x) || whole.count < 3 ||
        !ulna_terms_equal(&whole, &result) || !ulna_surely_equal(whole.items[0], parts.items[0]) ||
        groups <= 0 || groups > INT32_MAX || x->shape.dims[1] <= 0 || x->shape.dims[1] % groups) {
        return NULL;
    }
    desc = (ulna_group_norm_desc){ULNA_CHANNELS_FIRST, (int32_t)groups, desc.epsilon};
    return ulna_add_group_norm(node->network, NULL, x, NULL, NULL, &desc);
}

// A new layer in a Reshape's place.
static const ulna_tensor *simpler_reshape(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_tensor *simpler = as_channel_shuffle(symbols, node);
    simpler = simpler ? simpler : as_swap_of_last_axes(symbols, node);
    simpler = simpler ? simpler : as_unflattened_matmul(symbols, node);
    simpler = simpler ? simpler : as_group_norm(symbols, node);
    return simpler ? simpler : with_constant_target(symbols, node);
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

// `made` may be NULL. It takes over the names of the old tensor's sizes.
static bool replace_by_new_layer(ulna_symbols *symbols, const ulna_tensor *old,
                                 const ulna_tensor *made) {
    if (made) {
        const ulna_terms dims = ulna_dim_terms(symbols, old);
        const ulna_terms elements = ulna_element_terms(symbols, old);
        ulna_learn(symbols, made, &dims, &elements);
        ulna_graph_replace(old, made);
    }
    return made != NULL;
}

static bool fold(ulna_symbols *symbols, ulna_node *node, uint32_t minor) {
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
    if (op == ULNA_OP_SHAPE) {
        return replace_by_new_layer(symbols, y, ulna_shape_without_scores(symbols, node));
    }
    if (op == ULNA_OP_ATTENTION) {
        const ulna_tensor *simpler = ulna_with_smaller_mask(symbols, node);
        simpler = simpler ? simpler : ulna_with_grouped_heads(symbols, node, minor);
        return replace_by_new_layer(symbols, y, simpler);
    }
    if (op != ULNA_OP_RESHAPE && op != ULNA_OP_BROADCAST) {
        return false;
    }
    const bool declared = declare_numbers(symbols, y);
    const ulna_tensor *earlier = earlier_with_shape(symbols, node);
    if (earlier || op != ULNA_OP_RESHAPE) {
        return ulna_replace_layer(node, earlier) || declared;
    }
    return replace_by_new_layer(symbols, y, simpler_reshape(symbols, node)) || declared;
}

bool ulna_fold_shapes(ulna_network *network, uint32_t minor) {
    ulna_symbols symbols;
    ulna_begin_symbols(&symbols, network);
    bool changed = false;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        if (node->network &&
            (!changed || ulna_infer_node(node, &network->family->error) == ULNA_OK)) {
            changed |= fold(&symbols, node, minor);
        }
    }
    ulna_graph_insert_before(network, NULL);
    ulna_arena_free(&symbols.arena);
    return changed;
}
