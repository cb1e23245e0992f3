// Grouped-query attention as exporters spell it: each head of the keys and values is copied for a
// run of the queries' heads. Attention can share the one copy, which on a cache saves a pass over
// all of it for each token.
#include "optimize/passes/attention/repeated_heads.h"

#include "graph/values.h"
#include "ops/attention/heads.h"
#include "ops/elements.h"
#include "optimize/passes/attention/inputs.h"
#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"

#include <string.h>
#include <ulna/ops.h>

enum { MOST_RESHAPES = 4 };

typedef struct repetition {
    const ulna_layer *layer; // its first input has each head once
    int64_t times;
    int32_t new_axis;    // of that input: one of size 1 that is stretched, or -1
    bool stretches_more; // other axes may stretch too
} repetition;

// Keys or values as [batch, heads, sequence, depth], or [batch, sequence, heads, depth] if packed.
typedef struct headed {
    ulna_terms dims;
    int32_t heads_axis;
} headed;

static headed headed_of(const ulna_symbols *symbols, const ulna_tensor *x, int64_t heads) {
    headed h = {ulna_dim_terms(symbols, x), x->shape.rank == 3 ? 2 : 1};
    if (x->shape.rank == 3) {
        const int64_t width = x->shape.dims[2];
        h.dims.items[h.dims.count++] = width > 0 ? ulna_number(width / heads) : (ulna_term){0};
        h.dims.items[h.heads_axis] = ulna_number(heads);
    }
    return h;
}

static ulna_terms without_axis(ulna_terms dims, int32_t axis) {
    dims.count--;
    memmove(dims.items + axis, dims.items + axis + 1,
            (size_t)(dims.count - axis) * sizeof(ulna_term));
    return dims;
}

static const ulna_tensor *before_reshape(const ulna_tensor *x) {
    return ulna_only_reshapes(x->producer) ? x->producer->inputs[0] : NULL;
}

// ---- Matching

static bool only_copies(const ulna_layer *layer) {
    bool is_self_concat = layer->op == ULNA_OP_CONCAT;
    for (size_t i = 1; is_self_concat && i < layer->input_count; i++) {
        is_self_concat = layer->inputs[i] == layer->inputs[0];
    }
    return is_self_concat || layer->op == ULNA_OP_BROADCAST || layer->op == ULNA_OP_TILE;
}

// Whether the sizes after two axes have the same product, by being the same but for ones.
static bool have_same_inner_sizes(const ulna_terms *a, int32_t a_axis, const ulna_terms *b,
                                  int32_t b_axis) {
    for (int32_t i = a_axis + 1, j = b_axis + 1;; i++, j++) {
        while (i < a->count && ulna_surely_equal(a->items[i], ulna_number(1))) {
            i++;
        }
        while (j < b->count && ulna_surely_equal(b->items[j], ulna_number(1))) {
            j++;
        }
        if (i == a->count || j == b->count || !ulna_surely_equal(a->items[i], b->items[j])) {
            return i == a->count && j == b->count;
        }
    }
}

// One axis of size 1 is stretched, and a whole head lies after it.
static repetition match_stretch(const ulna_symbols *symbols, const ulna_layer *layer,
                                const headed *h) {
    const ulna_terms from = ulna_dim_terms(symbols, layer->inputs[0]);
    const ulna_terms to = ulna_dim_terms(symbols, layer->outputs[0]);
    repetition found = {0};
    for (int32_t axis = 0; from.count == to.count && axis < to.count; axis++) {
        if (ulna_surely_equal(from.items[axis], to.items[axis])) {
            continue;
        }
        if (found.layer || !ulna_surely_equal(from.items[axis], ulna_number(1)) ||
            to.items[axis].kind != ULNA_TERM_NUMBER ||
            !have_same_inner_sizes(&to, axis, &h->dims, h->heads_axis)) {
            return (repetition){0};
        }
        found = (repetition){layer, to.items[axis].value, axis};
    }
    return found;
}

