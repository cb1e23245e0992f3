// Planning a segment: layer by layer, until the end or a point that only running can get past.
#include "base/errors.h"
#include "graph/values.h"
#include "ops/elements.h"
#include "ops/updates.h"
#include "runtime/planner.h"
#include "runtime/session.h"

#include <inttypes.h>

static ulna_arena *arena_of(const ulna_action *action) {
    return action->is_elastic ? &action->segment->elastic_arena : &action->segment->arena;
}

void *ulna_reserve_step(ulna_step *step, size_t size) {
    return ulna_arena_allocate_aligned(arena_of(ulna_action_of(step)), size, ULNA_CACHE_LINE);
}

// Parameter `index` of the layer, if its value is still to be computed.
static const ulna_planned *awaited(const ulna_frame *frame, const ulna_node *node, size_t index) {
    const ulna_tensor *input = node->layer.inputs[index];
    if (!input || input->is_constant || !ulna_is_parameter(node, index)) {
        return NULL;
    }
    const ulna_planned *planned = frame->current[input->index];
    return planned->slot ? planned : NULL;
}

static bool must_wait(const ulna_frame *frame, const ulna_node *node) {
    for (size_t i = 0; i < node->layer.input_count; i++) {
        if (awaited(frame, node, i)) {
            return true;
        }
    }
    return false;
}

static ulna_action *new_action(ulna_planner *planner, const ulna_node *node) {
    const ulna_layer *stored = &node->layer;
    ulna_arena *arena = &planner->segment->arena;
    ulna_action *action = ULNA_NEW(arena, ulna_action, 1);
    const ulna_tensor **tensors =
        ULNA_NEW(arena, const ulna_tensor *, stored->input_count + stored->output_count);
    if (!action || !tensors) {
        return NULL;
    }
    *action = (ulna_action){
        .step = {.layer = &action->layer, .prepared = &ulna_assignment_of(node)->prepared},
        .layer = *stored,
        .kind = ULNA_ACTION_SHOW,
        .node = node,
        .frame = planner->frame,
        .segment = planner->segment};
    action->layer.inputs = tensors;
    action->layer.outputs = tensors + stored->input_count;
    for (size_t i = 0; i < stored->input_count; i++, tensors++) {
        if (stored->inputs[i] && !(*tensors = ulna_plan_look_up(planner, stored->inputs[i]))) {
            return NULL;
        }
        action->is_elastic |= ulna_planned_of(*tensors) && ulna_planned_of(*tensors)->is_elastic;
    }
    for (size_t i = 0; i < stored->output_count; i++, tensors++) {
        if (!(*tensors = (const ulna_tensor *)ulna_plan_tensor(planner, stored->outputs[i]))) {
            return NULL;
        }
    }
    return action;
}

void ulna_alias(const ulna_tensor *output, const ulna_tensor *input) {
    ulna_planned *view = ulna_planned_of(output);
    view->slot = ulna_slot_of(input);
    view->is_dead = ulna_is_dead(input);
    view->is_elastic |= ulna_planned_of(input) && ulna_planned_of(input)->is_elastic;
    view->tensor.data = view->slot ? NULL : input->data;
}

static bool is_cut_off(const ulna_layer *layer) {
    size_t dead = 0;
    for (size_t i = 0; i < layer->input_count; i++) {
        dead += ulna_is_dead(layer->inputs[i]);
    }
    return dead >= (layer->op == ULNA_OP_MERGE ? 2 : 1);
}

bool ulna_is_empty(const ulna_layer *layer) {
    bool empty = layer->output_count > 0;
    for (size_t i = 0; empty && i < layer->output_count; i++) {
        empty = ulna_shape_count(&layer->outputs[i]->shape) == 0;
    }
    return empty;
}

bool ulna_can_evaluate(const ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    bool can = ulna_assignment_of(action->node)->is_early || ulna_can_evaluate_early(layer);
    for (size_t i = 0; can && i < layer->output_count; i++) {
        can = !layer->outputs[i]->storage.kind;
    }
    return can;
}

