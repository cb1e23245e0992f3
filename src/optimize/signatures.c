// Optimising all of a network's signatures into one model. Each has an optimiser and a model of its
// own, with the first one's providers. They take turns, so that only one has unpacked weights.
#include "graph/signatures.h"

#include "graph/values.h"
#include "optimize/placement/cache.h"

#include <string.h>

static void begin_other(ulna_optimizer *first, size_t index, uint64_t fold_work) {
    ulna_optimizer *other = &first->others[index - 1];
    const ulna_signature *signature = ulna_signature_at(first->network, index);
    *other = (ulna_optimizer){.options = first->options,
                              .first = first,
                              .signature = signature->name,
                              .pool = first->pool,
                              .exclusions = first->exclusions,
                              .is_compiling = first->is_compiling,
                              .has_repacked = first->has_repacked,
                              .cache_is_readonly = first->cache_is_readonly};
    other->options.input_shape_count = 0;
    if (first->options.debug_folder) {
        other->options.debug_folder =
            ulna_graph_check(first->network, ulna_arena_format(&first->scratch, "%s/signature_%zu",
                                                               first->options.debug_folder, index));
    }
    if (ulna_make_model(other, signature->network)) {
        other->fold_work = fold_work;
        first->model->signatures[index] = other->model;
    }
}

// One that has failed is freed at once.
static void settle_other(ulna_optimizer *first, size_t index) {
    ulna_optimizer *other = &first->others[index - 1];
    ulna_signature *signature = ulna_signature_at(first->network, index);
    if (other->model && !ulna_optimizer_ok(other)) {
        ulna_close_optimizer(other);
        ulna_release_prepared(other->model);
        first->model->signatures[index] = other->model = NULL;
    }
    ulna_settle_signature(first->network, signature);
}

static void run_others(ulna_optimizer *first, ulna_phase_id from, ulna_phase_id last) {
    uint64_t fold_work = first->fold_work; // the limit is for the whole model
    for (size_t i = 1; i <= first->other_count && ulna_optimizer_ok(first); i++) {
        if (!ulna_signature_at(first->network, i)->network) {
            continue;
        }
        ulna_optimizer *other = &first->others[i - 1];
        if (from == ULNA_PHASE_OPEN) {
            begin_other(first, i, fold_work);
        }
        if (other->model) {
            ulna_run_phases(other, from, last);
            fold_work = other->fold_work;
        }
        settle_other(first, i);
    }
}

// ---- States of the same name are one state

typedef struct joined_state {
    const ulna_boundary *best; // the one that gives it its initial value
    size_t place;              // in the first signature's list
    size_t stamp;              // of the last signature that was seen to have it
} joined_state;

typedef struct joining {
    ulna_optimizer *first;
    ulna_map by_name;
    ulna_list all;
} joining;

static ulna_bytes name_of(const ulna_boundary *state) {
    return (ulna_bytes){state->port.name, strlen(state->port.name)};
}

static void check_states(joining *states, ulna_network *network) {
    ulna_map own = {.arena = &states->first->scratch};
    for (size_t i = 0; i < network->states.count; i++) {
        const ulna_boundary *state = network->states.items[i];
        const joined_state *joined = ulna_map_get(&states->by_name, name_of(state));
        if (ulna_map_get(&own, name_of(state))) {
            ulna_graph_fail(network, ULNA_INVALID_MODEL, "two states are named '%s'",
                            state->port.name);
        } else if (joined && !ulna_same_encoding(joined->best->port.tensor, state->port.tensor)) {
            ulna_graph_fail(network, ULNA_UNSUPPORTED,
                            "state '%s' has another type or quantisation in an earlier signature",
                            state->port.name);
        }
        ulna_graph_remember(network, &own, name_of(state), state);
    }
}

// A signature that only writes a state knows least about how it starts.
static int authority(const ulna_boundary *state) {
    return state->initial ? 2 : ulna_shape_is_known(&state->port.tensor->shape);
}

