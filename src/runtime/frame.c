#include "runtime/frame.h"

#include "base/poison.h"
#include "graph/values.h"
#include "ops/updates.h"
#include "os/clock.h"
#include "runtime/session.h"

#include <string.h>

static ulna_status fill(ulna_frame *frame, ulna_error *error) {
    const ulna_network *network = frame->network;
    const size_t inputs = network->inputs.count;
    frame->source_count = inputs + network->states.count;
    frame->sources = ULNA_NEW(&frame->arena, ulna_planned, frame->source_count);
    // The extra one takes the tensors that are not the network's: scratch, and dense copies.
    frame->current = ULNA_NEW(&frame->arena, ulna_planned *, network->values.count + 1);
    ulna_slot *slots = ULNA_NEW(&frame->arena, ulna_slot, frame->source_count);
    frame->lifetimes = ULNA_NEW(&frame->arena, ulna_lifetime, network->values.count);
    ULNA_NEED_MEMORY(frame->sources && frame->current && slots && frame->lifetimes, error);
    ulna_find_lifetimes(network, frame->lifetimes);
    for (size_t i = 0; i < frame->source_count; i++) {
        const ulna_tensor *tensor = i < inputs ? ulna_port_tensor(&network->inputs, i)
                                               : ulna_port_tensor(&network->states, i - inputs);
        frame->sources[i] = (ulna_planned){*tensor, &slots[i]};
        slots[i].input = network->depth == 0 && i < inputs ? i + 1 : 0;
        const ulna_tensor *next =
            i < inputs ? NULL : ulna_boundary_at(&network->states, i - inputs)->next;
        if (next && ulna_follow_updates(tensor, next).arrives) {
            frame->sources[i].in_state.destination = next;
        }
    }
    return ULNA_OK;
}

ulna_status ulna_frame_open(ulna_session *session, size_t index, const ulna_network *network,
                            ulna_frame **frame, ulna_error *error) {
    if (!session->frames[index]) {
        ulna_frame *made = ulna_allocate(session->allocator, sizeof *made);
        ULNA_NEED_MEMORY(made, error);
        *made = (ulna_frame){session, network, {.allocator = session->allocator}};
        if (fill(made, error) != ULNA_OK) {
            ulna_frame_free(made);
            return ULNA_OUT_OF_MEMORY;
        }
        session->frames[index] = made;
    }
    *frame = session->frames[index];
    return ULNA_OK;
}

void ulna_frame_free(ulna_frame *frame) {
    if (!frame) {
        return;
    }
    ulna_session *session = frame->session;
    for (size_t i = 0; i < ULNA_CACHED_PLANS; i++) {
        for (ulna_segment *segment = frame->plans[i]; segment; segment = segment->next) {
            ulna_arena_free(&segment->arena);
            ulna_arena_free(&segment->elastic_arena);
        }
    }
    for (size_t i = 0; i < frame->blocks.count; i++) {
        for (size_t memory = 0; memory < session->model->memory_count; memory++) {
            for (ulna_block *block = (ulna_block *)frame->blocks.items[i] + memory; block;
                 block = block->next) {
                ulna_block_release(session, block, memory);
            }
        }
    }
    for (size_t i = 0; frame->sized && i < frame->network->values.count; i++) {
        for (size_t j = 0; frame->sized[i] && j < 2; j++) {
            ulna_block_release(session, &frame->sized[i][j], 0);
        }
    }
    ulna_arena_free(&frame->arena);
    ulna_release(session->allocator, frame);
}

ulna_block *ulna_frame_blocks_of(ulna_frame *frame, const ulna_tensor *tensor) {
    if (!frame->sized) {
        frame->sized = ULNA_NEW(&frame->arena, ulna_block *, frame->network->values.count);
    }
    if (frame->sized && !frame->sized[tensor->index]) {
        frame->sized[tensor->index] = ULNA_NEW(&frame->arena, ulna_block, 2);
    }
    return frame->sized ? frame->sized[tensor->index] : NULL;
}

