#include "semantics/filters.h"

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

bool ulna_resize_is_outside(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                            int64_t index) {
    if (desc->coordinates != ULNA_CROP) {
        return false;
    }
    const float source = ulna_resize_source(desc, axis, index);
    return !(source >= 0 && source <= (float)(axis->in - 1));
}

float ulna_resize_weight(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                         const ulna_resize_window *window, int64_t tap) {
    if (desc->exclude_outside && (tap < 0 || tap >= axis->in)) {
        return 0;
    }
    const float distance = ((float)tap - window->source) * window->squeeze;
    return ulna_filter_weight(desc->interpolation, desc->cubic_a, distance) / window->total;
}

ulna_resize_window ulna_resize_window_at(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                                         int64_t index) {
    const float source = ulna_resize_source(desc, axis, index);
    const float squeeze = desc->antialias ? fminf(axis->scale, 1) : 1;
    const float reach = (float)ulna_filter_reach(desc->interpolation) / squeeze;
    ulna_resize_window window = {(int64_t)ceilf(source - reach), (int64_t)floorf(source + reach),
                                 source, squeeze, 1};
    float total = 0;
    for (int64_t tap = window.first; tap <= window.last; tap++) {
        total += ulna_resize_weight(desc, axis, &window, tap);
    }
    window.total = total != 0 ? total : 1;
    return window;
}
