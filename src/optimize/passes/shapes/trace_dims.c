// Follows unknown dimensions through layers. Each function leaves open what it cannot tell.
#include "ops/ops.h"
#include "optimize/passes/attention/inputs.h"
#include "optimize/passes/layout/permute_layer.h"
#include "optimize/passes/shapes/symbols.h"
#include "semantics/axes.h"

#include <ulna/ops.h>

static ulna_term broadcast_term(ulna_symbols *symbols, ulna_term ours, ulna_term theirs) {
    if (ulna_surely_equal(ours, ulna_number(1))) {
        return theirs;
    }
    if (ulna_surely_equal(theirs, ulna_number(1)) || ulna_surely_equal(theirs, ours)) {
        return ours;
    }
    if (ours.kind == ULNA_TERM_SIZE && theirs.kind == ULNA_TERM_SIZE) {
        return ulna_broadcast_sizes(symbols, ours, theirs);
    }
    return theirs.kind == ULNA_TERM_NUMBER && theirs.value >= 0 ? theirs : (ulna_term){0};
}

// Broadcasts the first `count` of `other` into the first `end` of `dims`, aligned at their ends.
static void broadcast(ulna_symbols *symbols, ulna_terms *dims, int32_t end, const ulna_terms *other,
                      int32_t count) {
    for (int32_t back = 1; back <= end; back++) {
        ulna_term *dim = &dims->items[end - back];
        const ulna_term theirs = back <= count ? other->items[count - back] : ulna_number(1);
        *dim = other->count < 0 ? (ulna_term){0} : broadcast_term(symbols, *dim, theirs);
    }
}

static void fill_with_ones(ulna_terms *dims, int32_t end) {
    for (int32_t axis = 0; axis < end; axis++) {
        dims->items[axis] = ulna_number(1);
    }
}

static void trace_elementwise(ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    fill_with_ones(dims, dims->count);
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_terms operand = layer->op == ULNA_OP_BROADCAST && i == 1
                                       ? ulna_element_terms(symbols, layer->inputs[i])
                                       : ulna_dim_terms(symbols, layer->inputs[i]);
        broadcast(symbols, dims, dims->count, &operand, operand.count);
    }
}

static void trace_matmul(ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_terms a = ulna_dim_terms(symbols, layer->inputs[0]);
    const ulna_terms b = ulna_dim_terms(symbols, layer->inputs[1]);
    const int32_t batch = dims->count - 2;
    if (a.count >= 2 && b.count >= 2) {
        fill_with_ones(dims, batch);
        broadcast(symbols, dims, batch, &a, a.count - 2);
        broadcast(symbols, dims, batch, &b, b.count - 2);
        dims->items[batch] = a.items[a.count - (desc->transpose_a ? 1 : 2)];
        dims->items[batch + 1] = b.items[b.count - (desc->transpose_b ? 2 : 1)];
    }
}

// An input that is empty along the axis may have any other sizes, so they are taken from one that
// cannot be, or else where all agree.
static void trace_concat(const ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    const int32_t joined =
        ulna_axis_index(&layer->outputs[0]->shape, ((const ulna_axis_desc *)layer->desc)->axis);
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_terms x = ulna_dim_terms(symbols, layer->inputs[i]);
        const bool is_ranked = x.count == dims->count;
        const bool has_some = is_ranked && layer->inputs[i]->shape.dims[joined] > 0;
        for (int32_t axis = 0; axis < dims->count; axis++) {
            const bool holds =
                is_ranked && axis != joined &&
                (has_some || !i || ulna_surely_equal(x.items[axis], dims->items[axis]));
            dims->items[axis] = holds ? x.items[axis] : (ulna_term){0};
        }
        if (has_some) {
            return;
        }
    }
}

// As [batch, heads, sequence], with 1 for packed heads, whose number is never open.
static ulna_terms token_terms(const ulna_symbols *symbols, const ulna_tensor *headed) {
    const ulna_terms dims = ulna_dim_terms(symbols, headed);
    return dims.count == 3 ? (ulna_terms){3, {dims.items[0], ulna_number(1), dims.items[1]}} : dims;
}

static void trace_attention(ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    const ulna_attention_desc *desc = layer->desc;
    ulna_terms tokens = token_terms(symbols, layer->inputs[QUERIES]);
    for (size_t i = KEYS; desc->broadcasts && i <= VALUES; i++) {
        const ulna_terms other = token_terms(symbols, layer->inputs[i]);
        broadcast(symbols, &tokens, 2, &other, 2);
    }
    if (desc->broadcasts && layer->inputs[MASK]) {
        const ulna_terms mask = ulna_dim_terms(symbols, layer->inputs[MASK]);
        broadcast(symbols, &tokens, 3, &mask, mask.count - 1);
    }
    dims->items[0] = tokens.items[0];
    dims->items[1] = tokens.items[1];
    dims->items[dims->count - 2] = tokens.items[2];
}

