// Asks Ulna whether it can run a group. The provider has no list of operators of its own.
#ifndef ULNA_PROVIDER_TRIAL_H
#define ULNA_PROVIDER_TRIAL_H

#include "provider/group.h"

// Makes the group's model. Or else it gives NULL, and at least one of the nodes is now LEFT. It
// fails only for what no node is to blame for, such as a lack of memory.
ulna_status try_group(group *nodes, ulna_model **model, ulna_error *error);

// Whether try_group() would be likely to succeed. It packs nothing.
bool is_group_supported(group *nodes);

#endif
