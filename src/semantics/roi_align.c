#include "semantics/roi_align.h"

#include "semantics/axes.h"

static ulna_status place_side(const ulna_roi_align_desc *desc, const ulna_shape *shape,
                              const float *corners, int32_t axis, ulna_roi_side *placed,
                              ulna_error *error) {
    const bool pools = desc->function == ULNA_ROI_MAX_POOL;
    const float shift = desc->half_pixel ? 0.5F : 0;
    const float start = (corners[1 - axis] * desc->scales[axis]) - shift;
    const float end = (corners[3 - axis] * desc->scales[axis]) - shift;
    const float size = pools ? roundf(end) - roundf(start) + 1 : end - start;
    *placed = (ulna_roi_side){
        .start = pools ? roundf(start) : start,
        .bin =
            (desc->half_pixel && !pools ? size : fmaxf(size, 1)) / (float)desc->output_size[axis],
        .samples = desc->samples[axis],
        .length = shape->dims[1 + axis],
        .stride = ulna_stride(shape, 1 + axis),
    };
    const bool adapts = !pools && !placed->samples;
    if (!isfinite(size) || (adapts && placed->bin > ULNA_ROI_MOST_SAMPLES)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "a box from %g to %g is not finite, or needs over %d samples a bin",
                         (double)start, (double)end, ULNA_ROI_MOST_SAMPLES);
    }
    placed->samples = adapts ? (int64_t)fmaxf(ceilf(placed->bin), 0) : placed->samples;
    return ULNA_OK;
}

ulna_status ulna_place_roi(const ulna_roi_align_desc *desc, const ulna_shape *image,
                           const float corners[4], ulna_roi_side sides[2], ulna_error *error) {
    ULNA_TRY(place_side(desc, image, corners, 0, &sides[0], error));
    return place_side(desc, image, corners, 1, &sides[1], error);
}

ulna_roi_neighbours ulna_roi_neighbours_of(const ulna_roi_side *s, int64_t bin, int64_t sample) {
    const float at =
        s->start + ((float)bin * s->bin) + (((float)sample + 0.5F) * s->bin / (float)s->samples);
    if (!(at >= -1 && at <= (float)s->length)) {
        return (ulna_roi_neighbours){{0}, {0}};
    }
    const int64_t low = ulna_clamp_int((int64_t)at, 0, s->length - 1);
    const int64_t high = ulna_min_int(low + 1, s->length - 1);
    const float fraction = high > low ? fmaxf(at, 0) - (float)low : 0;
    return (ulna_roi_neighbours){{low * s->stride, high * s->stride}, {1 - fraction, fraction}};
}

ulna_roi_range ulna_roi_samples(const ulna_roi_side *s, int64_t bin) {
    const float spacing = s->bin / (float)s->samples;
    const float start = s->start + ((float)bin * s->bin);
    if (!s->samples || spacing < 0.5F) {
        return (ulna_roi_range){0, s->samples};
    }
    const float first = fminf(fmaxf(((-1 - start) / spacing) - 2, 0), (float)s->samples - 1);
    const float end =
        fminf(fmaxf((((float)s->length - start) / spacing) + 3, first + 1), (float)s->samples);
    return (ulna_roi_range){(int64_t)first, (int64_t)end - (int64_t)first};
}

static int64_t edge(const ulna_roi_side *s, float distance) {
    return ulna_min_int((int64_t)fminf(fmaxf(s->start + distance, 0), 0x1p60F), s->length);
}

ulna_roi_range ulna_roi_pooled(const ulna_roi_side *s, int64_t bin) {
    const int64_t first = edge(s, floorf((float)bin * s->bin));
    return (ulna_roi_range){first, edge(s, ceilf((float)(bin + 1) * s->bin)) - first};
}