static void *allocate_scratch(void *arena, size_t size, size_t alignment) {
    return ulna_arena_allocate_aligned(arena, size, alignment);
}

static void leave_scratch(void *arena, void *scratch) {
    (void)arena;
    (void)scratch;
}

ulna_status ulna_plan_evaluate(ulna_planner *planner, const ulna_layer *layer) {
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_tensor *output = (ulna_tensor *)layer->outputs[i];
        output->data = ULNA_NEW(planner->arena, char, ulna_tensor_bytes(output));
        ULNA_NEED_MEMORY(output->data, planner->error);
    }
    const ulna_allocator scratch = {allocate_scratch, leave_scratch, planner->arena};
    return ulna_evaluate(layer, &scratch, planner->error);
}

// What does not change must outlast the next stretch.
static ulna_status evaluate(ulna_planner *planner, const ulna_action *action) {
    ULNA_TRY(ulna_plan_evaluate(planner, &action->layer));
    for (size_t i = 0; i < action->layer.output_count; i++) {
        ulna_planned *output = ulna_planned_of(action->layer.outputs[i]);
        ulna_trace_tensor(planner, output);
        if (action->is_elastic && !output->is_elastic) {
            output->tensor.data = ulna_arena_copy(&planner->segment->arena, output->tensor.data,
                                                  ulna_tensor_bytes(&output->tensor));
            ULNA_NEED_MEMORY(output->tensor.data, planner->error);
        }
    }
    return ULNA_OK;
}

static ulna_status check_work(const ulna_planner *planner, uint64_t work) {
    const uint64_t limit = ulna_runtime_limits(planner->model->runtime)->max_layer_work;
    if (work > limit) {
        return ULNA_FAIL(planner->error, ULNA_LIMIT_EXCEEDED,
                         "its work of %" PRIu64 " is past the limit of %" PRIu64
                         " (max_layer_work)",
                         work, limit);
    }
    return ULNA_OK;
}

// This comes before a backend plans the layer, since even planning may take long for a large one.
static ulna_status check_limits(const ulna_planner *planner, const ulna_layer *layer,
                                uint64_t work) {
    const ulna_runtime_options *limits = ulna_runtime_limits(planner->model->runtime);
    ULNA_TRY(check_work(planner, work));
    for (size_t i = 0; i < layer->output_count; i++) {
        const size_t size = ulna_tensor_bytes(layer->outputs[i]);
        if (size > limits->max_session_bytes) {
            return ULNA_FAIL(planner->error, ULNA_LIMIT_EXCEEDED,
                             "its output of %zu bytes is past the limit of %" PRIu64
                             " (max_session_bytes)",
                             size, limits->max_session_bytes);
        }
    }
    return ulna_check_interrupt(planner->frame->session, planner->error);
}

static ulna_action_kind own_action(ulna_op op) {
    switch (op) {
    case ULNA_OP_COPY:
        return ULNA_ACTION_COPY;
    case ULNA_OP_IF:
        return ULNA_ACTION_IF;
    case ULNA_OP_RANDOM_KEY:
        return ULNA_ACTION_RANDOM_KEY;
    default:
        return ULNA_ACTION_WHILE;
    }
}

ulna_status ulna_plan_backend_step(ulna_planner *planner, ulna_action *action) {
    const ulna_provider *provider = ulna_provider_of(action->node);
    const uint64_t work = ulna_layer_work(&action->layer);
    action->work = (float)work + 1;
    action->pace = &planner->frame->session->paces[ulna_assignment_of(action->node)->position];
    const bool is_counted = action->node->def->flags & ULNA_COUNTS_WORK;
    ULNA_TRY(check_limits(planner, &action->layer, is_counted ? 0 : work));
    if (!provider->table->plan) {
        return ULNA_OK;
    }
    ulna_offer_join(planner, action);
    void *context = planner->frame->session->whole->contexts[provider->index];
    const ulna_status status =
        provider->table->plan(context, &action->step, ulna_blank_error(planner->error));
    ULNA_TRY(ulna_error_within(planner->error, status, "backend '%s'", provider->table->name));
    return check_work(planner, action->step.extra_work);
}

