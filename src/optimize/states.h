// The options that make a decoder of a network: `states`, `state_type` and `last_token`.
#ifndef ULNA_OPTIMIZE_STATES_H
#define ULNA_OPTIMIZE_STATES_H

#include "optimize/optimizer.h"

// Signatures must agree on their states, so the first one's optimiser does these for all.
void ulna_turn_ports_into_states(ulna_optimizer *optimizer);
void ulna_narrow_states(ulna_optimizer *optimizer);

void ulna_keep_last_token(ulna_optimizer *optimizer);

// The one of `inputs`, which has boundaries by name, that an output of that name usually feeds.
ulna_boundary *ulna_usual_input_for(ulna_optimizer *optimizer, const ulna_map *inputs,
                                    const char *output);

#endif
