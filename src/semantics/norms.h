// What a norm divides by.
#ifndef ULNA_SEMANTICS_NORMS_H
#define ULNA_SEMANTICS_NORMS_H

#include <math.h>
#include <ulna/ops/normalizing.h>

// `sum` is of that many squared deviations, or for ULNA_NORM_L1 of magnitudes.
static inline double ulna_norm_divisor(ulna_norm norm, float epsilon, double sum, double terms) {
    if (norm == ULNA_NORM_MEAN_VARIANCE || norm == ULNA_NORM_RMS) {
        return sqrt((sum / terms) + epsilon);
    }
    const double length = norm == ULNA_NORM_L2 ? sqrt(sum) : sum;
    return length < epsilon ? epsilon : length;
}

#endif
