#include "runtime/time_slices.h"

#include "os/clock.h"

// Short to a person, and a hundred times what a call costs: microseconds on the host, and up to
// half a millisecond where a device has to drain its queue.
static float longest_slice(const ulna_provider *provider) {
    return provider->device.memory_kind_count ? 50e6F : 10e6F;
}

// All that matters of such a slice is whether it has become slow. A coarse clock tells that, and
// costs the smallest models nothing.
static bool is_brief(const ulna_time_slice *slice) {
    return !slice->is_cut && slice->expected < 100e3F;
}

static uint64_t read_clock(const ulna_time_slice *slice) {
    return is_brief(slice) ? ulna_coarse_nanoseconds() : ulna_nanoseconds();
}

ulna_time_slice ulna_begin_time_slice(ulna_action *const *actions, size_t count) {
    const ulna_provider *provider = ulna_provider_of(actions[0]->node);
    const float longest = longest_slice(provider);
    ulna_time_slice slice = {.actions = actions};
    for (; slice.count < count; slice.count++) {
        const ulna_action *action = actions[slice.count];
        if (action->kind != ULNA_ACTION_BACKEND || ulna_provider_of(action->node) != provider) {
            break;
        }
        const float expected = slice.expected + (action->work * *action->pace);
        if (slice.count && expected > longest) {
            slice.is_cut = true;
            break;
        }
        slice.expected = expected;
    }
    slice.start = read_clock(&slice);
    return slice;
}

void ulna_end_time_slice(const ulna_time_slice *slice) {
    ulna_action *const *actions = slice->actions;
    const float taken = (float)(read_clock(slice) - slice->start) + 1; // 0 could not be scaled up
    if (is_brief(slice) && taken < longest_slice(ulna_provider_of(actions[0]->node))) {
        return;
    }
    if (slice->count == 1) {
        *actions[0]->pace = taken / actions[0]->work;
        return;
    }
    for (size_t i = 0; i < slice->count; i++) {
        *actions[i]->pace *= taken / slice->expected;
    }
}
