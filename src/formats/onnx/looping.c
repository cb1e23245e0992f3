// Loop and Scan, which are both a While over these values:
//
//   the step, whether to go on, the limit, the states, the elements and shape of each scan output,
//   then the sequences of a Scan and the closure, which do not change.
//
// A scan output grows as a flat list, since the shape of its items is not known before the first
// step.
#include "formats/onnx/subgraph.h"
#include "graph/shapes.h"

#include <string.h>

enum { STEP, GOES_ON, LIMIT, STATES };

// The axis and direction of each of a Scan's inputs or outputs.
typedef struct scan_orders {
    int32_t *axes, *reversed;
} scan_orders;

typedef struct loop {
    ulna_onnx_node *node;
    ulna_proto graph;
    size_t state_count, scan_output_count, sequence_count; // a Loop has no sequences
    scan_orders in, out;
    const ulna_tensor **start;   // the values before the first step
    const ulna_tensor **now;     // as the body's inputs
    const ulna_tensor **results; // the subgraph's: whether to go on, the states, the scan outputs
    ulna_onnx_closure closure;
} loop;

static size_t first_scan_output(const loop *l) {
    return STATES + l->state_count;
}

static size_t changing_count(const loop *l) {
    return first_scan_output(l) + (2 * l->scan_output_count);
}

static const ulna_tensor *current_item(ulna_onnx_node *inner, const loop *l, size_t sequence) {
    const ulna_tensor *step = l->now[STEP];
    if (l->in.reversed[sequence]) {
        step = binary(inner, ULNA_SUB, integer(inner, -1), step);
    }
    return gather(inner, l->now[changing_count(l) + sequence], step, l->in.axes[sequence]);
}

// A Loop's subgraph may declare the step, or the condition, as a list of one.
static const ulna_tensor *as_declared(ulna_onnx_node *inner, const ulna_tensor *x,
                                      ulna_proto *inputs) {
    ulna_proto value;
    const bool is_list =
        ulna_proto_next(inputs, GRAPH_INPUTS, &value) &&
        ulna_onnx_read_declaration(inner->scope->importer, value).info.shape.rank == 1;
    return is_list ? as_list(inner, x) : x;
}

static void import_step(loop *l, ulna_onnx_node *inner) {
    const size_t controls = l->sequence_count ? 0 : 2;
    const size_t count = controls + l->state_count + l->sequence_count;
    const ulna_tensor **arguments = ULNA_ONNX_NEW(inner, const ulna_tensor *, count);
    if (!arguments) {
        return;
    }
    ulna_proto inputs = l->graph;
    for (size_t i = 0; i < controls; i++) {
        arguments[i] = as_declared(inner, l->now[STEP + i], &inputs);
    }
    memcpy(arguments + controls, l->now + STATES, l->state_count * sizeof *arguments);
    for (size_t i = 0; i < l->sequence_count; i++) {
        arguments[l->state_count + i] = current_item(inner, l, i);
    }
    const size_t skipped = l->sequence_count ? 1 : 0;
    l->results[0] = l->now[GOES_ON];
    ulna_onnx_import_subgraph(inner->scope, l->graph, arguments, count, l->results + skipped,
                              1 + l->state_count + l->scan_output_count - skipped);
    ulna_set_origin(inner->network, &inner->origin);
    for (size_t i = 0; i < l->state_count; i++) {
        if (!ulna_dims_agree(rank_of(l->now[STATES + i]), rank_of(l->results[1 + i]))) {
            REJECT(inner, "state %zu changes its rank", i);
        }
    }
}

// The step and the rest keep their ranks even in a rankless body.
static const ulna_tensor *add_value(const loop *l, const ulna_onnx_scope *body, size_t index) {
    if (index < STATES && l->start[index]) {
        return ulna_add_input(body->network, ULNA_AUTO_ID, NULL,
                              &(ulna_tensor_info){l->start[index]->type});
    }
    return ulna_onnx_body_input(body, l->start[index]);
}

// The shape of an item of a scan output that stays empty: as declared, with 0 for what is unknown.
static const ulna_tensor *shape_before_any_step(const loop *l, ulna_shape shape,
                                                ulna_proto output) {
    const ulna_shape declared =
        ulna_onnx_read_declaration(l->node->scope->importer, output).info.shape;
    if (ulna_shapes_agree(&shape, &declared)) {
        ulna_shape_refine(&shape, &declared);
    }
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = shape.dims[axis] < 0 ? 0 : shape.dims[axis];
    }
    return ulna_add_integers(l->node->network, shape.dims, shape.rank < 0 ? 0 : (size_t)shape.rank);
}

