#include "ops/runs.h"

#include "base/sizes.h"

#include <string.h>

ulna_runs ulna_runs_over(const ulna_shape *whole, const ulna_shape *const *parts,
                         size_t part_count) {
    ulna_runs run = {.count = (size_t)ulna_shape_count(whole), .dims = {1}};
    size_t inner_counts[ULNA_MOST_PARTS] = {1, 1, 1};
    for (int32_t back = 1; back <= whole->rank; back++) {
        const size_t dim = (size_t)whole->dims[whole->rank - back];
        if (dim == 1) {
            continue;
        }
        size_t strides[ULNA_MOST_PARTS] = {0};
        bool merges = run.rank > 0;
        for (size_t p = 0; p < part_count && p < ULNA_MOST_PARTS; p++) {
            if (back <= parts[p]->rank && parts[p]->dims[parts[p]->rank - back] != 1) {
                strides[p] = inner_counts[p];
                inner_counts[p] *= dim;
            }
            merges = merges && (strides[p] == 0) == (run.strides[run.rank - 1][p] == 0);
        }
        if (merges) {
            run.dims[run.rank - 1] *= dim;
        } else {
            memcpy(run.strides[run.rank], strides, sizeof strides);
            run.dims[run.rank++] = dim;
        }
    }
    return run;
}

bool ulna_next_run(ulna_runs *run) {
    run->first += run->length;
    if (run->first == run->count) {
        return false;
    }
    run->position[0] += run->length;
    for (size_t axis = 0; run->position[axis] == run->dims[axis]; axis++) {
        run->position[axis] = 0;
        run->position[axis + 1]++;
    }
    run->length = ulna_min_size(ULNA_CHUNK, run->dims[0] - run->position[0]);
    for (size_t p = 0; p < ULNA_MOST_PARTS; p++) {
        run->parts[p].first = 0;
        run->parts[p].stride = run->strides[0][p];
        for (size_t axis = 0; axis < run->rank; axis++) {
            run->parts[p].first += run->position[axis] * run->strides[axis][p];
        }
    }
    return true;
}

void ulna_load_run_reals(const ulna_runs *run, size_t part, const ulna_tensor *tensor,
                         double *values) {
    const size_t distinct = run->parts[part].stride ? run->length : 1;
    ulna_load_reals(tensor, run->parts[part].first, distinct, values);
    for (size_t i = distinct; i < run->length; i++) {
        values[i] = values[0];
    }
}

void ulna_load_run_steps(const ulna_runs *run, size_t part, const ulna_tensor *tensor,
                         int64_t *steps) {
    const size_t distinct = run->parts[part].stride ? run->length : 1;
    ulna_load_steps(tensor, run->parts[part].first, distinct, steps);
    for (size_t i = distinct; i < run->length; i++) {
        steps[i] = steps[0];
    }
}