// The size that the -1 in a reshape's target stands for: what is left of the product of `x` once
// the other entries have been cancelled against it.
static ulna_term size_of_open_axis(ulna_terms x, const ulna_terms *target, int32_t open) {
    int64_t have = 1;
    int64_t need = 1;
    for (int32_t axis = 0; axis < target->count; axis++) {
        const ulna_term entry = target->items[axis];
        int32_t match = 0;
        while (match < x.count && !ulna_surely_equal(x.items[match], entry)) {
            match++;
        }
        if (match < x.count) {
            x.items[match] = ulna_number(1);
        } else if (entry.kind != ULNA_TERM_NUMBER) {
            return (ulna_term){0};
        } else if (axis != open) {
            need = ulna_int_mul(need, entry.value);
        }
    }
    ulna_term size = {0};
    int sizes = 0;
    for (int32_t axis = 0; axis < x.count; axis++) {
        if (x.items[axis].kind == ULNA_TERM_NUMBER) {
            have = ulna_int_mul(have, x.items[axis].value);
        } else {
            size = x.items[axis];
            sizes++;
        }
    }
    if (x.count >= 0 && sizes == 0 && need > 0 && have % need == 0) {
        return ulna_number(have / need);
    }
    return sizes == 1 && have == need && need > 0 ? size : (ulna_term){0};
}

// Whether the layer's output is empty if its first input is.
static bool stays_empty(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_MATMUL) {
        return ulna_shape_count(&layer->inputs[1]->shape) > 0;
    }
    return layer->op == ULNA_OP_TRANSPOSE ||
           ulna_has_trait(layer, ULNA_VIEW | ULNA_ELEMENTWISE | ULNA_KEEPS_SHAPE);
}

// Whether `x` is empty if that size is 0. An earlier reshape may have merged the size with others.
static bool is_empty_without(const ulna_symbols *symbols, const ulna_tensor *x, ulna_term size) {
    enum { MOST_DEPTH = 16 };
    for (int depth = 0; x && depth < MOST_DEPTH; depth++) {
        const ulna_terms dims = ulna_dim_terms(symbols, x);
        for (int32_t axis = 0; axis < dims.count; axis++) {
            if (ulna_zero_implies_zero(symbols, size, dims.items[axis])) {
                return true;
            }
        }
        x = x->producer && stays_empty(x->producer) ? x->producer->inputs[0] : NULL;
    }
    return false;
}

// Whether the size is the height or width of `x`, or may be a second name for its size at `axis`.
static bool is_spatial_or_alias(const ulna_terms *x, int32_t axis, ulna_term size) {
    for (int32_t i = 0; i < x->count; i++) {
        if (ulna_surely_equal(x->items[i], size)) {
            return i == axis || (x->count >= 4 && i >= x->count - 2);
        }
    }
    return x->items[axis].kind != ULNA_TERM_NUMBER;
}

// A size in a target that is 0 in some run copies the input's own instead, so the output is said to
// have that size only if the input is then empty. Such a copy mostly fails, and the 0 stands. But a
// -1 can make up for it, so beside one, only the sizes that networks rely on are kept.
static bool keeps_size(const ulna_symbols *symbols, const ulna_tensor *x, int32_t axis,
                       ulna_term size, bool has_open_axis) {
    const ulna_terms dims = ulna_dim_terms(symbols, x);
    return is_empty_without(symbols, x, size) &&
           (!has_open_axis || axis >= dims.count || is_spatial_or_alias(&dims, axis, size));
}

static void trace_reshape(const ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    const ulna_reshape_desc *desc = layer->desc;
    const ulna_terms x = ulna_dim_terms(symbols, layer->inputs[0]);
    int32_t open = -1;
    *dims = ulna_element_terms(symbols, layer->inputs[1]);
    for (int32_t axis = 0; axis < dims->count; axis++) {
        if (desc->zero_copies && ulna_surely_equal(dims->items[axis], ulna_number(0))) {
            dims->items[axis] = axis < x.count ? x.items[axis] : (ulna_term){0};
        }
        open = ulna_surely_equal(dims->items[axis], ulna_number(-1)) ? axis : open;
    }
    for (int32_t axis = 0; desc->zero_copies && axis < dims->count; axis++) {
        const bool can_copy =
            dims->items[axis].kind == ULNA_TERM_SIZE && (x.count < 0 || axis < x.count);
        if (can_copy &&
            !keeps_size(symbols, layer->inputs[0], axis, dims->items[axis], open >= 0)) {
            dims->items[axis] = (ulna_term){0};
        }
    }
    if (open >= 0) {
        dims->items[open] = size_of_open_axis(x, dims, open);
    }
}

// Counting from 0 up to a size gives that many numbers.
static void trace_range(const ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    const ulna_terms start = ulna_element_terms(symbols, layer->inputs[0]);
    const ulna_terms limit = ulna_element_terms(symbols, layer->inputs[1]);
    const ulna_terms step = ulna_element_terms(symbols, layer->inputs[2]);
    if (ulna_surely_equal(start.items[0], ulna_number(0)) &&
        limit.items[0].kind == ULNA_TERM_SIZE && ulna_surely_equal(step.items[0], ulna_number(1))) {
        dims->items[0] = limit.items[0];
    }
}

