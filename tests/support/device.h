// A backend for tests, named "device", that computes with the reference kernels and does whatever
// a test tells it to. Its own memory holds bytes inverted, so a missing copy cannot go unnoticed.
#ifndef ULNA_TESTS_DEVICE_H
#define ULNA_TESTS_DEVICE_H

#include "support/fixture.h"

#include <ulna/backend.h>

typedef struct test_device {
    ulna_device facts; // `memory_kinds` can be &device_memory or &shared_memory
    // Each may be NULL, for yes, leaving all as it is, and success.
    bool (*supports)(const ulna_layer *layer);
    void (*rewrite)(const ulna_host *host, const ulna_subgraph *subgraph, ulna_views *views);
    bool (*prepares)(const ulna_layer *layer);
    bool is_absent, fails_to_run;

    const ulna_host *host;
    size_t prepared, adopted, released, runs, transfers;
    const void *first_input, *last_output; // as the kernels of the last run saw them
    int64_t level;                         // its option, as `supports` last saw it
} test_device;

extern test_device device;
extern const ulna_memory_kind *const device_memory, *const shared_memory;

// Registers it afresh, and makes the fixture's backends "device,ref".
void add_device(fixture *f);

// Gives it memory of its own, and no use of the host's.
void isolate_device(const ulna_memory_kind *const *kind);

// The placement of the layer with that name, or that has it among its origins.
const ulna_placement *placement_of(const fixture *f, const char *name);

// The kinds of all the placed layers, as "conv relu".
const char *placed_kinds(const fixture *f);

#endif
