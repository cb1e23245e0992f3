// A time slice: the steps of a partition that a backend gets in one call. A run can only be stopped
// between calls, and each call has a price, such as waiting for a device. So a session learns how
// long each layer takes, and cuts partitions into slices of a bounded time. That asks nothing of
// the backend, and a partition that is quick stays whole.
#ifndef ULNA_RUNTIME_TIME_SLICES_H
#define ULNA_RUNTIME_TIME_SLICES_H

#include "runtime/plan.h"

#include <math.h>

// A layer's pace is its nanoseconds for each unit of work, and so carries over to other shapes.
// One that has never run gets a slice to itself.
#define ULNA_UNKNOWN_PACE INFINITY

typedef struct ulna_time_slice {
    ulna_action *const *actions;
    size_t count;
    float expected; // nanoseconds
    bool is_cut;    // the partition goes on after it
    uint64_t start;
} ulna_time_slice;

// Cuts a slice off these actions, of which the first is a backend's, and starts to time it.
ulna_time_slice ulna_begin_time_slice(ulna_action *const *actions, size_t count);

// Corrects the paces of its layers by the time that it has taken.
void ulna_end_time_slice(const ulna_time_slice *slice);

#endif
