// Joins each 8-bit layer with the element-wise layers that can run in its step.
#include "backends/cpu/fusing.h"
#include "backends/cpu/integer/clamp.h"
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/tail.h"

typedef struct group {
    size_t count;
    const ulna_layer *layers[2 + (2 * CPU_MAX_CHAIN)];
    cpu_tail_layers tail;
} group;

static bool reads(const ulna_layer *layer, const ulna_tensor *tensor) {
    return layer && layer->op == ULNA_OP_BINARY &&
           (layer->inputs[0] == tensor || layer->inputs[1] == tensor);
}

// Finds x * f(x) and its like, such as SiLU and hard swish written out, if they are all that
// reads `x`: a row of one-input layers, then a binary one. Returns how many layers they are.
static size_t find_gate(const cpu_fuser *fuser, const ulna_tensor *x,
                        const ulna_layer *layers[CPU_MAX_CHAIN]) {
    const ulna_layer *first = x->reader_count == 2 ? x->reader : NULL;
    if (reads(first, x)) { // it may be the last of them: walk back along its other operand
        const ulna_layer *before = first->inputs[first->inputs[0] == x]->producer;
        for (size_t i = 0; i < CPU_MAX_CHAIN && before && ulna_cpu_is_free(fuser, before); i++) {
            const ulna_tensor *source = ulna_cpu_chain_before(before).source;
            first = source == x ? before : first;
            before = source == x ? NULL : source->producer;
        }
    }
    size_t count = 0;
    for (const ulna_layer *next = first;
         next && ulna_cpu_is_free(fuser, next) && count < CPU_MAX_CHAIN;
         next = ulna_cpu_sole_reader(fuser, next->outputs[0])) {
        layers[count++] = next;
        if (count > 1 && reads(next, x)) {
            return count;
        }
    }
    return 0;
}

static const ulna_tensor *result_of(const group *g) {
    return g->count ? g->layers[g->count - 1]->outputs[0] : g->tail.chains[0].source;
}

static bool append(group *g, const ulna_layer *const *layers, size_t count, bool allow_arithmetic) {
    group longer = *g;
    for (size_t i = 0; i < count; i++) {
        if (!ulna_cpu_extend_tail(&longer.tail, layers[i], allow_arithmetic)) {
            return false;
        }
        longer.layers[longer.count++] = layers[i];
    }
    *g = longer;
    return count > 0;
}

static bool grow(const cpu_fuser *fuser, group *g, bool allow_arithmetic) {
    const ulna_layer *layers[CPU_MAX_CHAIN] = {ulna_cpu_sole_reader(fuser, result_of(g))};
    if (!layers[0]) {
        return append(g, layers, find_gate(fuser, result_of(g), layers), false);
    }
    const bool may_match =
        layers[0]->op == ULNA_OP_BINARY &&
        ulna_shape_equal(&layers[0]->inputs[0]->shape, &layers[0]->inputs[1]->shape);
    return append(g, layers, 1, allow_arithmetic && may_match);
}

static const cpu_kind *kind_of(const cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_kind *const *kind = ulna_cpu_integer_kinds;
    while (*kind &&
           ((*kind)->op != layer->op || (*kind)->supports(fuser->model, layer, NULL) != ULNA_OK)) {
        kind++;
    }
    return *kind;
}

void ulna_cpu_fuse_integer(cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_kind *kind = layer->input_count ? kind_of(fuser, layer) : NULL;
    if (kind == &ulna_cpu_wide_conv || kind == &ulna_cpu_wide_matmul) {
        const ulna_layer *pair[] = {layer, ulna_cpu_sole_reader(fuser, layer->outputs[0])};
        if (pair[1] && !layer->inputs[0]->is_constant &&
            ulna_cpu_only_clamps(pair[1], layer->outputs[0])) {
            ulna_cpu_fuse(fuser, pair, 2, kind);
        }
        return;
    }
    const bool is_table = kind == &ulna_cpu_int_unary || kind == &ulna_cpu_int_requantize ||
                          kind == &ulna_cpu_int_scalar_binary;
    const bool is_product = kind == &ulna_cpu_int_conv || kind == &ulna_cpu_int_matmul ||
                            kind == &ulna_cpu_int_winograd;
    const bool takes_tail = is_product || kind == &ulna_cpu_int_depthwise ||
                            kind == &ulna_cpu_int_pool ||
                            (kind == &ulna_cpu_int_binary && !layer->inputs[1]->is_constant);
    if (!is_table && !(takes_tail && !layer->inputs[0]->is_constant)) {
        return;
    }
    group g = {1, {layer}, {{{layer->outputs[0]}}}};
    if (is_table) {
        g = (group){.tail = {{ulna_cpu_chain_before(layer)}}};
        const ulna_layer *gate[CPU_MAX_CHAIN] = {NULL};
        const size_t count = find_gate(fuser, result_of(&g), gate);
        if (gate[0] != layer || !append(&g, gate, count, false)) {
            append(&g, &layer, 1, false);
        }
    }
    while (grow(fuser, &g, is_product)) {
    }
    if (g.count > 1) {
        ulna_cpu_fuse(fuser, g.layers, g.count, kind);
    }
}