static void trace_tile(const ulna_symbols *symbols, const ulna_layer *layer, ulna_terms *dims) {
    const ulna_terms x = ulna_dim_terms(symbols, layer->inputs[0]);
    const ulna_terms repeats = ulna_element_terms(symbols, layer->inputs[1]);
    for (int32_t axis = 0; x.count == dims->count && repeats.count == x.count && axis < x.count;
         axis++) {
        if (ulna_surely_equal(repeats.items[axis], ulna_number(1))) {
            dims->items[axis] = x.items[axis];
        }
    }
}

// The bits of a list of the tensor's axes, or all of them if it is not known.
static uint32_t mask_of(const ulna_tensor *list, const ulna_tensor *tensor) {
    return list && ulna_has_values(list) ? ulna_listed_axes(&tensor->shape, list) : UINT32_MAX;
}

// The axes of `x` outside `dropped` go, in order, to those of `dims` outside `added`.
static void copy_terms(const ulna_terms *x, uint32_t dropped, ulna_terms *dims, uint32_t added) {
    int32_t from = 0;
    for (int32_t axis = 0; axis < dims->count; axis++) {
        while (from < x->count && (dropped & (1U << from))) {
            from++;
        }
        if (from < x->count && !(added & (1U << axis))) {
            dims->items[axis] = x->items[from++];
        }
    }
}

static void trace_gather(const ulna_symbols *symbols, const ulna_layer *layer, const ulna_terms *x,
                         ulna_terms *dims) {
    const ulna_gather_desc *desc = layer->desc;
    const ulna_terms indices = ulna_dim_terms(symbols, layer->inputs[1]);
    if (!desc->batch_dims && indices.count >= 0) {
        const uint32_t axis = 1U << ulna_axis_index(&layer->inputs[0]->shape, desc->axis);
        const uint32_t added = ((1U << indices.count) - 1) * axis;
        copy_terms(x, axis, dims, added);
        copy_terms(&indices, 0, dims, ~added);
    }
}

// For a layer that keeps the rank: the axes whose size it may change.
static uint32_t changed_axes(const ulna_node *node) {
    if (node->def->flags & ULNA_KEEPS_SHAPE) {
        return 0;
    }
    if (!(node->def->flags & ULNA_KEEPS_OTHER_AXES)) {
        return node->def->flags & ULNA_KEEPS_BATCH ? ~1U : UINT32_MAX;
    }
    const ulna_integers axes = ulna_layer_axes(node);
    uint32_t mask = axes.known ? 0 : UINT32_MAX;
    for (int32_t i = 0; axes.known && i < axes.count; i++) {
        mask |= 1U << axes.values[i];
    }
    return mask;
}

static void trace_first_input(const ulna_symbols *symbols, const ulna_node *node,
                              ulna_terms *dims) {
    const ulna_layer *layer = &node->layer;
    const ulna_terms x = ulna_dim_terms(symbols, layer->inputs[0]);
    ulna_permutation permutation;
    if (x.count < 0) {
        return;
    }
    if (ulna_permutation_of(node, &permutation)) {
        for (int32_t axis = 0; axis < permutation.rank; axis++) {
            dims->items[axis] = x.items[permutation.sources[axis]];
        }
    } else if (layer->op == ULNA_OP_GATHER) {
        trace_gather(symbols, layer, &x, dims);
    } else if (layer->op == ULNA_OP_UNSQUEEZE) {
        copy_terms(&x, 0, dims, mask_of(layer->inputs[1], layer->outputs[0]));
    } else if (x.count == dims->count) {
        const uint32_t changed = changed_axes(node);
        copy_terms(&x, changed, dims, changed);
    } else if (layer->op == ULNA_OP_SQUEEZE || layer->op == ULNA_OP_REDUCE) {
        copy_terms(&x, mask_of(layer->inputs[1], layer->inputs[0]), dims, 0);
    }
}

void ulna_trace_dims(ulna_symbols *symbols, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    for (size_t i = 0; i < layer->output_count && ulna_optional_input(layer, 0); i++) {
        const ulna_tensor *y = layer->outputs[i];
        ulna_terms dims = {.count = y->shape.rank};
        if (dims.count <= 0 || ulna_shape_is_known(&y->shape)) {
            continue;
        }
        if ((node->def->flags & ULNA_ELEMENTWISE) || layer->op == ULNA_OP_BROADCAST) {
            trace_elementwise(symbols, layer, &dims);
        } else if (layer->op == ULNA_OP_MATMUL) {
            trace_matmul(symbols, layer, &dims);
        } else if (layer->op == ULNA_OP_CONCAT) {
            trace_concat(symbols, layer, &dims);
        } else if (layer->op == ULNA_OP_ATTENTION) {
            trace_attention(symbols, layer, &dims);
        } else if (layer->op == ULNA_OP_RANGE) {
            trace_range(symbols, layer, &dims);
        } else if (layer->op == ULNA_OP_TILE) {
            trace_tile(symbols, layer, &dims);
        } else if (layer->op == ULNA_OP_RESHAPE) {
            trace_reshape(symbols, layer, &dims);
        } else {
            trace_first_input(symbols, node, &dims);
        }
        ulna_learn(symbols, y, &dims, NULL);
    }
}
