// The While layer behind Loop, Scan and SequenceMap. Its values are:
//
//   the iteration number, whether to go on, the limit, the tensors of the states, the elements and
//   the shape of each scan output, and then the closure, which does not change.
//
// A scan output grows as a flat list, since the shape of its items is not known before the first
// iteration.
#include "formats/onnx/container.h"
#include "formats/onnx/subgraph.h"
#include "graph/shapes.h"

#include <string.h>

enum { INDEX, KEEP_GOING, LIMIT, STATES };

typedef struct state {
    ulna_onnx_flat first, next; // before any iteration, and as the body leaves it
    bool ends_optional;
} state;

typedef struct loop {
    ulna_onnx_node *node;
    const ulna_onnx_repetition *given;
    state *states;
    size_t first_scan_output, changing_count; // among the values
    const ulna_tensor **start;                // the values before the first iteration
    const ulna_tensor **now;                  // as the inputs of a body
    ulna_onnx_iteration iteration;
    ulna_onnx_closure closure;
} loop;

// The iteration number and the rest keep their ranks even in a rankless body.
static void add_inputs(const loop *l, const ulna_onnx_scope *body, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ulna_tensor_info control = {type_of(l->start[i])};
        l->now[i] = i < STATES ? ulna_add_input(body->network, ULNA_AUTO_ID, NULL, &control)
                               : ulna_onnx_body_input(body, l->start[i]);
    }
}

// The body was built for the ranks that the state starts with, unless it is rankless.
static void flatten_next(ulna_onnx_node *inner, state *each, const ulna_tensor *next,
                         const ulna_tensor *const *now, size_t index) {
    const ulna_onnx_flat *first = &each->first;
    each->ends_optional = ulna_onnx_is_optional(next);
    each->next = ulna_onnx_flatten(inner, first->is_optional ? ulna_onnx_wrap(inner, next)
                                                             : ulna_onnx_unwrap(inner, next));
    if (each->next.is_sequence != first->is_sequence) {
        REJECT(inner, "state %zu changes between a tensor and a sequence", index);
        return;
    }
    each->next.rank = ulna_onnx_joint_rank(first->rank, each->next.rank);
    bool agrees = first->rank < 0 || first->rank == each->next.rank || inner->scope->is_rankless;
    for (size_t i = 0; i < first->count; i++) {
        // The stand-in for an optional's missing value may have had its rank only by default.
        // Any other is believed to keep its rank if the file's hints or the typical shapes say so.
        const ulna_tensor *part = each->next.tensors[i];
        const int32_t rank = part && !first->is_optional ? part->typical_shape.rank : rank_of(part);
        agrees = agrees && (rank_of(now[i]) < 0 || rank_of(now[i]) == rank);
    }
    if (!agrees) {
        REJECT(inner, "state %zu changes its rank", index);
    }
}

static void add_iteration(loop *l, ulna_onnx_node *inner) {
    const ulna_onnx_repetition *given = l->given;
    l->iteration.index = l->now[INDEX];
    l->iteration.keep_going = l->now[KEEP_GOING];
    const ulna_tensor *const *now = l->now + STATES;
    for (size_t i = 0; i < given->state_count; now += l->states[i++].first.count) {
        ulna_onnx_flat layout = l->states[i].first;
        layout.rank = inner->scope->is_rankless ? ULNA_UNKNOWN : layout.rank;
        l->iteration.values[i] = ulna_onnx_unflatten(inner, &layout, now);
    }
    if (ulna_graph_ok(inner->network)) {
        given->add_iteration(inner, &l->iteration, given->context);
    }
    ulna_set_origin(inner->network, &inner->origin);
    now = l->now + STATES;
    for (size_t i = 0; i < given->state_count && ulna_graph_ok(inner->network); i++) {
        flatten_next(inner, &l->states[i], l->iteration.values[i], now, i);
        now += l->states[i].first.count;
    }
}

