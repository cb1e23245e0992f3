// Loop, Scan and SequenceMap: what each hands its subgraph in an iteration, and makes of the
// results.
#include "formats/onnx/container.h"
#include "formats/onnx/subgraph.h"

#include <string.h>

// The axis and direction of each of a Scan's inputs or outputs.
typedef struct scan_orders {
    int32_t *axes, *reversed;
} scan_orders;

typedef struct loop {
    ulna_proto graph;
    size_t state_count, scan_output_count;
    size_t scan_input_count;
    const ulna_tensor *const *inputs; // the states, then any scan inputs
    scan_orders in, out;
    const bool *is_invariant; // for each of a Loop's states
} loop;

static void need_inputs(ulna_onnx_node *node, size_t first) {
    for (size_t i = first; i < node->input_count; i++) {
        if (!node->inputs[i]) {
            REJECT(node, "input %zu is missing", i);
        }
    }
}

static loop read_loop(ulna_onnx_node *node, size_t first_state, size_t scan_input_count) {
    need_inputs(node, first_state);
    const size_t others = first_state + scan_input_count;
    const size_t states = node->input_count > others ? node->input_count - others : 0;
    return (loop){.graph = ulna_onnx_graph(node, "body"),
                  .state_count = states,
                  .scan_output_count =
                      node->output_count > states ? node->output_count - states : 0,
                  .scan_input_count = scan_input_count,
                  .inputs = node->inputs + first_state};
}

// The shapes that the subgraph declares for its scan outputs, which follow `skipped` others.
static const ulna_shape *declared_items(ulna_onnx_node *node, const loop *l, size_t skipped) {
    ulna_shape *shapes = ULNA_ONNX_NEW(node, ulna_shape, l->scan_output_count);
    ulna_proto rest = l->graph;
    ulna_proto output;
    for (size_t i = 0; shapes && i < skipped + l->scan_output_count &&
                       ulna_proto_next(&rest, GRAPH_OUTPUTS, &output);
         i++) {
        if (i >= skipped) {
            shapes[i - skipped] =
                ulna_onnx_read_declaration(node->scope->importer, output).info.shape;
        }
    }
    return shapes;
}

static const ulna_tensor *give_outputs(ulna_onnx_node *node, const ulna_tensor *const *results) {
    if (results) {
        memcpy(node->outputs, results, node->output_count * sizeof *results);
    }
    return node->outputs[0];
}

// ---- Loop

// The subgraph may declare the iteration number, or the condition, as a list of one.
static const ulna_tensor *as_declared(ulna_onnx_node *inner, const ulna_tensor *x,
                                      ulna_proto *inputs) {
    ulna_proto value;
    const bool is_list =
        ulna_proto_next(inputs, GRAPH_INPUTS, &value) &&
        ulna_onnx_read_declaration(inner->scope->importer, value).info.shape.rank == 1;
    return is_list ? as_list(inner, x) : x;
}

// From the output of each Identity node of a graph to the name of its input.
static ulna_map read_identities(ulna_onnx_node *node, ulna_proto graph) {
    ulna_map sources = {.arena = node->scratch};
    for (ulna_proto each; ulna_proto_next(&graph, GRAPH_NODES, &each);) {
        const ulna_bytes output = ulna_proto_child(each, NODE_OUTPUTS).bytes;
        if (ulna_proto_equals(ulna_proto_child(each, NODE_OP_TYPE), "Identity") && output.size &&
            !ulna_proto_child(each, NODE_DOMAIN).bytes.size) {
            const ulna_bytes input = ulna_proto_child(each, NODE_INPUTS).bytes;
            ulna_onnx_store(node->scope->importer, &sources, output, &input, sizeof input);
        }
    }
    return sources;
}

static bool is_copy_of(ulna_bytes name, ulna_bytes source, const ulna_map *identities) {
    enum { MOST_HOPS = 4 };
    const ulna_bytes *at = &name;
    for (int hop = 0; at && at->size && hop <= MOST_HOPS; hop++) {
        if (at->size == source.size && memcmp(at->data, source.data, source.size) == 0) {
            return true;
        }
        at = ulna_map_get(identities, *at);
    }
    return false;
}