// PyTorch's newer exporter takes the batch and the length from whichever input has them, so those
// may stretch as well. The reshape then merges the heads and no more: none of its sizes is above
// the stretched one, and their product is the same. (If that is 0, there is no key to attend to.)
static repetition match_loose_stretch(const ulna_symbols *symbols, const ulna_layer *layer,
                                      const headed *h) {
    const int32_t axis = h->heads_axis + 1;
    const ulna_shape *from = &layer->inputs[0]->shape;
    const ulna_shape *to = &layer->outputs[0]->shape;
    const ulna_terms target = ulna_element_terms(symbols, layer->inputs[1]);
    if (from->rank != 5 || target.count != 5 || from->dims[axis] != 1 || to->dims[axis] <= 0 ||
        ulna_int_mul(to->dims[axis - 1], to->dims[axis]) != h->dims.items[h->heads_axis].value) {
        return (repetition){0};
    }
    const ulna_terms asked = without_axis(target, axis);
    const ulna_terms given = without_axis(ulna_dim_terms(symbols, layer->outputs[0]), axis);
    bool merges = true;
    for (int32_t i = 0; i < h->dims.count; i++) {
        merges =
            merges && (i == h->heads_axis || ulna_surely_equal(h->dims.items[i], asked.items[i]) ||
                       ulna_surely_equal(h->dims.items[i], given.items[i]));
    }
    return merges ? (repetition){layer, to->dims[axis], axis, true} : (repetition){0};
}

// Such as by the indices 0, 0, 1, 1.
static repetition match_gather(const ulna_symbols *symbols, const ulna_layer *layer,
                               const headed *h) {
    const ulna_gather_desc *desc = layer->desc;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *indices = layer->inputs[1];
    const ulna_terms dims = ulna_dim_terms(symbols, layer->outputs[0]);
    if (!ulna_terms_equal(&dims, &h->dims) || desc->batch_dims || !indices->data ||
        indices->shape.rank != 1 || ulna_axis_index(&x->shape, desc->axis) != h->heads_axis) {
        return (repetition){0};
    }
    const int64_t heads = x->shape.dims[h->heads_axis];
    const int64_t times = heads > 0 ? indices->shape.dims[0] / heads : 0;
    bool repeats = times * heads == indices->shape.dims[0];
    for (int64_t i = 0; repeats && i < times * heads; i++) {
        repeats = ulna_load_integer(indices, (size_t)i) == i / times;
    }
    return repeats ? (repetition){layer, times, -1} : (repetition){0};
}

static repetition match_repetition(const ulna_symbols *symbols, const ulna_tensor *x,
                                   const headed *h) {
    for (int i = 0; i < MOST_RESHAPES && before_reshape(x); i++) {
        x = before_reshape(x);
    }
    const ulna_layer *layer = x->producer;
    if (!layer || ulna_is_quantized(x)) {
        return (repetition){0};
    }
    if (layer->op == ULNA_OP_GATHER) {
        return match_gather(symbols, layer, h);
    }
    const repetition found =
        only_copies(layer) ? match_stretch(symbols, layer, h) : (repetition){0};
    return !found.layer && layer->op == ULNA_OP_BROADCAST ? match_loose_stretch(symbols, layer, h)
                                                          : found;
}

// ---- Rewriting

// The repeated tensor in the shape `wanted`, or NULL. A cache is found as it was before it was
// reshaped, since only then can it be read where it lies.
static const ulna_tensor *add_unrepeated(const ulna_symbols *symbols, const repetition *r,
                                         const ulna_terms *wanted) {
    ulna_network *network = symbols->network;
    const ulna_tensor *once = r->layer->inputs[0];
    const ulna_tensor *x = once;
    for (int i = 0; x && i <= MOST_RESHAPES; i++, x = before_reshape(x)) {
        const ulna_terms dims = ulna_dim_terms(symbols, x);
        if (ulna_terms_equal(&dims, wanted)) {
            return x;
        }
    }
    const ulna_terms dims = ulna_dim_terms(symbols, once);
    const ulna_terms squeezed = r->new_axis >= 0 ? without_axis(dims, r->new_axis) : dims;
    if (r->new_axis >= 0 && ulna_terms_equal(&squeezed, wanted)) {
        return ulna_add_squeeze(network, NULL, once,
                                ulna_add_integers(network, (int64_t[]){r->new_axis}, 1));
    }
    ulna_shape shape = {.rank = wanted->count};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const ulna_term size = wanted->items[axis];
        shape.dims[axis] = size.kind == ULNA_TERM_NUMBER ? size.value : ULNA_UNKNOWN;
    }
    return ulna_shape_is_known(&shape) ? ulna_add_reshaped(network, once, &shape) : NULL;
}

