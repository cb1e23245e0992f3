// Keys for random numbers. One depends on the seed, the run, the turns of the loops around its
// layer and that layer's stream, but not on which other layers have run: so it is the same however
// the model was optimised.
#include "os/clock.h"
#include "runtime/session.h"

#include <string.h>
#include <ulna/ops/random.h>

// SplitMix64's finaliser: one to one, 0 for 0, and each bit of the result depends on every bit.
static uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

// So that a seed or a turn of 0 counts too.
static const uint64_t nonzero = 0x9E3779B97F4A7C15U;

void ulna_session_set_seed(ulna_session *session, uint64_t seed) {
    session->whole->randomness = (ulna_randomness){.has_seed = true, .seed = seed};
}

uint64_t ulna_enter_turn(uint64_t outside, size_t turn) {
    return scramble(outside + nonzero + turn);
}

// The clock is read each time, so that processes forked with one session go their own ways.
static uint64_t seed_for(const ulna_session *session, const ulna_random_key_desc *desc) {
    if (session->whole->randomness.has_seed) {
        return scramble(session->whole->randomness.seed + nonzero);
    }
    return desc->repeatable ? 0 : scramble(scramble((uintptr_t)session) + ulna_nanoseconds());
}

void ulna_make_random_key(const ulna_session *session, const ulna_layer *layer) {
    const ulna_random_key_desc *desc = layer->desc;
    const ulna_randomness *now = &session->whole->randomness;
    const uint64_t key[2] = {(uint64_t)desc->stream[0] ^ seed_for(session, desc),
                             (uint64_t)desc->stream[1] ^ scramble(now->turns + now->runs)};
    memcpy(layer->outputs[0]->data, key, sizeof key);
}
