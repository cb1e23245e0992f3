// If and While. Each ends its segment, so nothing overwrites its inputs or its bodies' results for
// the rest of the run, and its outputs can simply point at them.
#include "graph/shapes.h"
#include "graph/values.h"
#include "ops/elements.h"
#include "os/clock.h"
#include "runtime/session.h"

#include <inttypes.h>
#include <ulna/ops/moving.h>

static bool has_open_length(const ulna_tensor *tensor) {
    return tensor->shape.rank > 0 && tensor->shape.dims[0] < 0;
}

// A scan output: a loop does nothing with it but append to it. Its body is given an empty one in
// each turn, and the session does the appending, so that it takes linear time and one plan.
static bool is_scan_output(const ulna_node *loop, size_t index) {
    const ulna_network *body = ulna_node_body(loop, 1);
    const ulna_tensor *so_far = ulna_port_tensor(&body->inputs, index);
    const ulna_tensor *next = ulna_port_tensor(&body->outputs, index);
    const ulna_tensor *tested = ulna_port_tensor(&ulna_node_body(loop, 0)->inputs, index);
    const ulna_node *concat = ulna_producer_if(next, ULNA_OP_CONCAT);
    return concat && ((const ulna_axis_desc *)concat->layer.desc)->axis == 0 &&
           concat->layer.inputs[0] == so_far && so_far->reader_count == 1 &&
           next->reader_count == 1 && !tested->reader_count && has_open_length(so_far) &&
           has_open_length(next) && ulna_type_bits(next->type) >= 8;
}

// Runs body `index` of the layer. `changing` stands for the first of `inputs`.
static ulna_status run_body(const ulna_action *action, size_t index,
                            const ulna_tensor *const *inputs, size_t changing, ulna_frame **frame,
                            ulna_error *error) {
    const ulna_network *body = ulna_node_body(action->node, index);
    ULNA_TRY(ulna_frame_open(action->frame->session,
                             ulna_assignment_of(action->node)->first_frame + index, body, frame,
                             error));
    for (size_t i = 0; i < body->inputs.count; i++) {
        const ulna_tensor *value = i < changing ? action->layer.outputs[i] : inputs[i];
        const ulna_tensor *wanted = ulna_port_tensor(&body->inputs, i);
        if (!ulna_shapes_agree(&value->shape, &wanted->shape)) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "its body's input '%s' takes %s, not %s",
                             wanted->name, ulna_shape_text(&wanted->shape).text,
                             ulna_shape_text(&value->shape).text);
        }
        (*frame)->sources[i].tensor.shape = value->shape;
        (*frame)->sources[i].slot->data = value->data;
        if (action->kind == ULNA_ACTION_IF) {
            ulna_hand_to_branch(action, i + 1, body, &(*frame)->sources[i]);
        }
        if (i < changing && is_scan_output(action->node, i)) {
            (*frame)->sources[i].tensor.shape.dims[0] = 0;
        }
    }
    ULNA_TRY(ulna_frame_run(*frame, error));
    for (size_t i = 0; i < body->outputs.count; i++) {
        if (ulna_is_dead((*frame)->results[i])) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA,
                             "its body's output %zu is dead; merge it first", i);
        }
    }
    return ULNA_OK;
}

static ulna_status test(const ulna_tensor *condition, bool *holds, ulna_error *error) {
    if (ulna_tensor_count(condition) != 1) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "its condition must be one number, not %s",
                         ulna_shape_text(&condition->shape).text);
    }
    *holds = ulna_load_real(condition, 0) != 0;
    return ULNA_OK;
}

static void point_at(const ulna_tensor *output, const ulna_shape *shape, void *data) {
    ulna_planned *planned = ulna_planned_of(output);
    planned->tensor.shape = *shape;
    planned->tensor.data = planned->slot->data = data;
}