// The same stretch, but for the new axis. In a decoder it leaves its input as it is.
static const ulna_tensor *add_other_stretches(const ulna_symbols *symbols, const repetition *r) {
    ulna_network *network = symbols->network;
    const ulna_terms own = without_axis(ulna_dim_terms(symbols, r->layer->inputs[0]), r->new_axis);
    int64_t places[4];
    for (int32_t i = 0; i < 4; i++) {
        places[i] = i + (i >= r->new_axis);
    }
    const ulna_tensor *sizes = ulna_add_gather(network, NULL, r->layer->inputs[1],
                                               ulna_add_integers(network, places, 4), NULL);
    return ulna_add_broadcast(network, NULL, add_unrepeated(symbols, r, &own), sizes);
}

// Exporters cut the mask to the length of the repeated keys, which would keep those alive.
static void measure_unrepeated(ulna_network *network, const ulna_tensor *repeated,
                               const ulna_tensor *once, int64_t times) {
    const ulna_use *use = ulna_value_of(repeated)->uses;
    while (use && ulna_graph_ok(network)) {
        ulna_node *reader = use->node;
        use = use->next;
        if (!reader || reader->layer.op != ULNA_OP_SHAPE ||
            reader->layer.outputs[0]->type != ULNA_INT64) {
            continue;
        }
        ulna_graph_insert_before(network, reader);
        const ulna_tensor *factors = ulna_add_integers(network, (int64_t[]){1, times, 1, 1}, 4);
        const ulna_tensor *sizes = ulna_add_shape(network, NULL, once, ULNA_INT64);
        ulna_graph_replace(reader->layer.outputs[0],
                           ulna_add_binary(network, NULL, ULNA_MUL, sizes, factors));
    }
}

// `x` with each head once, in the same form; or NULL.
static const ulna_tensor *add_operand(const ulna_symbols *symbols, const ulna_tensor *x, headed h,
                                      const repetition *r) {
    ulna_network *network = symbols->network;
    ulna_graph_insert_before(network, ulna_node_of(r->layer));
    h.dims.items[h.heads_axis].value /= r->times;
    const ulna_tensor *once =
        r->stretches_more ? add_other_stretches(symbols, r) : add_unrepeated(symbols, r, &h.dims);
    if (once && x->shape.rank == 3) {
        const int64_t sizes[] = {0, 0, x->shape.dims[2] / r->times};
        return ulna_add_reshape(network, NULL, once, ulna_add_integers(network, sizes, 3),
                                &(ulna_reshape_desc){.zero_copies = true});
    }
    return once;
}

const ulna_tensor *ulna_with_grouped_heads(const ulna_symbols *symbols, ulna_node *node,
                                           uint32_t minor) {
    ulna_network *network = symbols->network;
    ulna_attention_desc desc = *(const ulna_attention_desc *)node->layer.desc;
    const ulna_tensor *inputs[INPUT_COUNT];
    memcpy((void *)inputs, (const void *)node->layer.inputs, sizeof inputs);
    const int64_t query_heads = ulna_heads_of(inputs[QUERIES], desc.query_heads).heads;
    const int64_t heads = ulna_heads_of(inputs[KEYS], desc.key_value_heads).heads;
    if (heads <= 1 || query_heads < heads || query_heads > INT32_MAX ||
        heads != ulna_heads_of(inputs[VALUES], desc.key_value_heads).heads) {
        return NULL;
    }
    headed forms[VALUES + 1];
    repetition found[VALUES + 1];
    for (size_t i = KEYS; i <= VALUES; i++) {
        forms[i] = headed_of(symbols, inputs[i], heads);
        found[i] = forms[i].dims.count == 4 ? match_repetition(symbols, inputs[i], &forms[i])
                                            : (repetition){0};
    }
    const int64_t times = found[KEYS].times;
    if (times <= 1 || times != found[VALUES].times || heads % times) {
        return NULL;
    }
    desc.query_heads = (int32_t)query_heads;
    desc.key_value_heads = (int32_t)(heads / times);
    if (ulna_attention_minor(&desc) > minor) {
        return NULL;
    }
    for (size_t i = KEYS; i <= VALUES; i++) {
        inputs[i] = add_operand(symbols, inputs[i], forms[i], &found[i]);
    }
    for (size_t i = KEYS; inputs[KEYS] && inputs[VALUES] && i <= VALUES; i++) {
        if (inputs[i]->shape.rank == 4) {
            measure_unrepeated(network, node->layer.inputs[i], inputs[i], times);
        }
    }
    ulna_graph_insert_before(network, node);
    return inputs[KEYS] && inputs[VALUES] ? ulna_graph_add_like(network, node, &desc, inputs, NULL)
                                          : NULL;
}