// The states that each iteration hands on as it got them, as tf2onnx does with a recurrent layer's
// weights. The body reads those from outside, so that constants stay constants and are packed once.
static const bool *find_invariants(ulna_onnx_node *node, const loop *l) {
    bool *is_invariant = ULNA_ONNX_NEW(node, bool, l->state_count);
    const ulna_map identities = read_identities(node, l->graph);
    ulna_proto inputs = l->graph;
    ulna_proto outputs = l->graph;
    ulna_proto input;
    ulna_proto output;
    // The iteration number and the condition come before the states, and only the condition is
    // handed on.
    ulna_proto_next(&inputs, GRAPH_INPUTS, &input);
    ulna_proto_next(&inputs, GRAPH_INPUTS, &input);
    ulna_proto_next(&outputs, GRAPH_OUTPUTS, &output);
    for (size_t i = 0;
         is_invariant && i < l->state_count && ulna_proto_next(&inputs, GRAPH_INPUTS, &input) &&
         ulna_proto_next(&outputs, GRAPH_OUTPUTS, &output);
         i++) {
        is_invariant[i] = !ulna_onnx_container_of(l->inputs[i]) &&
                          is_copy_of(ulna_proto_child(output, VALUE_NAME).bytes,
                                     ulna_proto_child(input, VALUE_NAME).bytes, &identities);
    }
    return is_invariant;
}

// Among a Loop's states and then its scan outputs. The others are the While layer's.
static bool is_invariant_at(const loop *l, size_t index) {
    return index < l->state_count && l->is_invariant[index];
}

static void add_loop_iteration(ulna_onnx_node *inner, ulna_onnx_iteration *iteration,
                               const void *context) {
    const loop *l = context;
    const size_t value_count = l->state_count + l->scan_output_count;
    const ulna_tensor **arguments = ULNA_ONNX_NEW(inner, const ulna_tensor *, 2 + l->state_count);
    const ulna_tensor **results = ULNA_ONNX_NEW(inner, const ulna_tensor *, 1 + value_count);
    if (!arguments || !results) {
        return;
    }
    ulna_proto inputs = l->graph;
    arguments[0] = as_declared(inner, iteration->index, &inputs);
    arguments[1] = as_declared(inner, iteration->keep_going, &inputs);
    const ulna_tensor **value = iteration->values;
    for (size_t i = 0; i < l->state_count; i++) {
        arguments[2 + i] =
            is_invariant_at(l, i) ? ulna_onnx_capture(inner->scope, l->inputs[i]) : *value++;
    }
    ulna_onnx_import_subgraph(inner->scope, l->graph, arguments, 2 + l->state_count, results,
                              1 + value_count);
    iteration->keep_going = results[0];
    value = iteration->values;
    for (size_t i = 0; i < value_count; i++) {
        if (!is_invariant_at(l, i)) {
            *value++ = results[1 + i];
        }
    }
}

static const ulna_tensor *map_loop(ulna_onnx_node *node) {
    loop l = read_loop(node, 2, 0);
    l.is_invariant = find_invariants(node, &l);
    const ulna_tensor **carried = ULNA_ONNX_NEW(node, const ulna_tensor *, l.state_count);
    if (!l.is_invariant || !carried) {
        return NULL;
    }
    ulna_onnx_repetition repetition = {.limit = node->inputs[0],
                                       .keep_going = node->inputs[1],
                                       .states = carried,
                                       .scan_output_count = l.scan_output_count,
                                       .declared = declared_items(node, &l, 1 + l.state_count),
                                       .add_iteration = add_loop_iteration,
                                       .context = &l};
    for (size_t i = 0; i < l.state_count; i++) {
        if (!is_invariant_at(&l, i)) {
            carried[repetition.state_count++] = l.inputs[i];
        }
    }
    const ulna_tensor **result = ulna_onnx_repeat(node, &repetition);
    for (size_t i = 0; result && i < node->output_count; i++) {
        node->outputs[i] = is_invariant_at(&l, i) ? l.inputs[i] : *result++;
    }
    return node->outputs[0];
}

// ---- Scan

static void add_scan_iteration(ulna_onnx_node *inner, ulna_onnx_iteration *iteration,
                               const void *context) {
    const loop *l = context;
    const size_t count = l->state_count + l->scan_input_count;
    const ulna_tensor **arguments = ULNA_ONNX_NEW(inner, const ulna_tensor *, count);
    if (!arguments) {
        return;
    }
    memcpy(arguments, iteration->values, l->state_count * sizeof *arguments);
    for (size_t i = 0; i < l->scan_input_count; i++) {
        const ulna_tensor *whole = ulna_onnx_capture(inner->scope, l->inputs[l->state_count + i]);
        const ulna_tensor *position =
            l->in.reversed[i] ? binary(inner, ULNA_SUB, integer(inner, -1), iteration->index)
                              : iteration->index;
        arguments[l->state_count + i] = gather(inner, whole, position, l->in.axes[i]);
    }
    ulna_onnx_import_subgraph(inner->scope, l->graph, arguments, count, iteration->values,
                              l->state_count + l->scan_output_count);
}

