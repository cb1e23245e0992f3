// Copies of the tensors that a run computed, found by name. The model must outlive them.
#ifndef CLI_DATA_SNAPSHOTS_H
#define CLI_DATA_SNAPSHOTS_H

#include "data/array.h"

#include <jansson.h>
#include <ulna/report.h>

typedef struct snapshot {
    array values;
    const ulna_layer *layer;
    bool ambiguous; // another layer's output has the same name
} snapshot;

typedef struct snapshot_list {
    snapshot *items; // in running order
    size_t count;
    json_t *positions; // by name
} snapshot_list;

// An `on_layer_output` whose `user` is a list. It keeps named tensors, from a loop's first turn.
void snapshots_take(void *user, const ulna_layer *layer, const ulna_tensor *output);

const snapshot *snapshots_find(const snapshot_list *list, const char *name);
void snapshots_free(snapshot_list *list);

#endif
