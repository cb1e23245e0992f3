// Optimisation views: a backend's answer for one partition, as it is collected and checked.
#ifndef ULNA_OPTIMIZE_PLACEMENT_VIEWS_H
#define ULNA_OPTIMIZE_PLACEMENT_VIEWS_H

#include "optimize/placement/placement.h"

typedef enum ulna_change_kind {
    ULNA_CHANGE_FAIL,
    ULNA_CHANGE_DELETE,
    ULNA_CHANGE_FUSE,
    ULNA_CHANGE_SUBSTITUTE,
} ulna_change_kind;

typedef struct ulna_change {
    ulna_change_kind kind;
    const ulna_subgraph *old;
    const char *text; // why they failed, or what kind the Fused layer is
    ulna_network *replacement;
    const ulna_tensor **outputs; // that stand for the old ones, while it is applied
} ulna_change;

struct ulna_views {
    ulna_optimizer *optimizer;
    ulna_network *network;
    const ulna_provider *provider;
    const ulna_subgraph *partition;
    bool *is_listed; // by position in the partition
    bool keeps_rest;
    ulna_list *changes; // of all this provider's partitions
    ulna_list entries;  // of the weight store, which went to or from the cache
};

// Fills in the host's functions that take views.
void ulna_offer_views(ulna_host *host);

// Calls the backend's `rewrite`, and checks its answer. A broken rule fails the network.
void ulna_collect_views(ulna_views *views);

ULNA_PRINTF(2, 3) void ulna_views_reject(const ulna_views *views, const char *format, ...);

#endif