// Its order is worked out by layers, for any rank.
static const ulna_tensor *move_first_axis(ulna_onnx_node *node, const ulna_tensor *x,
                                          int32_t axis) {
    const ulna_tensor *rank = rank_of(x) >= 0 ? integer(node, rank_of(x))
                                              : ulna_add_rank(node->network, NULL, x, ULNA_INT64);
    const ulna_tensor *axes = count_to(node, rank);
    const ulna_tensor *target = gather(
        node, axes, integer(node, rank_of(x) >= 0 ? need_axis(node, axis, rank_of(x)) : axis), 0);
    const ulna_tensor *others = where(node, binary(node, ULNA_LESS, axes, target),
                                      with_number(node, ULNA_ADD, axes, 1), axes);
    return transpose(node, x,
                     keep_where(node, binary(node, ULNA_NOT_EQUAL, axes, target), others, 0));
}

static const ulna_tensor **scan(ulna_onnx_node *node, const loop *l) {
    const ulna_onnx_repetition repetition = {
        .limit = length_of(node, l->inputs[l->state_count], l->in.axes[0]),
        .states = l->inputs,
        .state_count = l->state_count,
        .scan_output_count = l->scan_output_count,
        .declared = declared_items(node, l, l->state_count),
        .add_iteration = add_scan_iteration,
        .context = l};
    const ulna_tensor **results = ulna_onnx_repeat(node, &repetition);
    for (size_t i = 0; results && i < l->scan_output_count; i++) {
        const ulna_tensor **stack = &results[l->state_count + i];
        if (l->out.reversed[i]) {
            *stack = ulna_add_reverse(node->network, NULL, *stack, INTEGERS(node, 0));
        }
        *stack = l->out.axes[i] ? move_first_axis(node, *stack, l->out.axes[i]) : *stack;
    }
    return results;
}

// At opset 8 everything has a batch axis, and each batch may stop early and leave zeros.
static void add_batch_iteration(ulna_onnx_node *inner, ulna_onnx_iteration *iteration,
                                const void *context) {
    loop one = *(const loop *)context;
    const size_t count = one.state_count + one.scan_input_count;
    const ulna_tensor **inputs = ULNA_ONNX_NEW(inner, const ulna_tensor *, count);
    if (!inputs) {
        return;
    }
    const ulna_tensor *lengths = ulna_onnx_capture(inner->scope, inner->inputs[0]);
    const ulna_tensor *length =
        lengths
            ? cast(inner, gather(inner, lengths, as_list(inner, iteration->index), 0), ULNA_INT64)
            : NULL;
    const ulna_tensor *longest = NULL;
    for (size_t i = 0; i < count; i++) {
        inputs[i] =
            gather(inner, ulna_onnx_capture(inner->scope, one.inputs[i]), iteration->index, 0);
        if (length && i >= one.state_count) {
            longest = length_list(inner, inputs[i], 0);
            inputs[i] = slice(inner, inputs[i], INTEGERS(inner, 0), length, NULL);
        }
    }
    one.inputs = inputs;
    const ulna_tensor **results = scan(inner, &one);
    for (size_t i = 0; results && i < one.state_count + one.scan_output_count; i++) {
        iteration->values[i] = results[i];
        if (length && i >= one.state_count) {
            const ulna_tensor *pads =
                JOIN(inner, INTEGERS(inner, 0), binary(inner, ULNA_SUB, longest, length));
            iteration->values[i] = ulna_add_pad(inner->network, NULL, results[i], pads, NULL,
                                                INTEGERS(inner, 0), ULNA_PAD_CONSTANT);
        }
    }
}

static const ulna_tensor **scan_batches(ulna_onnx_node *node, const loop *l) {
    const ulna_onnx_repetition repetition = {.limit = length_of(node, l->inputs[l->state_count], 0),
                                             .scan_output_count =
                                                 l->state_count + l->scan_output_count,
                                             .add_iteration = add_batch_iteration,
                                             .context = l};
    return ulna_onnx_repeat(node, &repetition);
}

static scan_orders new_orders(ulna_onnx_node *node, size_t count) {
    return (scan_orders){ULNA_ONNX_NEW(node, int32_t, count), ULNA_ONNX_NEW(node, int32_t, count)};
}

