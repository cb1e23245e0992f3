#include "ops/window.h"

#include "base/sizes.h"
#include "ops/rules.h"

const char *const ulna_padding_names[3] = {"explicit", "same", "same_lower"};

static ulna_status check_axis(const ulna_op_call *call, const ulna_sliding *sliding, int axis) {
    const ulna_window *window = sliding->window;
    const int32_t stride = window->strides[axis];
    const int32_t dilation = window->dilations[axis];
    const int32_t before = window->pads_before[axis];
    const int32_t after = window->pads_after[axis];
    if (stride < 1 || dilation < 1) {
        return ULNA_INVALID(call, "stride %d and dilation %d must be positive", stride, dilation);
    }
    if (!sliding->transposed && (before < 0 || after < 0)) {
        return ULNA_INVALID(call, "pads %d and %d cannot be negative", before, after);
    }
    if ((before || after) && window->padding != ULNA_PADDING_EXPLICIT) {
        return ULNA_INVALID(call, "pads cannot be given together with \"same\" padding");
    }
    if (axis >= sliding->rank && (before || after || stride != 1 || dilation != 1)) {
        return ULNA_INVALID(call, "the window is set for spatial axis %d, but the input has %d",
                            axis, sliding->rank);
    }
    if (axis < sliding->rank && (sliding->taps[axis] == 0 ||
                                 ulna_int_mul(sliding->taps[axis], dilation) > ULNA_MAX_ELEMENTS)) {
        return ULNA_INVALID(call, "a window cannot have %lld taps at dilation %d",
                            (long long)sliding->taps[axis], dilation);
    }
    return ULNA_OK;
}

// From the first tap to the last.
static int64_t extent_of(const ulna_sliding *sliding, int axis) {
    return ((sliding->taps[axis] - 1) * sliding->window->dilations[axis]) + 1;
}

static int64_t total_pads(const ulna_window *window, int axis) {
    return (int64_t)window->pads_before[axis] + window->pads_after[axis];
}

// These two are for explicit pads and known sizes.
static ulna_status transposed_size(const ulna_op_call *call, const ulna_sliding *sliding, int axis,
                                   int64_t *size) {
    const int64_t input = sliding->input[axis];
    const int64_t stride = sliding->window->strides[axis];
    const int64_t rest = extent_of(sliding, axis) - total_pads(sliding->window, axis) +
                         sliding->output_padding[axis];
    *size = input ? ulna_int_add(ulna_int_mul(input - 1, stride), rest)
                  : ulna_max_int(rest - stride, 0);
    if (*size < 0) {
        return ULNA_INVALID(call, "the pads cut more than all of spatial axis %d", axis);
    }
    return ULNA_OK;
}

static ulna_status forward_size(const ulna_op_call *call, const ulna_sliding *sliding, int axis,
                                int64_t *size) {
    const ulna_window *window = sliding->window;
    const int64_t input = sliding->input[axis];
    const int64_t stride = window->strides[axis];
    const int64_t extent = extent_of(sliding, axis);
    const int64_t padded = input + total_pads(window, axis);
    const int64_t room = padded - extent + (sliding->ceil_mode ? stride - 1 : 0);
    // A division that rounds towards zero is what lets a window overhang.
    const int64_t last = room / stride - (sliding->ceil_mode && room % stride < 0);
    if (sliding->may_overhang ? last < -1 : room < 0) {
        return ULNA_INVALID(call,
                            "the window spans %lld, but spatial axis %d has %lld with its pads",
                            (long long)extent, axis, (long long)padded);
    }
    const bool starts_after = last * stride >= input + window->pads_before[axis];
    *size = sliding->ceil_mode && starts_after ? last : last + 1;
    return ULNA_OK;
}

static ulna_status output_size(const ulna_op_call *call, const ulna_sliding *sliding, int axis,
                               int64_t *size) {
    const ulna_window *window = sliding->window;
    const int64_t input = sliding->input[axis];
    const int64_t stride = window->strides[axis];
    const bool is_all_pads = input == 0 && !sliding->transposed && sliding->taps[axis] > 0 &&
                             total_pads(window, axis) >= extent_of(sliding, axis);
    if (is_all_pads && !sliding->pads_are_zeros) {
        return ULNA_INVALID(call, "spatial axis %d is empty, but its pads would hold a window",
                            axis);
    }
    if (input < 0 || (input == 0 && !is_all_pads && !sliding->transposed)) {
        *size = input;
    } else if (window->padding != ULNA_PADDING_EXPLICIT) {
        *size = sliding->transposed ? ulna_int_mul(input, stride) : (input + stride - 1) / stride;
    } else if (sliding->taps[axis] < 0) {
        *size = ULNA_UNKNOWN;
    } else {
        return sliding->transposed ? transposed_size(call, sliding, axis, size)
                                   : forward_size(call, sliding, axis, size);
    }
    return ULNA_OK;
}

