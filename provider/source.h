// All that it takes to make a group's model again, after the graph has gone.
#ifndef ULNA_PROVIDER_SOURCE_H
#define ULNA_PROVIDER_SOURCE_H

#include "provider/group.h"

// Starts as zeros.
typedef struct source {
    writer written;
    ulna_bytes *weights; // indexed as the encoder's; the group's are copies, and the others empty
    size_t weight_count;
} source;

// Free it even after a failure.
ulna_status source_keep(source *self, const group *nodes, ulna_error *error);
// Leaves it as zeros.
void source_free(source *self);

#endif