// ULNA_CACHED_PLANS if there is none.
static size_t find_plan(const ulna_frame *frame, bool (*suits)(const ulna_segment *)) {
    for (size_t i = 0; i < ULNA_CACHED_PLANS && frame->plans[i]; i++) {
        if (suits(frame->plans[i])) {
            return i;
        }
    }
    return ULNA_CACHED_PLANS;
}

// The first that is empty, or else the last.
static size_t place_for_new_plan(const ulna_frame *frame) {
    size_t place = 0;
    while (place < ULNA_CACHED_PLANS - 1 && frame->plans[place]) {
        place++;
    }
    return place;
}

// Moves the plan for the sources' shapes to the front; failing that, one that they continue, or the
// least recently used, which forgets what it was for.
static void bring_forward(ulna_frame *frame) {
    size_t found = find_plan(frame, ulna_segment_fits);
    found = found < ULNA_CACHED_PLANS ? found : find_plan(frame, ulna_segment_continues);
    const bool is_new = found == ULNA_CACHED_PLANS;
    found = is_new ? place_for_new_plan(frame) : found;
    ulna_segment *plan = frame->plans[found];
    memmove((void *)(frame->plans + 1), (void *)frame->plans, found * sizeof plan);
    frame->plans[0] = plan;
    if (is_new && plan) {
        plan->is_valid = false;
    }
    if (is_new && plan && plan->traces) {
        memset(plan->traces, 0, frame->network->values.count * sizeof *plan->traces);
    }
}

static ulna_segment *new_segment(ulna_frame *frame, bool is_first) {
    const ulna_session *session = frame->session;
    ulna_segment *segment = ULNA_NEW(&frame->arena, ulna_segment, 1);
    if (!segment) {
        return NULL;
    }
    segment->arena.allocator = segment->elastic_arena.allocator = session->allocator;
    if (is_first && session->model->network->states.count) {
        segment->traces = ULNA_NEW(&frame->arena, ulna_trace, frame->network->values.count);
        return segment->traces ? segment : NULL;
    }
    return segment;
}

static ulna_status replan(ulna_frame *frame, ulna_segment **segment, const ulna_segment *previous,
                          ulna_error *error) {
    *segment = *segment ? *segment : new_segment(frame, !previous);
    ULNA_NEED_MEMORY(*segment, error);
    ulna_session_stats *stats = &frame->session->whole->stats;
    const uint64_t start = ulna_nanoseconds();
    const ulna_status status = ulna_plan_segment(frame, *segment, previous, error);
    stats->plans++;
    stats->planning_nanoseconds += ulna_nanoseconds() - start;
    return status;
}

static ulna_status reserve_memory(ulna_frame *frame, ulna_block *block, size_t memory,
                                  const ulna_offsets *offsets, ulna_error *error) {
    for (; offsets; offsets = offsets->next, block = block->next) {
        if (memory == 0 || offsets->size) {
            ULNA_TRY(ulna_block_reserve(frame->session, block, memory, offsets->size, error));
        }
        if (offsets->next && !block->next &&
            !(block->next = ULNA_NEW(&frame->arena, ulna_block, 1))) {
            return ulna_out_of_memory(error);
        }
    }
    return ULNA_OK;
}

static ulna_status reserve(ulna_frame *frame, const ulna_segment *segment, ulna_error *error) {
    const size_t memories = frame->session->model->memory_count;
    if (segment->depth == frame->blocks.count) {
        const ulna_block *blocks = ULNA_NEW(&frame->arena, ulna_block, memories);
        ULNA_NEED_MEMORY(blocks && ulna_list_append(&frame->blocks, &frame->arena, blocks), error);
    }
    ulna_block *blocks = frame->blocks.items[segment->depth];
    for (size_t i = 0; i < memories; i++) {
        ULNA_TRY(reserve_memory(frame, &blocks[i], i, &segment->offsets[i], error));
    }
    return ULNA_OK;
}

