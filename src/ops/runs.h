// Walks a shape in runs of adjacent elements, together with smaller shapes that broadcast to it:
//     for (ulna_runs run = ulna_runs_over(&whole, parts, 2); ulna_next_run(&run);) { ... }
#ifndef ULNA_OPS_RUNS_H
#define ULNA_OPS_RUNS_H

#include "ops/elements.h"

enum { ULNA_MOST_PARTS = 3 };

typedef struct ulna_runs {
    size_t first, length; // in the whole; a run is no longer than ULNA_CHUNK
    // Element i of the run goes with element `first + i * stride` of each part. A stride is 0 or 1.
    struct {
        size_t first, stride;
    } parts[ULNA_MOST_PARTS];

    // The rest is private. Axes are innermost first, and merged where every part allows it.
    size_t count, rank;
    size_t dims[ULNA_MAX_RANK], position[ULNA_MAX_RANK];
    size_t strides[ULNA_MAX_RANK][ULNA_MOST_PARTS];
} ulna_runs;

ulna_runs ulna_runs_over(const ulna_shape *whole, const ulna_shape *const *parts,
                         size_t part_count);
bool ulna_next_run(ulna_runs *run);

// The value of a part's `tensor` at each element of the run.
void ulna_load_run_reals(const ulna_runs *run, size_t part, const ulna_tensor *tensor,
                         double *values);
void ulna_load_run_steps(const ulna_runs *run, size_t part, const ulna_tensor *tensor,
                         int64_t *steps);

#endif
