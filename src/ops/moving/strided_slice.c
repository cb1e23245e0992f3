#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/moving/slice.h"
#include "ops/parameters.h"
#include "ops/scales.h"

enum { X, BEGIN, END, STRIDES, MOST_ENTRIES = 2 * ULNA_MAX_RANK };

static const ulna_bounds whole = {0, INT64_MAX, 1};

typedef struct entries {
    ulna_integers begin, end, strides;
    uint32_t ellipsis, new_axes, shrunk; // each entry is in at most one of these
} entries;

static ulna_status read_entries(const ulna_op_call *call, entries *read) {
    const ulna_strided_slice_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
    ULNA_TRY(ulna_read_integers(call, inputs[BEGIN], "begin", MOST_ENTRIES, &read->begin));
    ULNA_TRY(ulna_read_integers(call, inputs[END], "end", MOST_ENTRIES, &read->end));
    ULNA_TRY(ulna_read_integers(call, inputs[STRIDES], "strides", MOST_ENTRIES, &read->strides));
    const int32_t count = read->begin.count;
    ULNA_TRY(ulna_need_entries(call, "end", read->end.count, count));
    if (inputs[STRIDES]) {
        ULNA_TRY(ulna_need_entries(call, "strides", read->strides.count, count));
    }
    const uint32_t present = count < 0 ? 0 : (1U << count) - 1;
    read->ellipsis = (uint32_t)desc->ellipsis_mask & present;
    read->new_axes = (uint32_t)desc->new_axis_mask & present & ~read->ellipsis;
    read->shrunk = (uint32_t)desc->shrink_axis_mask & present & ~read->ellipsis & ~read->new_axes;
    if (__builtin_popcount(read->ellipsis) > 1) {
        return ULNA_INVALID(call, "there is more than one ellipsis");
    }
    return ULNA_OK;
}

static ulna_status read_bounds(const ulna_op_call *call, const entries *read, int32_t entry,
                               int64_t length, ulna_bounds *bounds) {
    const ulna_strided_slice_desc *desc = call->desc;
    const uint32_t bit = 1U << entry;
    int64_t start = read->begin.values[entry];
    int64_t end = read->end.values[entry];
    const int64_t step = call->inputs[STRIDES] ? read->strides.values[entry] : 1;
    if (step == 0) {
        return ULNA_INVALID(call, "stride %d is 0", entry);
    }
    const bool is_open = (uint32_t)desc->begin_mask & bit;
    start = is_open ? -(step < 0) : start;
    if (read->shrunk & bit) {
        if (length >= 0 && (start < -length || start >= length)) {
            return ULNA_INVALID(call, "index %lld is outside an axis of %lld", (long long)start,
                                (long long)length);
        }
        *bounds = (ulna_bounds){start, start == -1 ? INT64_MAX : ulna_int_add(start, 1), 1};
        return ULNA_OK;
    }
    end = desc->offset ? ulna_int_add(start, end) : end;
    if (desc->offset && (start < 0) != (end < 0)) { // it has run off one end of the axis
        end = end < 0 ? INT64_MIN : INT64_MAX;
    }
    if ((uint32_t)desc->end_mask & bit) {
        end = step < 0 ? INT64_MIN : INT64_MAX;
    }
    *bounds = (ulna_bounds){start, end, step};
    return ULNA_OK;
}

ulna_status ulna_read_slicing(const ulna_op_call *call, ulna_slicing *slicing) {
    const ulna_strided_slice_desc *desc = call->desc;
    const ulna_shape *shape = &call->inputs[X]->shape;
    entries read;
    *slicing = (ulna_slicing){.rank = ULNA_UNKNOWN};
    ULNA_TRY(read_entries(call, &read));
    if (shape->rank < 0 || read.begin.count < 0) {
        return ULNA_OK;
    }
    const int32_t taken = read.begin.count - __builtin_popcount(read.ellipsis | read.new_axes);
    if (taken > shape->rank) {
        return ULNA_INVALID(call, "it indexes %d axes of shape %s", taken,
                            ulna_shape_text(shape).text);
    }
    slicing->known = read.begin.known && read.end.known && read.strides.known;
    slicing->rank =
        shape->rank + __builtin_popcount(read.new_axes) - __builtin_popcount(read.shrunk);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        slicing->bounds[axis] = whole;
    }
    for (int32_t entry = 0, axis = 0, output = 0; entry < read.begin.count; entry++) {
        const uint32_t bit = 1U << entry;
        if (read.ellipsis & bit) {
            axis += shape->rank - taken;
            output += shape->rank - taken;
        } else if (read.new_axes & bit) {
            slicing->added |= 1U << output++;
        } else {
            const bool is_open = (uint32_t)(desc->begin_mask & desc->end_mask) & bit;
            if (slicing->known) {
                ULNA_TRY(
                    read_bounds(call, &read, entry, shape->dims[axis], &slicing->bounds[axis]));
            } else if (!is_open || !read.strides.known || read.strides.values[entry] / 2 != 0) {
                slicing->bounds[axis].end = 0; // all that is known: its size may change
            }
            slicing->dropped |= read.shrunk & bit ? 1U << axis : 0;
            output += !(read.shrunk & bit);
            axis++;
        }
    }
    return ULNA_OK;
}

static ulna_span span_of(ulna_bounds bounds, int64_t length) {
    return ulna_span_between(bounds.start, bounds.end, bounds.step, length);
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_shape *from = &call->inputs[X]->shape;
    ulna_shape *to = &call->outputs[0]->shape;
    ulna_slicing slicing;
    ULNA_TRY(ulna_read_slicing(call, &slicing));
    *to = ulna_unknown_shape(slicing.rank);
    ULNA_TRY(ulna_check_shape(to, call->error));
    for (int32_t output = 0, axis = 0; output < to->rank; output++) {
        if (slicing.added & (1U << output)) {
            to->dims[output] = 1;
            continue;
        }
        while (slicing.dropped & (1U << axis)) {
            axis++;
        }
        const ulna_bounds bounds = slicing.bounds[axis];
        const int64_t length = from->dims[axis++];
        if (length >= 0 && (slicing.known || ulna_bounds_are_whole(bounds))) {
            to->dims[output] = span_of(bounds, length).count;
        }
    }
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[X];
    ulna_slicing slicing;
    ULNA_TRY(ulna_read_slicing(call, &slicing));
    ulna_tensor y = *call->outputs[0]; // as if no axis were dropped or added
    y.shape = x->shape;
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        y.shape.dims[axis] = span_of(slicing.bounds[axis], x->shape.dims[axis]).count;
    }
    ulna_strided_copy copy = ulna_copy_of(&y.shape, &y, x);
    for (int32_t axis = 0; axis < copy.rank; axis++) {
        ulna_take_span(&copy, axis, span_of(slicing.bounds[axis], x->shape.dims[axis]));
    }
    ulna_copy_strided(&copy);
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_strided_slice_desc, begin_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, end_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, ellipsis_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, new_axis_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, shrink_axis_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, offset, BOOL)},
    {0},
};

const ulna_op_def ulna_op_strided_slice_def = {
    .flags = ULNA_PURE | ULNA_MOVES_DATA,
    .desc_size = sizeof(ulna_strided_slice_desc),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = 4,
    .parameter_inputs = ULNA_BIT(BEGIN) | ULNA_BIT(END) | ULNA_BIT(STRIDES),
    .infer = infer,
    .run = run,
};
