// Layers that copy elements of any type to other positions. Their bounds, pads, sizes and lists of
// axes are int32 or int64 tensors, constant or not.
//
// The output is encoded like the first input. If that has a scale for each index of an axis, the
// axis must come through whole, and if it has one for each block, the blocks must keep their order.
#ifndef ULNA_OPS_MOVING_H
#define ULNA_OPS_MOVING_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

// Output axis i comes from input axis permutation[i]. NULL reverses the axes.
static inline const ulna_tensor *ulna_add_transpose(ulna_network *network, const char *name,
                                                    const ulna_tensor *x,
                                                    const ulna_tensor *permutation) {
    const ulna_tensor *inputs[] = {x, permutation};
    return ulna_add_op(network, ULNA_OP_TRANSPOSE, name, NULL, 0, inputs, 2);
}

// Input axis i goes to output axis destinations->values[i].
static inline const ulna_tensor *ulna_add_permute(ulna_network *network, const char *name,
                                                  const ulna_tensor *x,
                                                  const ulna_axes *destinations) {
    const int32_t rank = destinations->count;
    int64_t sources[ULNA_MAX_RANK] = {0};
    size_t count = 0;
    for (int32_t to = 0; to < rank && rank <= ULNA_MAX_RANK; to++) {
        for (int32_t from = 0; from < rank; from++) {
            if (destinations->values[from] == to || destinations->values[from] == to - rank) {
                sources[count++] = from; // a bad list comes out short, and is refused
                break;
            }
        }
    }
    return ulna_add_transpose(network, name, x, ulna_add_integers(network, sources, count));
}

// Of Concat, Stack and Split.
typedef struct ulna_axis_desc {
    int32_t axis;
} ulna_axis_desc;

// Joins tensors of one encoding along an axis. One that is empty along it may have any other sizes.
static inline const ulna_tensor *ulna_add_concat(ulna_network *network, const char *name,
                                                 const ulna_tensor *const *inputs, size_t count,
                                                 int32_t axis) {
    const ulna_axis_desc desc = {axis};
    return ulna_add_op(network, ULNA_OP_CONCAT, name, &desc, sizeof desc, inputs, count);
}

// Joins tensors of one shape and encoding along a new axis. It becomes Unsqueeze and Concat.
static inline const ulna_tensor *ulna_add_stack(ulna_network *network, const char *name,
                                                const ulna_tensor *const *inputs, size_t count,
                                                int32_t axis) {
    const ulna_axis_desc desc = {axis};
    return ulna_add_op(network, ULNA_OP_STACK, name, &desc, sizeof desc, inputs, count);
}

