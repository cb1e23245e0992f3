#include "semantics/slicing.h"

#include "base/sizes.h"

enum { X, BEGIN, END, STRIDES };

typedef struct entries {
    const ulna_strided_slice_desc *desc;
    const ulna_tensor *const *inputs;
    int32_t count;                       // or ULNA_UNKNOWN
    uint32_t ellipsis, new_axes, shrunk; // each entry is in at most one of these
} entries;

static entries entries_of(const ulna_strided_slice_desc *desc, const ulna_tensor *const *inputs) {
    entries read = {desc, inputs, (int32_t)ulna_shape_count(&inputs[BEGIN]->shape)};
    const uint32_t present = read.count < 0 ? 0 : (1U << read.count) - 1;
    read.ellipsis = (uint32_t)desc->ellipsis_mask & present;
    read.new_axes = (uint32_t)desc->new_axis_mask & present & ~read.ellipsis;
    read.shrunk = (uint32_t)desc->shrink_axis_mask & present & ~read.ellipsis & ~read.new_axes;
    return read;
}

static bool is_known(const ulna_tensor *list) {
    return !list || list->data || ulna_shape_count(&list->shape) == 0;
}

static int64_t stride_at(const entries *read, int32_t entry) {
    return read->inputs[STRIDES] ? ulna_parameter_at(read->inputs[STRIDES], (size_t)entry) : 1;
}

// Whether an entry keeps its axis's size, whatever its begin and end turn out to be.
static bool keeps_size(const entries *read, int32_t entry) {
    const bool is_open = (uint32_t)(read->desc->begin_mask & read->desc->end_mask) & (1U << entry);
    return is_open && is_known(read->inputs[STRIDES]) && stride_at(read, entry) >= -1 &&
           stride_at(read, entry) <= 1;
}

static ulna_status read_bounds(const entries *read, int32_t entry, int64_t length,
                               ulna_bounds *bounds, ulna_error *error) {
    const ulna_strided_slice_desc *desc = read->desc;
    const uint32_t bit = 1U << entry;
    int64_t start = ulna_parameter_at(read->inputs[BEGIN], (size_t)entry);
    int64_t end = ulna_parameter_at(read->inputs[END], (size_t)entry);
    const int64_t step = stride_at(read, entry);
    if (step == 0) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "stride %d is 0", entry);
    }
    const bool is_open = (uint32_t)desc->begin_mask & bit;
    if (is_open) {
        start = step < 0 ? -1 : 0;
    }
    if (read->shrunk & bit) {
        if (length >= 0 && (start < -length || start >= length)) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "index %lld is outside an axis of %lld",
                             (long long)start, (long long)length);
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

ulna_status ulna_find_slicing(const ulna_strided_slice_desc *desc, const ulna_tensor *const *inputs,
                              ulna_slicing *slicing, ulna_error *error) {
    const ulna_shape *shape = &inputs[X]->shape;
    const entries read = entries_of(desc, inputs);
    *slicing = (ulna_slicing){.rank = ULNA_UNKNOWN};
    if (__builtin_popcount(read.ellipsis) > 1) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "there is more than one ellipsis");
    }
    if (shape->rank < 0 || read.count < 0) {
        return ULNA_OK;
    }
    const int32_t taken = read.count - __builtin_popcount(read.ellipsis | read.new_axes);
    if (taken > shape->rank) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "it indexes %d axes of a tensor that has %d",
                         taken, shape->rank);
    }
    slicing->known = is_known(inputs[BEGIN]) && is_known(inputs[END]) && is_known(inputs[STRIDES]);
    slicing->rank =
        shape->rank + __builtin_popcount(read.new_axes) - __builtin_popcount(read.shrunk);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        slicing->bounds[axis] = (ulna_bounds){0, INT64_MAX, 1};
    }
    for (int32_t entry = 0, axis = 0, output = 0; entry < read.count; entry++) {
        const uint32_t bit = 1U << entry;
        if (read.ellipsis & bit) {
            axis += shape->rank - taken;
            output += shape->rank - taken;
        } else if (read.new_axes & bit) {
            slicing->added |= 1U << output++;
        } else {

            if (slicing->known) {
                ULNA_TRY(
                    read_bounds(&read, entry, shape->dims[axis], &slicing->bounds[axis], error));
            } else if (!keeps_size(&read, entry)) {
                slicing->bounds[axis].end = 0; // all that is known: its size may change
            }
            slicing->dropped |= read.shrunk & bit ? 1U << axis : 0;
            output += !(read.shrunk & bit);
            axis++;
        }
    }
    return ULNA_OK;
}
