#include "runtime/slices.h"

static const ulna_provider *provider_of(const ulna_action *action) {
    return action->node->assignment->provider;
}

// Short to a person, and a hundred times what a call costs: microseconds on the host, and up to
// half a millisecond where a device has to drain its queue.
static float longest_slice(const ulna_provider *provider) {
    return provider->device.memory_kind_count ? 50e6F : 10e6F;
}

ulna_slice ulna_next_slice(ulna_action *const *actions, size_t count) {
    const ulna_provider *provider = provider_of(actions[0]);
    const float longest = longest_slice(provider);
    ulna_slice slice = {.actions = actions};
    for (; slice.count < count; slice.count++) {
        const ulna_action *action = actions[slice.count];
        if (action->kind != ULNA_ACTION_BACKEND || provider_of(action) != provider) {
            break;
        }
        const float expected = slice.expected + (action->work * *action->pace);
        if (slice.count && expected > longest) {
            slice.is_cut = true;
            break;
        }
        slice.expected = expected;
    }
    return slice;
}

void ulna_learn_paces(const ulna_slice *slice, uint64_t nanoseconds) {
    const float taken = (float)(nanoseconds + 1); // a pace of 0 could never be scaled up again
    if (slice->count == 1) {
        *slice->actions[0]->pace = taken / slice->actions[0]->work;
    } else if (slice->is_cut || taken > longest_slice(provider_of(slice->actions[0]))) {
        for (size_t i = 0; i < slice->count; i++) {
            *slice->actions[i]->pace *= taken / slice->expected;
        }
    }
}