// Cuts an axis into `count` parts, writes them to `outputs`, and returns the first. One of `sizes`
// may be -1, for whatever is left. With NULL the parts are equal, rounded up, and the last takes
// what is left: 7 in 3 gives 3, 3 and 1.
static inline const ulna_tensor *ulna_add_split(ulna_network *network, const char *name,
                                                const ulna_tensor *x, const ulna_tensor *sizes,
                                                int32_t axis, const ulna_tensor **outputs,
                                                size_t count) {
    const ulna_axis_desc desc = {axis};
    const ulna_tensor *inputs[] = {x, sizes};
    const ulna_layer_spec spec = {ULNA_OP_SPLIT, name, &desc, sizeof desc, inputs, 2, count, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

typedef struct ulna_slice_desc {
    bool by_size; // input 2 holds sizes rather than ends, and there are no steps
} ulna_slice_desc;

// x[start:end:step] on each of `axes`, as in Python: a negative bound counts from the end, and
// bounds are clamped. NULL `axes` are the first ones, and NULL `steps` are 1.
static inline const ulna_tensor *ulna_add_slice(ulna_network *network, const char *name,
                                                const ulna_tensor *x, const ulna_tensor *starts,
                                                const ulna_tensor *ends, const ulna_tensor *axes,
                                                const ulna_tensor *steps) {
    const ulna_tensor *inputs[] = {x, starts, ends, axes, steps};
    return ulna_add_op(network, ULNA_OP_SLICE, name, NULL, 0, inputs, 5);
}

// A box that must lie within the tensor. A size of -1 reaches to the end of its axis.
static inline const ulna_tensor *ulna_add_slice_by_size(ulna_network *network, const char *name,
                                                        const ulna_tensor *x,
                                                        const ulna_tensor *starts,
                                                        const ulna_tensor *sizes) {
    const ulna_slice_desc desc = {true};
    const ulna_tensor *inputs[] = {x, starts, sizes};
    return ulna_add_op(network, ULNA_OP_SLICE, name, &desc, sizeof desc, inputs, 3);
}

// The indexes first, first + step, ... of one axis.
typedef struct ulna_span {
    int64_t first, step, count;
} ulna_span;

// [start:end:step] of `length` elements, for a step that is not 0.
static inline ulna_span ulna_span_between(int64_t start, int64_t end, int64_t step,
                                          int64_t length) {
    const int64_t low = step < 0 ? -1 : 0;
    int64_t bounds[] = {start, end};
    for (int i = 0; i < 2; i++) {
        const int64_t bound = bounds[i] < 0 ? bounds[i] + length : bounds[i];
        bounds[i] = bound < low ? low : (bound > length + low ? length + low : bound);
    }
    const int64_t distance = bounds[1] - bounds[0];
    ulna_span span = {0, 1, 0};
    if (step < 0 ? distance < 0 : distance > 0) {
        span.first = bounds[0];
        span.count = ((distance + (step < 0 ? 1 : -1)) / step) + 1;
        span.step = span.count > 1 ? step : 1;
    }
    return span;
}

// For backends: what a Slice layer takes from one axis of known size, given its five inputs.
static inline ulna_span ulna_slice_span(const ulna_slice_desc *desc,
                                        const ulna_tensor *const *inputs, int32_t axis) {
    const int64_t length = inputs[0]->shape.dims[axis];
    for (size_t i = 0; i < ulna_tensor_count(inputs[1]); i++) {
        const int64_t listed = inputs[3] ? ulna_parameter_at(inputs[3], i) : (int64_t)i;
        if (listed == axis || listed == axis - inputs[0]->shape.rank) {
            const int64_t start = ulna_parameter_at(inputs[1], i);
            int64_t end = ulna_parameter_at(inputs[2], i);
            if (desc->by_size) {
                end = end < 0 ? length : start + end;
            }
            const int64_t step = inputs[4] ? ulna_parameter_at(inputs[4], i) : 1;
            return ulna_span_between(start, end, step, length);
        }
    }
    return ulna_span_between(0, length, 1, length);
}

// Bit i of a mask goes with entry i of the bounds.
typedef struct ulna_strided_slice_desc {
    int32_t begin_mask, end_mask; // the bound is left open
    int32_t ellipsis_mask;        // the entry stands for all the axes that no other one takes
    int32_t new_axis_mask;        // the entry inserts an axis of size 1
    int32_t shrink_axis_mask;     // the entry is the single index `begin`, and its axis goes
    bool offset;                  // `end` is counted from `begin`
} ulna_strided_slice_desc;

// NumPy's basic indexing, as TensorFlow encodes it. NULL `strides` are 1. With constant bounds,
// simplifying turns it into a Slice.
static inline const ulna_tensor *
ulna_add_strided_slice(ulna_network *network, const char *name, const ulna_tensor *x,
                       const ulna_tensor *begin, const ulna_tensor *end, const ulna_tensor *strides,
                       const ulna_strided_slice_desc *desc) {
    const ulna_tensor *inputs[] = {x, begin, end, strides};
    return ulna_add_op(network, ULNA_OP_STRIDED_SLICE, name, desc, sizeof *desc, inputs, 4);
}

// `x` with `update`, of the same rank and encoding, written at `starts`: an index for each axis,
// clamped so that the update fits.
static inline const ulna_tensor *ulna_add_update_slice(ulna_network *network, const char *name,
                                                       const ulna_tensor *x,
                                                       const ulna_tensor *update,
                                                       const ulna_tensor *starts) {
    const ulna_tensor *inputs[] = {x, update, starts};
    return ulna_add_op(network, ULNA_OP_UPDATE_SLICE, name, NULL, 0, inputs, 3);
}

// What two more elements before 1 2 3 are.
typedef enum ulna_pad_mode {
    ULNA_PAD_CONSTANT = 0,  // the value
    ULNA_PAD_REFLECT = 1,   // 3 2
    ULNA_PAD_SYMMETRIC = 2, // 2 1
    ULNA_PAD_EDGE = 3,      // 1 1
    ULNA_PAD_WRAP = 4,      // 2 3
} ulna_pad_mode;

typedef struct ulna_pad_desc {
    ulna_pad_mode mode;
} ulna_pad_desc;

// For n `axes` (NULL: all), `pads` is either [n, 2], a pair of before and after for each, or [2n]:
// all the befores, then all the afters. A negative amount crops, before anything is added. `value`
// is one real number in any encoding, or NULL for a real zero; a plain integer of x's own type is
// stored as it is.
static inline const ulna_tensor *ulna_add_pad(ulna_network *network, const char *name,
                                              const ulna_tensor *x, const ulna_tensor *pads,
                                              const ulna_tensor *value, const ulna_tensor *axes,
                                              ulna_pad_mode mode) {
    const ulna_pad_desc desc = {mode};
    const ulna_tensor *inputs[] = {x, pads, value, axes};
    return ulna_add_op(network, ULNA_OP_PAD, name, &desc, sizeof desc, inputs, 4);
}

// For backends: what a Pad layer adds before (side 0) or after (side 1) an axis, given its four
// inputs.
static inline int64_t ulna_pad_amount(const ulna_tensor *const *inputs, int32_t axis, size_t side) {
    const size_t count = ulna_tensor_count(inputs[1]) / 2;
    for (size_t i = 0; i < count; i++) {
        const int64_t listed = inputs[3] ? ulna_parameter_at(inputs[3], i) : (int64_t)i;
        if (listed == axis || listed == axis - inputs[0]->shape.rank) {
            const bool paired = inputs[1]->shape.rank == 2;
            return ulna_parameter_at(inputs[1], paired ? (2 * i) + side : (side * count) + i);
        }
    }
    return 0;
}

// For backends: the element that stands at `index`, which may be outside an axis of `length` (1 or
// more), or -1 where the constant does.
static inline int64_t ulna_pad_source(ulna_pad_mode mode, int64_t index, int64_t length) {
    if (index >= 0 && index < length) {
        return index;
    }
    if (mode == ULNA_PAD_CONSTANT) {
        return -1;
    }
    if (mode == ULNA_PAD_EDGE || length == 1) {
        return index < 0 ? 0 : length - 1;
    }
    const int64_t repeated = mode == ULNA_PAD_SYMMETRIC; // whether a mirror shows the edge again
    const int64_t period = mode == ULNA_PAD_WRAP ? length : 2 * (length - 1 + repeated);
    const int64_t phase = ((index % period) + period) % period;
    return phase < length ? phase : period - repeated - phase;
}

// Repeats the whole of each axis that many times.
static inline const ulna_tensor *ulna_add_tile(ulna_network *network, const char *name,
                                               const ulna_tensor *x, const ulna_tensor *repeats) {
    const ulna_tensor *inputs[] = {x, repeats};
    return ulna_add_op(network, ULNA_OP_TILE, name, NULL, 0, inputs, 2);
}

// The output's shape is x's and `shape` broadcast against each other. A scalar `x` fills it.
static inline const ulna_tensor *ulna_add_broadcast(ulna_network *network, const char *name,
                                                    const ulna_tensor *x,
                                                    const ulna_tensor *shape) {
    const ulna_tensor *inputs[] = {x, shape};
    return ulna_add_op(network, ULNA_OP_BROADCAST, name, NULL, 0, inputs, 2);
}

static inline const ulna_tensor *ulna_add_reverse(ulna_network *network, const char *name,
                                                  const ulna_tensor *x, const ulna_tensor *axes) {
    const ulna_tensor *inputs[] = {x, axes};
    return ulna_add_op(network, ULNA_OP_REVERSE, name, NULL, 0, inputs, 2);
}

typedef struct ulna_reverse_sequence_desc {
    int32_t batch_axis, sequence_axis;
} ulna_reverse_sequence_desc;

// Reverses the first lengths[b] steps of each sequence b, and leaves the rest in place.
static inline const ulna_tensor *ulna_add_reverse_sequence(ulna_network *network, const char *name,
                                                           const ulna_tensor *x,
                                                           const ulna_tensor *lengths,
                                                           const ulna_reverse_sequence_desc *desc) {
    const ulna_tensor *inputs[] = {x, lengths};
    return ulna_add_op(network, ULNA_OP_REVERSE_SEQUENCE, name, desc, sizeof *desc, inputs, 2);
}

typedef struct ulna_triangle_desc {
    bool upper;
} ulna_triangle_desc;

// In the last two axes, keeps the elements whose column - row is at most `diagonal` (one integer;
// NULL is 0), or at least that if `upper`. The others become real zeros.
static inline const ulna_tensor *ulna_add_triangle(ulna_network *network, const char *name,
                                                   const ulna_tensor *x,
                                                   const ulna_tensor *diagonal, bool upper) {
    const ulna_triangle_desc desc = {upper};
    const ulna_tensor *inputs[] = {x, diagonal};
    return ulna_add_op(network, ULNA_OP_TRIANGLE, name, &desc, sizeof desc, inputs, 2);
}

ULNA_END_DECLS

#endif