static ulna_status plan_step(ulna_planner *planner, ulna_action *action) {
    if (ulna_is_empty(&action->layer) && !ulna_control_body(action->node, 0)) {
        return ulna_plan_memory(planner, action);
    }
    action->kind =
        ulna_provider_of(action->node) ? ULNA_ACTION_BACKEND : own_action(action->layer.op);
    if (action->kind == ULNA_ACTION_BACKEND) {
        ULNA_TRY(ulna_plan_backend_step(planner, action));
    }
    return ulna_plan_memory(planner, action);
}

// Outputs whose sizes only the run tells are traced by the segment that guards them.
static void trace_outputs(const ulna_planner *planner, const ulna_action *action) {
    for (size_t i = 0; !ulna_control_body(action->node, 0) && i < action->layer.output_count; i++) {
        if (ulna_shape_is_known(&action->layer.outputs[i]->shape)) {
            ulna_trace_tensor(planner, ulna_planned_of(action->layer.outputs[i]));
        }
    }
}

// For a layer that computes, or may.
static ulna_status plan_work(ulna_planner *planner, ulna_action *action) {
    if (ulna_can_evaluate(action)) {
        return evaluate(planner, action);
    }
    trace_outputs(planner, action);
    if (ulna_pass_state_on(action)) {
        return ULNA_OK;
    }
    const bool is_update = ulna_updates_in_place(planner, action);
    ULNA_TRY(ulna_close_gaps(planner, action,
                             is_update ? ulna_updated_input(&action->node->layer) : SIZE_MAX));
    return is_update ? ulna_plan_update(planner, action) : plan_step(planner, action);
}

static ulna_status plan_layer(ulna_planner *planner, ulna_action *action) {
    const ulna_node *node = action->node;
    ulna_layer *layer = &action->layer;
    if (is_cut_off(layer)) {
        for (size_t i = 0; i < layer->output_count; i++) {
            ulna_planned_of(layer->outputs[i])->is_dead = true;
        }
        return ULNA_OK;
    }
    // A Fused layer's body takes over its inputs along with their shapes.
    if (layer->body || layer->op == ULNA_OP_MERGE || layer->op == ULNA_OP_SWITCH ||
        (node->def->flags & ULNA_VIEW)) {
        ULNA_TRY(ulna_close_gaps(planner, action, SIZE_MAX));
    }
    if (layer->op == ULNA_OP_MERGE) {
        const ulna_tensor *live =
            ulna_is_dead(layer->inputs[0]) ? layer->inputs[1] : layer->inputs[0];
        ulna_planned_of(layer->outputs[0])->tensor.shape = live->shape;
        ulna_alias(layer->outputs[0], live);
        return ULNA_OK;
    }
    ULNA_TRY(ulna_plan_shapes(planner, node, layer));
    if (layer->op == ULNA_OP_SWITCH) {
        const bool holds = ulna_load_real(layer->inputs[1], 0) != 0;
        ulna_alias(layer->outputs[holds ? 1 : 0], layer->inputs[0]);
        ulna_planned_of(layer->outputs[holds ? 0 : 1])->is_dead = true;
        return ULNA_OK;
    }
    if (node->def->flags & ULNA_VIEW) {
        trace_outputs(planner, action);
        ulna_alias(layer->outputs[0], layer->inputs[0]);
        return ULNA_OK;
    }
    return plan_work(planner, action);
}

ulna_status ulna_list_action(ulna_planner *planner, ulna_action *action) {
    ulna_segment *segment = planner->segment;
    const bool runs = action->kind != ULNA_ACTION_SHOW || planner->model->shows_outputs;
    ULNA_NEED_MEMORY(!runs || ulna_list_append(&segment->actions, &segment->arena, action),
                     planner->error);
    ULNA_NEED_MEMORY(!action->is_elastic ||
                         ulna_list_append(&segment->elastic, &segment->arena, action),
                     planner->error);
    return ULNA_OK;
}

static ulna_status guard_sources(ulna_planner *planner) {
    const ulna_frame *frame = planner->frame;
    for (size_t i = 0; i < frame->source_count; i++) {
        ULNA_TRY(ulna_plan_guard(planner, &frame->sources[i], false));
    }
    return ULNA_OK;
}

