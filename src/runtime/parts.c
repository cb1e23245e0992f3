// A session's life: what its signatures share, and the part that runs each.
#include "base/errors.h"
#include "runtime/session.h"
#include "runtime/time_slices.h"

static ulna_status open_contexts(ulna_whole *whole, ulna_error *error) {
    const ulna_model *model = whole->model;
    for (; whole->context_count < model->provider_count; whole->context_count++) {
        const ulna_provider *provider = model->providers[whole->context_count];
        void **context = &whole->contexts[provider->index];
        *context = provider->context;
        if (provider->table->open_session) {
            const ulna_status status =
                provider->table->open_session(provider->context, context, ulna_blank_error(error));
            ULNA_TRY(ulna_error_within(error, status, "backend '%s'", provider->table->name));
        }
    }
    return ULNA_OK;
}

// NULL if there is no memory.
static ulna_session *new_part(ulna_whole *whole, const ulna_model *model) {
    ulna_arena *arena = &whole->arena;
    const ulna_network *network = model->network;
    const size_t events = model->profile ? model->report.placement_count : 0;
    ulna_session *part = ULNA_NEW(arena, ulna_session, 1);
    if (!part) {
        return NULL;
    }
    *part = (ulna_session){.whole = whole, .model = model, .allocator = arena->allocator};
    part->frames = ULNA_NEW(arena, ulna_frame *, model->frame_count);
    part->inputs = ULNA_NEW(arena, ulna_binding, network->inputs.count);
    part->outputs = ULNA_NEW(arena, ulna_binding, network->outputs.count);
    part->states = ULNA_NEW(arena, ulna_state *, model->states.count);
    part->events = ULNA_NEW(arena, ulna_event, events);
    part->ordered = ULNA_NEW(arena, ulna_event *, events);
    part->paces = ULNA_NEW(arena, float, model->report.placement_count);
    if (!part->frames || !part->inputs || !part->outputs || !part->states || !part->events ||
        !part->ordered || !part->paces) {
        return NULL;
    }
    for (size_t i = 0; i < network->inputs.count; i++) {
        part->inputs[i].tensor = *ulna_model_input(model, i)->tensor;
        part->inputs[i].tensor.shape = part->inputs[i].tensor.typical_shape;
    }
    for (size_t i = 0; i < model->states.count; i++) {
        part->states[i] = &whole->states[ulna_state_place(model, i)];
    }
    for (size_t i = 0; i < model->report.placement_count; i++) {
        part->paces[i] = ULNA_UNKNOWN_PACE;
    }
    return part;
}

static ulna_status fill(ulna_whole *whole, const ulna_model *model, ulna_error *error) {
    const ulna_runtime_options *limits = ulna_runtime_limits(model->runtime);
    whole->quota =
        ulna_quota_open(&limits->allocator, limits->max_session_bytes, "max_session_bytes");
    ULNA_NEED_MEMORY(whole->quota, error);
    whole->arena.allocator = ulna_quota_allocator(whole->quota);
    whole->demand.window_length = ULNA_FIRST_WINDOW;
    whole->states = ULNA_NEW(&whole->arena, ulna_state, model->states.count);
    whole->parts = whole->states ? new_part(whole, model) : NULL;
    if (!whole->parts) {
        return ulna_quota_explain(whole->quota, ulna_out_of_memory(error), error);
    }
    ulna_open_states(whole);
    ULNA_TRY(open_contexts(whole, error));
    return ulna_session_reset(whole->parts, error);
}

static void free_bindings(ulna_session *part, ulna_binding *bindings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ulna_buffer_unwrap(&bindings[i].pointer);
        ulna_block_release(part, &bindings[i].own, 0);
    }
}

static void release_memory(ulna_whole *whole) {
    ulna_session_trim(whole->parts);
    while (whole->buffers) {
        ulna_buffer_free(whole->buffers);
    }
    for (ulna_session *part = whole->parts; part; part = part->next) {
        free_bindings(part, part->inputs, ulna_model_input_count(part->model));
        free_bindings(part, part->outputs, ulna_model_output_count(part->model));
    }
    for (size_t i = 0; i < whole->model->states.count; i++) {
        ulna_block_release(whole->parts, &whole->states[i].now, 0);
        ulna_block_release(whole->parts, &whole->states[i].spare, 0);
    }
}

static void free_whole(ulna_whole *whole) {
    ulna_model *model = whole->model;
    if (whole->parts) {
        release_memory(whole);
    }
    for (size_t i = whole->context_count; i-- > 0;) {
        if (model->providers[i]->table->close_session) {
            model->providers[i]->table->close_session(whole->contexts[i]);
        }
    }
    ulna_arena_free(&whole->arena);
    ulna_quota_close(whole->quota);
    ulna_release(ulna_runtime_allocator(model->runtime), whole);
    ulna_model_free(model);
}

ulna_status ulna_session_create(const ulna_model *model, ulna_session **session,
                                ulna_error *error) {
    ULNA_NEED_ERROR(error);
    *session = NULL;
    if (!model) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "a session needs a model");
    }
    const ulna_allocator *allocator = ulna_runtime_allocator(model->runtime);
    ulna_whole *whole = ulna_allocate_zeroed(allocator, 1, sizeof *whole);
    ULNA_NEED_MEMORY(whole, error);
    whole->model = model->first;
    atomic_fetch_add_explicit(&whole->model->owners, 1, memory_order_relaxed);
    const ulna_status status = fill(whole, model, error);
    if (status == ULNA_OK) {
        *session = whole->parts;
    } else {
        free_whole(whole);
    }
    return status;
}

ulna_status ulna_session_signature(ulna_session *session, const char *name, ulna_session **part,
                                   ulna_error *error) {
    ULNA_NEED_ERROR(error);
    *part = NULL;
    const ulna_model *model = NULL;
    ULNA_TRY(ulna_model_signature(session->model, name, &model, error));
    ulna_session **link = &session->whole->parts;
    while (*link && (*link)->model != model) {
        link = &(*link)->next;
    }
    *part = *link = *link ? *link : new_part(session->whole, model);
    return *part ? ULNA_OK : ulna_session_outcome(session, ulna_out_of_memory(error), error);
}

void ulna_session_trim(ulna_session *session) {
    for (ulna_session *part = session->whole->parts; part; part = part->next) {
        for (size_t i = 0; i < part->model->frame_count; i++) {
            ulna_frame_free(part->frames[i]);
            part->frames[i] = NULL;
        }
        ulna_block_release(part, &part->shown, 0);
        part->has_outputs = false;
    }
}

void ulna_session_free(ulna_session *session) {
    if (session && session == session->whole->parts) {
        free_whole(session->whole);
    }
}