// The scan outputs' types come from the subgraph, so their inputs were added last. They belong
// before the values that do not change.
static void move_scan_outputs_forward(const loop *l, ulna_network *body) {
    ulna_list *inputs = &body->inputs;
    const size_t moved = 2 * l->scan_output_count;
    const size_t others = inputs->count - first_scan_output(l) - moved;
    void **place = inputs->items + first_scan_output(l);
    const void *saved =
        ulna_onnx_copy(l->node->scope->importer, place + others, moved * sizeof *place);
    if (saved) {
        memmove(place + moved, place, others * sizeof *place);
        memcpy(place, saved, moved * sizeof *place);
    }
    for (size_t i = 0; i < inputs->count; i++) {
        ((ulna_boundary *)inputs->items[i])->port.id = (int32_t)i;
    }
}

static void add_scan_output(loop *l, ulna_onnx_node *inner, size_t index, ulna_proto output) {
    const ulna_tensor *item = l->results[1 + l->state_count + index];
    const size_t at = first_scan_output(l) + (2 * index);
    const ulna_tensor_info empty = {item->type, ULNA_SHAPE(0)};
    const ulna_tensor_info growing = {item->type, ULNA_SHAPE(ULNA_UNKNOWN)};
    const ulna_tensor_info shape = {ULNA_INT64, ULNA_SHAPE(item->shape.rank)};
    l->start[at] = ulna_graph_new_constant(l->node->network, NULL, &empty);
    l->start[at + 1] = shape_before_any_step(l, item->shape, output);
    const ulna_tensor *so_far = ulna_add_input(inner->network, ULNA_AUTO_ID, NULL, &growing);
    ulna_add_input(inner->network, ULNA_AUTO_ID, NULL, &shape);
    ulna_add_output(inner->network, ULNA_AUTO_ID, NULL, JOIN(inner, so_far, as_list(inner, item)));
    ulna_add_output(inner->network, ULNA_AUTO_ID, NULL, shape_of(inner, item));
}

static void close_body(loop *l, ulna_onnx_node *inner) {
    ulna_network *body = inner->network;
    ulna_onnx_catch_up(inner->scope);
    ulna_add_output(body, ULNA_AUTO_ID, NULL, with_number(inner, ULNA_ADD, l->now[STEP], 1));
    ulna_add_output(body, ULNA_AUTO_ID, NULL,
                    as_scalar(inner, cast(inner, l->results[0], ULNA_BOOL)));
    ulna_add_output(body, ULNA_AUTO_ID, NULL, l->now[LIMIT]);
    for (size_t i = 0; i < l->state_count; i++) {
        ulna_add_output(body, ULNA_AUTO_ID, NULL, l->results[1 + i]);
    }
    const size_t first = (l->sequence_count ? 0 : 1) + l->state_count;
    ulna_proto rest = l->graph;
    ulna_proto output;
    for (size_t i = 0; i < first + l->scan_output_count && ulna_graph_ok(body) &&
                       ulna_proto_next(&rest, GRAPH_OUTPUTS, &output);
         i++) {
        if (i >= first) {
            add_scan_output(l, inner, i - first, output);
        }
    }
    if (ulna_graph_ok(body)) {
        move_scan_outputs_forward(l, body);
    }
}

static ulna_network *build_body(loop *l) {
    ulna_onnx_scope body;
    ulna_onnx_node inner = *l->node;
    bool is_rankless = false;
    do {
        body = ulna_onnx_open_body(l->node, &l->closure, is_rankless);
        body.own_inputs = first_scan_output(l) + l->sequence_count;
        inner.network = body.network;
        inner.scope = &body;
        for (size_t i = 0; i < changing_count(l) + l->sequence_count; i++) {
            const bool is_scan_output = i >= first_scan_output(l) && i < changing_count(l);
            l->now[i] = is_scan_output ? NULL : add_value(l, &body, i);
        }
        import_step(l, &inner);
    } while (ulna_onnx_retry_body(&body, &is_rankless));
    close_body(l, &inner);
    return body.network;
}

static ulna_network *build_condition(const loop *l) {
    ulna_onnx_closure closure = l->closure;
    ulna_onnx_scope scope = ulna_onnx_open_body(l->node, &closure, true);
    for (size_t i = 0; i < changing_count(l) + l->sequence_count; i++) {
        l->now[i] = add_value(l, &scope, i);
    }
    ulna_onnx_catch_up(&scope);
    const ulna_tensor *is_early =
        ulna_add_binary(scope.network, NULL, ULNA_LESS, l->now[STEP], l->now[LIMIT]);
    ulna_add_output(scope.network, ULNA_AUTO_ID, NULL,
                    ulna_add_binary(scope.network, NULL, ULNA_AND, is_early, l->now[GOES_ON]));
    return scope.network;
}

static const ulna_tensor *move_first_axis(ulna_onnx_node *node, const ulna_tensor *x,
                                          int32_t axis) {
    ulna_axes destinations = {need_rank(node, x), {need_axis(node, axis, rank_of(x))}};
    for (int32_t i = 1; i < destinations.count; i++) {
        destinations.values[i] = i <= destinations.values[0] ? i - 1 : i;
    }
    return ulna_add_permute(node->network, NULL, x, &destinations);
}