// So that a fuzzing build sees a kernel stray from one tensor of the arena towards the next.
static void poison_gaps(const ulna_segment *segment, const ulna_block *host) {
#ifdef ULNA_FUZZING
    ULNA_POISON(host->data, host->size);
    for (const ulna_slot *slot = segment->slots; slot; slot = slot->next) {
        if (slot->memory == 0) {
            ULNA_UNPOISON(host->data + slot->offset, slot->size);
        }
    }
#endif
    (void)segment;
    (void)host;
}

// Points the segment's tensors at this run's memory.
static void bind(ulna_frame *frame, const ulna_segment *segment) {
    const ulna_block *blocks = frame->blocks.items[segment->depth];
    poison_gaps(segment, blocks);
    for (ulna_slot *slot = segment->slots; slot; slot = slot->next) {
        const ulna_block *block = &blocks[slot->memory];
        for (size_t i = 0; i < slot->block; i++) {
            block = block->next;
        }
        slot->data = block->data ? block->data + slot->offset : NULL;
        slot->storage = (ulna_storage){frame->session->model->memories[slot->memory].kind,
                                       block->buffer, slot->offset};
        slot->buffer = NULL;
    }
    for (ulna_slot *slot = segment->slots; slot; slot = slot->next) {
        if (slot->input || slot->output) {
            ulna_redirect(frame->session, slot);
        }
    }
    for (size_t i = 0; i < segment->on_states.count; i++) { // which may have moved to grow
        const ulna_planned *y =
            ulna_planned_of(((const ulna_action *)segment->on_states.items[i])->layer.outputs[0]);
        if (y->in_state.state) {
            y->slot->data = y->in_state.state->now.data;
        }
    }
    for (ulna_planned *planned = segment->tensors; planned; planned = planned->next) {
        if (planned->slot) {
            char *data = planned->slot->data;
            planned->tensor.data = planned->offset ? data + planned->offset : data;
            planned->tensor.storage = planned->slot->storage;
        }
    }
}

// Planning goes on from what the segments before it made. Their lists have the newest first.
static void recall(ulna_frame *frame, const ulna_segment *end) {
    for (const ulna_segment *segment = frame->plans[0]; segment != end; segment = segment->next) {
        for (const ulna_planned *planned = segment->tensors; planned; planned = planned->next) {
            frame->current[planned->tensor.index] = NULL;
        }
        for (ulna_planned *planned = segment->tensors; planned; planned = planned->next) {
            ulna_planned **current = &frame->current[planned->tensor.index];
            *current = *current ? *current : planned;
        }
    }
}

// The segment may be NULL.
static bool make_fit(ulna_frame *frame, ulna_segment *segment) {
    return segment && (ulna_segment_fits(segment) ||
                       (frame->plans[0]->traces && ulna_stretch_segment(frame, segment)));
}

ulna_status ulna_frame_run(ulna_frame *frame, ulna_error *error) {
    bring_forward(frame);
    frame->results = NULL;
    bool is_planning = false;
    const ulna_segment *previous = NULL;
    for (ulna_segment **segment = &frame->plans[0]; !frame->results; segment = &(*segment)->next) {
        if (!is_planning && !make_fit(frame, *segment)) {
            recall(frame, *segment);
            is_planning = true;
        }
        if (is_planning) {
            ULNA_TRY(replan(frame, segment, previous, error));
        }
        ULNA_TRY(reserve(frame, *segment, error));
        ULNA_TRY(ulna_make_room_in_states(frame->session, *segment, error));
        bind(frame, *segment);
        ULNA_TRY(ulna_execute(frame, *segment, error));
        frame->results = (*segment)->results;
        previous = *segment;
    }
    return ULNA_OK;
}