// Takes in what `previous` stopped for.
static ulna_status guard_results(ulna_planner *planner, const ulna_segment *previous) {
    const ulna_action *last =
        previous->actions.count ? previous->actions.items[previous->actions.count - 1] : NULL;
    for (size_t i = 0; last && last->sizes_outputs && i < last->layer.output_count; i++) {
        ULNA_TRY(ulna_plan_guard(planner, ulna_planned_of(last->layer.outputs[i]), false));
    }
    const ulna_node *node = previous->resume;
    for (size_t i = 0; node && i < node->layer.input_count; i++) {
        const ulna_planned *parameter = awaited(planner->frame, node, i);
        if (parameter) {
            ULNA_TRY(ulna_plan_guard(planner, parameter, true));
        }
    }
    return ULNA_OK;
}

// Only a state's own next value, and a body's outputs, may have gaps.
static const ulna_tensor *result_for(ulna_planner *planner, const ulna_tensor *stored,
                                     const ulna_state *state) {
    const ulna_tensor *result = ulna_plan_look_up(planner, stored);
    const bool needs_copy = ulna_has_gaps(result) && ulna_state_holding(result) != state &&
                            planner->frame->network->depth == 0;
    return needs_copy ? ulna_plan_dense_copy(planner, result, SIZE_MAX) : result;
}

static ulna_status collect_results(ulna_planner *planner) {
    const ulna_network *network = planner->frame->network;
    const size_t outputs = network->outputs.count;
    const ulna_tensor **results =
        ULNA_NEW(&planner->segment->arena, const ulna_tensor *, outputs + network->states.count);
    for (size_t i = 0; results && i < outputs + network->states.count; i++) {
        const ulna_tensor *stored = i < outputs
                                        ? ulna_port_tensor(&network->outputs, i)
                                        : ulna_boundary_at(&network->states, i - outputs)->next;
        const ulna_state *state = i < outputs ? NULL : planner->frame->session->states[i - outputs];
        if (stored && !(results[i] = result_for(planner, stored, state))) {
            results = NULL;
        }
    }
    planner->segment->results = results;
    return results ? ULNA_OK : ulna_out_of_memory(planner->error);
}

static ulna_status plan_layers(ulna_planner *planner, const ulna_node *node) {
    ulna_segment *segment = planner->segment;
    for (; node; node = node->next) {
        if (must_wait(planner->frame, node)) {
            segment->resume = node;
            return ULNA_OK;
        }
        ulna_action *action = new_action(planner, node);
        ULNA_NEED_MEMORY(action, planner->error);
        planner->arena = arena_of(action);
        ULNA_TRY(ulna_error_in_layer(planner->error, plan_layer(planner, action), &action->layer));
        action->is_planned = true;
        ULNA_TRY(ulna_list_action(planner, action));
        ulna_plan_release(planner, &action->layer);
        if (action->sizes_outputs) {
            segment->resume = node->next;
            return ULNA_OK;
        }
    }
    return collect_results(planner);
}

ulna_status ulna_plan_segment(ulna_frame *frame, ulna_segment *segment,
                              const ulna_segment *previous, ulna_error *error) {
    ulna_arena_reset(&segment->arena);
    ulna_arena_reset(&segment->elastic_arena);
    *segment = (ulna_segment){.arena = segment->arena,
                              .elastic_arena = segment->elastic_arena,
                              .traces = segment->traces,
                              .depth = previous ? previous->depth + 1 : 0,
                              .next = segment->next};
    if (segment->next) {
        segment->next->is_valid = false;
    }
    ulna_planner planner = {.frame = frame,
                            .segment = segment,
                            .model = frame->session->model,
                            .error = error,
                            .arena = &segment->arena,
                            .traces = frame->plans[0]->traces};
    ULNA_TRY(previous ? guard_results(&planner, previous) : guard_sources(&planner));
    ULNA_TRY(plan_layers(&planner, previous ? previous->resume : frame->network->first));
    segment->is_valid = true;
    return ULNA_OK;
}