ulna_status ulna_sliding_output(const ulna_op_call *call, const ulna_sliding *sliding,
                                int64_t *sizes) {
    for (int axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        ULNA_TRY(check_axis(call, sliding, axis));
        if (axis < sliding->rank) {
            ULNA_TRY(output_size(call, sliding, axis, &sizes[axis]));
        }
    }
    return ULNA_OK;
}

size_t ulna_most_taps(const ulna_sliding *sliding) {
    size_t count = 1;
    for (int axis = 0; axis < sliding->rank; axis++) {
        count *= (size_t)ulna_min_int(sliding->taps[axis], sliding->input[axis]);
    }
    return count;
}

// One axis of one output pixel's window. Tap t stands at `start + t * tap_stride`, and only those
// from `first` up to `end` can be inside the input. Input element i stands at i * `spacing`.
typedef struct span {
    int64_t input, taps;
    int64_t start, tap_stride, spacing;
    int64_t first, end;
    int64_t padded_count;
} span;

// How many taps stand less than `distance` after the first.
static int64_t taps_within(const span *axis, int64_t distance) {
    return distance <= 0 ? 0 : ulna_min_int(((distance - 1) / axis->tap_stride) + 1, axis->taps);
}

static span span_at(const ulna_sliding *sliding, int axis, int64_t size, int64_t position) {
    const ulna_window *window = sliding->window;
    span result = {.input = sliding->input[axis], .taps = sliding->taps[axis]};
    const ulna_pads pads =
        ulna_window_pads(window, axis, sliding->transposed ? size : result.input, result.taps);
    if (sliding->transposed) {
        result.start = position + pads.before;
        result.tap_stride = -window->dilations[axis];
        result.spacing = window->strides[axis];
        result.end = result.taps;
    } else {
        result.start = (position * window->strides[axis]) - pads.before;
        result.tap_stride = window->dilations[axis];
        result.spacing = 1;
        result.first = taps_within(&result, -result.start);
        result.end = taps_within(&result, result.input - result.start);
        result.padded_count = taps_within(&result, result.input + pads.after - result.start);
    }
    return result;
}

static void spans_at(const ulna_sliding *sliding, const int64_t *sizes, size_t pixel, span *spans) {
    for (int axis = sliding->rank - 1; axis >= 0; axis--) {
        spans[axis] = span_at(sliding, axis, sizes[axis], (int64_t)pixel % sizes[axis]);
        pixel /= (size_t)sizes[axis];
    }
}

// Appends the taps that extend `outer` over the remaining axes, and returns the list's new end.
static ulna_tap *append_taps(const span *axis, int remaining, ulna_tap outer, ulna_tap *end) {
    if (remaining == 0) {
        *end = outer;
        return end + 1;
    }
    for (int64_t t = axis->first; t < axis->end; t++) {
        const int64_t place = axis->start + (t * axis->tap_stride);
        const int64_t element = place / axis->spacing;
        if (place >= 0 && place % axis->spacing == 0 && element < axis->input) {
            const ulna_tap inner = {(outer.tap * (size_t)axis->taps) + (size_t)t,
                                    (outer.pixel * (size_t)axis->input) + (size_t)element};
            end = append_taps(axis + 1, remaining - 1, inner, end);
        }
    }
    return end;
}

size_t ulna_list_taps(const ulna_sliding *sliding, const int64_t *sizes, size_t pixel,
                      ulna_tap *taps) {
    if (ulna_most_taps(sliding) == 0) {
        return 0;
    }
    span spans[ULNA_MAX_SPATIAL_RANK] = {0};
    spans_at(sliding, sizes, pixel, spans);
    return (size_t)(append_taps(spans, sliding->rank, (ulna_tap){0, 0}, taps) - taps);
}

int64_t ulna_padded_tap_count(const ulna_sliding *sliding, const int64_t *sizes, size_t pixel) {
    span spans[ULNA_MAX_SPATIAL_RANK] = {0};
    spans_at(sliding, sizes, pixel, spans);
    int64_t count = 1;
    for (int axis = 0; axis < sliding->rank; axis++) {
        count = ulna_int_mul(count, spans[axis].padded_count);
    }
    return count;
}