static ulna_status check_outputs(const ulna_action *action, ulna_error *error) {
    for (size_t i = 0; i < action->layer.output_count; i++) {
        const ulna_shape *found = &action->layer.outputs[i]->shape;
        const ulna_shape *wanted = &action->node->layer.outputs[i]->shape;
        if (!ulna_shapes_agree(found, wanted)) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA,
                             "output %zu comes out as %s, but is declared as %s", i,
                             ulna_shape_text(found).text, ulna_shape_text(wanted).text);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_run_if(const ulna_action *action, ulna_error *error) {
    const ulna_layer *layer = &action->layer;
    bool holds = false;
    ulna_frame *frame = NULL;
    ULNA_TRY(test(layer->inputs[0], &holds, error));
    ULNA_TRY(run_body(action, holds ? 0 : 1, layer->inputs + 1, 0, &frame, error));
    for (size_t i = 0; i < layer->output_count; i++) {
        point_at(layer->outputs[i], &frame->results[i]->shape, frame->results[i]->data);
        ulna_planned_of(layer->outputs[i])->in_state = (ulna_in_state){
            ulna_state_holding(frame->results[i]), ulna_has_gaps(frame->results[i])};
    }
    return check_outputs(action, error);
}

static ulna_status append(ulna_session *session, ulna_block *block, const ulna_tensor *scan,
                          const ulna_tensor *items, ulna_error *error) {
    ulna_shape shape = items->shape;
    shape.dims[0] = scan->shape.dims[0];
    if (shape.dims[0] && !ulna_shape_equal(&shape, &scan->shape)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "%s cannot be appended to %s",
                         ulna_shape_text(&items->shape).text, ulna_shape_text(&scan->shape).text);
    }
    shape.dims[0] += items->shape.dims[0];
    ULNA_TRY(ulna_check_shape(&shape, error));
    const size_t held = ulna_tensor_bytes(scan);
    if (scan->data != block->data) {
        ULNA_TRY(ulna_block_fill(session, block, scan->data, held, error));
    }
    ULNA_TRY(ulna_block_append(session, block, held,
                               (ulna_bytes){items->data, ulna_tensor_bytes(items)}, error));
    point_at(scan, &shape, block->data);
    return ULNA_OK;
}

// The body's results may be the very values that it read, so turns alternate between two blocks.
static ulna_status carry(const ulna_action *action, const ulna_frame *body, size_t turn,
                         ulna_error *error) {
    for (size_t i = 0; i < action->layer.output_count; i++) {
        const ulna_tensor *next = body->results[i];
        ulna_block *blocks = ulna_frame_blocks_of(action->frame, action->layer.outputs[i]);
        ULNA_NEED_MEMORY(blocks, error);
        if (is_scan_output(action->node, i)) {
            ULNA_TRY(append(body->session, blocks, action->layer.outputs[i], next, error));
            continue;
        }
        ULNA_TRY(ulna_block_fill(body->session, &blocks[turn % 2], next->data,
                                 ulna_tensor_bytes(next), error));
        point_at(action->layer.outputs[i], &next->shape, blocks[turn % 2].data);
    }
    return ULNA_OK;
}

static ulna_status check_time(ulna_session *session, uint64_t start, ulna_error *error) {
    const uint64_t limit = ulna_runtime_limits(session->model->runtime)->max_loop_ms;
    if ((ulna_nanoseconds() - start) / 1000000 >= limit) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "the loop is past the limit of %" PRIu64 " ms (max_loop_ms)", limit);
    }
    return ulna_check_interrupt(session, error);
}

ulna_status ulna_run_while(const ulna_action *action, ulna_error *error) {
    const ulna_layer *layer = &action->layer;
    for (size_t i = 0; i < layer->output_count; i++) {
        point_at(layer->outputs[i], &layer->inputs[i]->shape, layer->inputs[i]->data);
    }
    const uint64_t start = ulna_nanoseconds();
    uint64_t *turns = &action->frame->session->whole->randomness.turns;
    const uint64_t outside = *turns;
    for (size_t turn = 0;; turn++) {
        *turns = ulna_enter_turn(outside, turn);
        bool holds = false;
        ulna_frame *frame = NULL;
        ULNA_TRY(check_time(action->frame->session, start, error));
        ULNA_TRY(run_body(action, 0, layer->inputs, layer->output_count, &frame, error));
        ULNA_TRY(test(frame->results[0], &holds, error));
        if (!holds) {
            *turns = outside;
            return check_outputs(action, error);
        }
        ULNA_TRY(run_body(action, 1, layer->inputs, layer->output_count, &frame, error));
        ULNA_TRY(carry(action, frame, turn, error));
    }
}