static void add_states(joining *states, const ulna_network *network) {
    ulna_optimizer *first = states->first;
    for (size_t i = 0; i < network->states.count; i++) {
        const ulna_boundary *state = network->states.items[i];
        joined_state *joined = ulna_graph_check(
            first->network, ulna_map_record(&states->by_name, name_of(state), sizeof *joined));
        if (joined && !joined->best) {
            joined->place = states->all.count;
            ulna_graph_append_in(first->network, &first->scratch, &states->all, joined);
        }
        if (joined && (!joined->best || authority(state) > authority(joined->best))) {
            joined->best = state;
        }
    }
}

static void list_state(ulna_network *owner, ulna_model *model, const joined_state *joined) {
    if (model->state_places) {
        model->state_places[model->states.count] = joined->place;
    }
    ulna_graph_append(owner, &model->states, joined->best);
}

static void list_states(const joining *states, ulna_model *model) {
    ulna_network *owner = states->first->network;
    const ulna_list *own = &model->network->states;
    const size_t stamp = ulna_graph_stamp(owner);
    model->states = (ulna_list){0};
    model->state_places =
        model == model->first ? NULL : ULNA_GRAPH_NEW(owner, size_t, states->all.count);
    for (size_t i = 0; i < own->count; i++) {
        joined_state *joined = ulna_map_get(&states->by_name, name_of(own->items[i]));
        joined->stamp = stamp;
        list_state(owner, model, joined);
    }
    for (size_t i = 0; i < states->all.count; i++) {
        const joined_state *joined = states->all.items[i];
        if (joined->stamp != stamp) {
            list_state(owner, model, joined);
        }
    }
}

static void join_models(ulna_optimizer *first) {
    ulna_model *const *models = first->model->signatures;
    joining states = {first, {.arena = &first->scratch}};
    for (size_t i = 0; i <= first->other_count && ulna_optimizer_ok(first); i++) {
        if (models[i]) {
            check_states(&states, models[i]->network);
        }
        if (models[i] && i > 0) {
            settle_other(first, i);
        }
        if (models[i]) {
            add_states(&states, models[i]->network);
        }
    }
    if (ulna_optimizer_ok(first)) {
        list_states(&states, first->model);
    }
    for (size_t i = first->other_count; i > 0 && ulna_optimizer_ok(first); i--) {
        if (models[i]) {
            list_states(&states, models[i]);
            models[i]->next = first->model->next;
            first->model->next = models[i];
            first->model->report.weight_bytes += models[i]->report.weight_bytes;
        }
    }
}

// ---- The pipeline

static void make_room_for_others(ulna_optimizer *first) {
    const size_t count = ulna_signature_count(first->network);
    if (count < 2) {
        return;
    }
    const ulna_pool pool = {first->network, {.arena = &first->scratch}};
    first->pool = ulna_graph_copy(first->network, &pool, sizeof pool);
    first->others = ULNA_SCRATCH_NEW(first, ulna_optimizer, count - 1);
    first->model->signatures = ULNA_GRAPH_NEW(first->network, ulna_model *, count);
    if (ulna_optimizer_ok(first)) {
        first->other_count = count - 1;
        first->model->signatures[0] = first->model;
    }
}

void ulna_optimize_signatures(ulna_optimizer *first, ulna_phase_id last) {
    const ulna_phase_id halfway = last < ULNA_PHASE_PLACE ? last : ULNA_PHASE_PLACE;
    make_room_for_others(first);
    ulna_run_phases(first, ULNA_PHASE_OPEN, halfway);
    run_others(first, ULNA_PHASE_OPEN, halfway);
    if (halfway == ULNA_PHASE_PLACE) {
        ulna_warn_of_unused_exclusions(first);
        ulna_check_after_packing(first);
    }
    if (last == ULNA_PHASE_FINISH) {
        ulna_run_phases(first, ULNA_PHASE_JOIN, last);
        run_others(first, ULNA_PHASE_JOIN, last);
    }
    if (last == ULNA_PHASE_FINISH && first->other_count) {
        join_models(first);
    }
}
