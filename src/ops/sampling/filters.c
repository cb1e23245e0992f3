#include "ops/sampling/filters.h"

const char *const ulna_interpolation_names[3] = {"nearest", "linear", "cubic"};

float ulna_filter_weight(ulna_interpolation interpolation, float cubic_a, float distance) {
    const float d = fabsf(distance);
    if (d >= (float)ulna_filter_reach(interpolation)) {
        return 0;
    }
    if (interpolation != ULNA_SAMPLE_CUBIC) {
        return 1 - d;
    }
    return d <= 1 ? ((((cubic_a + 2) * d) - (cubic_a + 3)) * d * d) + 1
                  : cubic_a * (d - 1) * (d - 2) * (d - 2);
}