static const ulna_tensor *map_scan(ulna_onnx_node *node) {
    const int32_t count = ulna_onnx_int(node, "num_scan_inputs", 0);
    const bool has_batches = node->opset < 9;
    if (count < 1 || (size_t)count + has_batches > node->input_count) {
        return REJECT(node, "num_scan_inputs is %d, of %zu inputs", count, node->input_count);
    }
    loop l = read_loop(node, has_batches, (size_t)count);
    l.in = new_orders(node, l.scan_input_count);
    l.out = new_orders(node, l.scan_output_count);
    if (!l.in.axes || !l.in.reversed || !l.out.axes || !l.out.reversed) {
        return NULL;
    }
    if (has_batches) {
        ulna_onnx_ints(node, "directions", l.in.reversed, l.scan_input_count);
        return give_outputs(node, scan_batches(node, &l));
    }
    ulna_onnx_ints(node, "scan_input_axes", l.in.axes, l.scan_input_count);
    ulna_onnx_ints(node, "scan_input_directions", l.in.reversed, l.scan_input_count);
    ulna_onnx_ints(node, "scan_output_axes", l.out.axes, l.scan_output_count);
    ulna_onnx_ints(node, "scan_output_directions", l.out.reversed, l.scan_output_count);
    return give_outputs(node, scan(node, &l));
}

// ---- SequenceMap

typedef struct mapped {
    ulna_proto graph;
    int32_t *ranks; // of each output's items
} mapped;

// Each result makes two scan outputs, which become the parts of a packed sequence.
static void add_map_iteration(ulna_onnx_node *inner, ulna_onnx_iteration *iteration,
                              const void *context) {
    const mapped *m = context;
    const ulna_tensor **arguments = ULNA_ONNX_NEW(inner, const ulna_tensor *, inner->input_count);
    for (size_t i = 0; arguments && i < inner->input_count; i++) {
        arguments[i] = ulna_onnx_capture(inner->scope, inner->inputs[i]);
        const ulna_onnx_container *sequence =
            ulna_onnx_container_of(arguments[i]) ? ulna_onnx_sequence(inner, arguments[i]) : NULL;
        arguments[i] =
            sequence ? ulna_onnx_item_at(inner, sequence, iteration->index) : arguments[i];
    }
    const size_t count = inner->output_count;
    ulna_onnx_import_subgraph(inner->scope, m->graph, arguments, inner->input_count,
                              iteration->values, count);
    ulna_set_origin(inner->network, &inner->origin);
    for (size_t i = 0; i < count && ulna_graph_ok(inner->network); i++) {
        if (ulna_onnx_container_of(iteration->values[i])) {
            REJECT(inner, "output %zu of its subgraph is not a tensor", i);
            return;
        }
        m->ranks[i] = rank_of(iteration->values[i]);
        const ulna_onnx_packed item = ulna_onnx_pack_item(inner, iteration->values[i]);
        iteration->values[i] = item.elements;
        iteration->values[count + i] = item.rows;
    }
}

static const ulna_tensor *map_sequence_map(ulna_onnx_node *node) {
    need_inputs(node, 0);
    const size_t count = node->output_count;
    const mapped m = {ulna_onnx_graph(node, "body"), ULNA_ONNX_NEW(node, int32_t, count)};
    const ulna_onnx_container *first = ulna_onnx_sequence(node, node->inputs[0]);
    if (!first || !m.ranks) {
        return NULL;
    }
    const ulna_onnx_repetition repetition = {.limit = ulna_onnx_item_count(node, first),
                                             .scan_output_count = 2 * count,
                                             .stays_flat = true,
                                             .add_iteration = add_map_iteration,
                                             .context = &m};
    const ulna_tensor **lists = ulna_onnx_repeat(node, &repetition);
    for (size_t i = 0; lists && i < count; i++) {
        const ulna_tensor *rows = reshape(node, lists[count + i], INTEGERS(node, -1, ROW_WIDTH));
        node->outputs[i] =
            ulna_onnx_packed_sequence(node, (ulna_onnx_packed){lists[i], rows}, m.ranks[i]);
    }
    return node->outputs[0];
}

const ulna_onnx_mapping ulna_onnx_looping[] = {
    {"Loop", map_loop, 0, ULNA_ONNX_MANY, .container_inputs = ~UINT32_C(3)},
    {"Scan", map_scan, 0, ULNA_ONNX_MANY},
    {"SequenceMap", map_sequence_map, 1, ULNA_ONNX_MANY, .container_inputs = UINT32_MAX},
    {0},
};