static void give_outputs(const loop *l, const ulna_tensor *const *last) {
    ulna_onnx_node *node = l->node;
    for (size_t i = 0; i < node->output_count && i < l->state_count; i++) {
        node->outputs[i] = last[STATES + i];
    }
    for (size_t i = 0; i < l->scan_output_count; i++) {
        const ulna_tensor *const *scanned = last + first_scan_output(l) + (2 * i);
        const ulna_tensor *stack =
            reshape(node, scanned[0], JOIN(node, as_list(node, last[STEP]), scanned[1]));
        if (l->sequence_count && l->out.reversed[i]) {
            stack = ulna_add_reverse(node->network, NULL, stack, as_list(node, integer(node, 0)));
        }
        const int32_t axis = l->sequence_count ? l->out.axes[i] : 0;
        node->outputs[l->state_count + i] = axis ? move_first_axis(node, stack, axis) : stack;
    }
}

static const ulna_tensor *add_loop(loop *l, const ulna_tensor *limit, const ulna_tensor *goes_on,
                                   const ulna_tensor *const *states) {
    ulna_onnx_node *node = l->node;
    const size_t own_count = changing_count(l) + l->sequence_count;
    l->graph = ulna_onnx_graph(node, "body");
    l->closure.positions.arena = node->scratch;
    l->start = ULNA_ONNX_NEW(node, const ulna_tensor *, own_count);
    l->now = ULNA_ONNX_NEW(node, const ulna_tensor *, own_count);
    l->results = ULNA_ONNX_NEW(node, const ulna_tensor *, own_count);
    if (!l->start || !l->now || !l->results) {
        return NULL;
    }
    l->start[STEP] = integer(node, 0);
    l->start[GOES_ON] =
        goes_on ? as_scalar(node, cast(node, goes_on, ULNA_BOOL)) : scalar(node, ULNA_BOOL, 1);
    l->start[LIMIT] =
        limit ? as_scalar(node, cast(node, limit, ULNA_INT64)) : integer(node, INT64_MAX);
    memcpy(l->start + STATES, states, l->state_count * sizeof *states);
    memcpy(l->start + changing_count(l), states + l->state_count,
           l->sequence_count * sizeof *states);

    ulna_while_desc desc = {.body = build_body(l)};
    desc.condition = build_condition(l);
    const ulna_tensor **values = ulna_onnx_with_closure(node, l->start, own_count, &l->closure);
    if (values) {
        ulna_add_while(node->network, NULL, values, own_count + l->closure.tensors.count, &desc,
                       l->now, changing_count(l));
        give_outputs(l, l->now);
    }
    return node->outputs[0];
}

static loop start_loop(ulna_onnx_node *node, size_t first_state, size_t sequence_count) {
    for (size_t i = first_state; i < node->input_count; i++) {
        if (!node->inputs[i]) {
            REJECT(node, "input %zu is missing", i);
        }
    }
    const size_t others = first_state + sequence_count;
    const size_t states = node->input_count > others ? node->input_count - others : 0;
    return (loop){node, .state_count = states, .sequence_count = sequence_count,
                  .scan_output_count =
                      node->output_count > states ? node->output_count - states : 0};
}

static const ulna_tensor *map_loop(ulna_onnx_node *node) {
    loop l = start_loop(node, 2, 0);
    return add_loop(&l, node->inputs[0], node->inputs[1], node->inputs + 2);
}

static scan_orders read_orders(ulna_onnx_node *node, const char *axes, const char *directions,
                               size_t count) {
    const scan_orders orders = {ULNA_ONNX_NEW(node, int32_t, count),
                                ULNA_ONNX_NEW(node, int32_t, count)};
    if (orders.axes && orders.reversed) {
        ulna_onnx_ints(node, axes, orders.axes, count);
        ulna_onnx_ints(node, directions, orders.reversed, count);
    }
    return orders;
}

static const ulna_tensor *map_scan(ulna_onnx_node *node) {
    const int32_t count = ulna_onnx_int(node, "num_scan_inputs", 0);
    if (node->opset < 9) {
        return REFUSE(node, "the batched Scan of opset 8 is not supported");
    }
    if (count < 1 || (size_t)count > node->input_count) {
        return REJECT(node, "num_scan_inputs is %d, of %zu inputs", count, node->input_count);
    }
    loop l = start_loop(node, 0, (size_t)count);
    l.in = read_orders(node, "scan_input_axes", "scan_input_directions", l.sequence_count);
    l.out = read_orders(node, "scan_output_axes", "scan_output_directions", l.scan_output_count);
    if (!l.in.axes || !l.in.reversed || !l.out.axes || !l.out.reversed) {
        return NULL;
    }
    return add_loop(&l, length_of(node, node->inputs[l.state_count], l.in.axes[0]), NULL,
                    node->inputs);
}

const ulna_onnx_mapping ulna_onnx_looping[] = {
    {"Loop", map_loop, 0, ULNA_ONNX_MANY},
    {"Scan", map_scan, 0, ULNA_ONNX_MANY},
    {0},
};