// The shape of an item of a scan output that stays empty: as declared, with 0 for what is unknown.
static const ulna_tensor *shape_before_any_iteration(const loop *l, ulna_shape shape,
                                                     size_t index) {
    const ulna_shape *declared = l->given->declared;
    if (declared && ulna_shapes_agree(&shape, &declared[index])) {
        ulna_shape_refine(&shape, &declared[index]);
    }
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = shape.dims[axis] < 0 ? 0 : shape.dims[axis];
    }
    return ulna_add_integers(l->node->network, shape.dims, shape.rank < 0 ? 0 : (size_t)shape.rank);
}

// The scan outputs' types come from the body, so their inputs were added last. They belong before
// the values that do not change.
static void move_scan_outputs_forward(const loop *l, ulna_network *body) {
    ulna_list *inputs = &body->inputs;
    const size_t moved = l->changing_count - l->first_scan_output;
    const size_t others = inputs->count - l->changing_count;
    void **place = inputs->items + l->first_scan_output;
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

static void add_scan_output(loop *l, ulna_onnx_node *inner, size_t index) {
    const ulna_tensor *item = l->iteration.values[l->given->state_count + index];
    if (!item || ulna_onnx_container_of(item)) {
        REJECT(inner, "scan output %zu is not a tensor", index);
        return;
    }
    const size_t at = l->first_scan_output + (2 * index);
    const ulna_tensor_info empty = {item->type, ULNA_SHAPE(0)};
    const ulna_tensor_info growing = {item->type, ULNA_SHAPE(ULNA_UNKNOWN)};
    const ulna_tensor_info shape = {ULNA_INT64, ULNA_SHAPE(item->shape.rank)};
    l->start[at] = ulna_graph_new_constant(l->node->network, NULL, &empty);
    l->start[at + 1] = shape_before_any_iteration(l, item->shape, index);
    const ulna_tensor *so_far = ulna_add_input(inner->network, ULNA_AUTO_ID, NULL, &growing);
    ulna_add_input(inner->network, ULNA_AUTO_ID, NULL, &shape);
    ulna_add_output(inner->network, ULNA_AUTO_ID, NULL, JOIN(inner, so_far, as_list(inner, item)));
    ulna_add_output(inner->network, ULNA_AUTO_ID, NULL, shape_of(inner, item));
}

static void close_body(loop *l, ulna_onnx_node *inner) {
    ulna_network *body = inner->network;
    if (ulna_onnx_container_of(l->iteration.keep_going)) {
        REJECT(inner, "its condition is not a tensor");
        return;
    }
    ulna_onnx_catch_up(inner->scope);
    ulna_add_output(body, ULNA_AUTO_ID, NULL, with_number(inner, ULNA_ADD, l->now[INDEX], 1));
    ulna_add_output(body, ULNA_AUTO_ID, NULL,
                    as_scalar(inner, cast(inner, l->iteration.keep_going, ULNA_BOOL)));
    ulna_add_output(body, ULNA_AUTO_ID, NULL, l->now[LIMIT]);
    for (size_t i = 0; i < l->given->state_count; i++) {
        const ulna_onnx_flat *next = &l->states[i].next;
        for (size_t k = 0; k < next->count; k++) {
            ulna_add_output(body, ULNA_AUTO_ID, NULL, next->tensors[k]);
        }
    }
    for (size_t i = 0; i < l->given->scan_output_count && ulna_graph_ok(body); i++) {
        add_scan_output(l, inner, i);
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
        body.own_inputs = l->first_scan_output;
        inner.network = body.network;
        inner.scope = &body;
        add_inputs(l, &body, l->first_scan_output);
        add_iteration(l, &inner);
    } while (ulna_onnx_retry_body(&body, &is_rankless));
    close_body(l, &inner);
    return body.network;
}

static ulna_network *build_condition(const loop *l) {
    ulna_onnx_closure closure = l->closure;
    ulna_onnx_scope scope = ulna_onnx_open_body(l->node, &closure, true);
    add_inputs(l, &scope, l->changing_count);
    ulna_onnx_catch_up(&scope);
    const ulna_tensor *is_early =
        ulna_add_binary(scope.network, NULL, ULNA_LESS, l->now[INDEX], l->now[LIMIT]);
    ulna_add_output(scope.network, ULNA_AUTO_ID, NULL,
                    ulna_add_binary(scope.network, NULL, ULNA_AND, is_early, l->now[KEEP_GOING]));
    return scope.network;
}

static void give_results(const loop *l, const ulna_tensor *const *last,
                         const ulna_tensor **results) {
    ulna_onnx_node *node = l->node;
    const ulna_tensor *const *value = last + STATES;
    for (size_t i = 0; i < l->given->state_count; value += l->states[i++].next.count) {
        const ulna_tensor *whole = ulna_onnx_unflatten(node, &l->states[i].next, value);
        *results++ = l->states[i].ends_optional ? whole : ulna_onnx_unwrap(node, whole);
    }
    for (size_t i = 0; i < l->given->scan_output_count; i++, value += 2) {
        *results++ =
            l->given->stays_flat
                ? value[0]
                : reshape(node, value[0], JOIN(node, as_list(node, last[INDEX]), value[1]));
    }
}

static bool lay_out(loop *l) {
    ulna_onnx_node *node = l->node;
    const ulna_onnx_repetition *given = l->given;
    l->states = ULNA_ONNX_NEW(node, state, given->state_count);
    l->first_scan_output = STATES;
    for (size_t i = 0; l->states && i < given->state_count; i++) {
        l->states[i].first = ulna_onnx_flatten(node, given->states[i]);
        l->first_scan_output += l->states[i].first.count;
    }
    l->changing_count = l->first_scan_output + (2 * given->scan_output_count);
    l->start = ULNA_ONNX_NEW(node, const ulna_tensor *, l->changing_count);
    l->now = ULNA_ONNX_NEW(node, const ulna_tensor *, l->changing_count);
    l->iteration.values =
        ULNA_ONNX_NEW(node, const ulna_tensor *, given->state_count + given->scan_output_count);
    if (!l->states || !l->start || !l->now || !l->iteration.values) {
        return false;
    }
    l->start[INDEX] = integer(node, 0);
    l->start[KEEP_GOING] = given->keep_going
                               ? as_scalar(node, cast(node, given->keep_going, ULNA_BOOL))
                               : scalar(node, ULNA_BOOL, 1);
    l->start[LIMIT] = given->limit ? as_scalar(node, cast(node, given->limit, ULNA_INT64))
                                   : integer(node, INT64_MAX);
    const ulna_tensor **value = l->start + STATES;
    for (size_t i = 0; i < given->state_count; value += l->states[i++].first.count) {
        memcpy(value, l->states[i].first.tensors, l->states[i].first.count * sizeof *value);
    }
    return ulna_graph_ok(node->network);
}

const ulna_tensor **ulna_onnx_repeat(ulna_onnx_node *node, const ulna_onnx_repetition *repetition) {
    loop l = {node, repetition, .closure = {.positions = {.arena = node->scratch}}};
    if (!lay_out(&l)) {
        return NULL;
    }
    ulna_while_desc desc = {.body = build_body(&l)};
    desc.condition = build_condition(&l);
    const ulna_tensor **values =
        ulna_onnx_with_closure(node, l.start, l.changing_count, &l.closure);
    if (!values) {
        return NULL;
    }
    ulna_add_while(node->network, NULL, values, l.changing_count + l.closure.tensors.count, &desc,
                   l.now, l.changing_count);
    give_results(&l, l.now, l.iteration.values);
    return ulna_graph_ok(node->network) ? l.iteration.values : NULL;
}
