#include "graph/shapes.h"

#include "base/sizes.h"
#include "semantics/quantized.h"

ulna_shape ulna_unknown_shape(int32_t rank) {
    ulna_shape shape = {.rank = rank};
    for (int32_t axis = 0; axis < rank && axis < ULNA_MAX_RANK; axis++) {
        shape.dims[axis] = ULNA_UNKNOWN;
    }
    return shape;
}

ulna_status ulna_check_shape(const ulna_shape *shape, ulna_error *error) {
    if (shape->rank > ULNA_MAX_RANK) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "rank %d is above the limit of %d", shape->rank,
                         ULNA_MAX_RANK);
    }
    if (shape->rank < ULNA_UNKNOWN) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "rank %d is negative", shape->rank);
    }
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < ULNA_UNKNOWN) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "dimension %d is negative: %lld", axis,
                             (long long)shape->dims[axis]);
        }
        count = ulna_int_mul(count, ulna_max_int(shape->dims[axis], 1));
    }
    if (count > ULNA_MAX_ELEMENTS) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "shape %s is past the limit of %lld elements",
                         ulna_shape_text(shape).text, (long long)ULNA_MAX_ELEMENTS);
    }
    return ULNA_OK;
}

ulna_status ulna_check_scale_count(const ulna_shape *shape, const ulna_quantization *quantization,
                                   ulna_error *error) {
    const int32_t axis = quantization->axis;
    if (!quantization->count) {
        return ULNA_OK;
    }
    if (!quantization->scales || quantization->block_size < 0) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "scales are missing or the block size is negative");
    }
    if (axis < 0 || (shape->rank >= 0 && axis >= shape->rank)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "it is quantised along axis %d of shape %s",
                         axis, ulna_shape_text(shape).text);
    }
    int64_t wanted = shape->rank < 0 ? ULNA_UNKNOWN : shape->dims[axis];
    if (quantization->block_size && wanted >= 0) {
        ulna_shape blocks = *shape;
        blocks.dims[axis] = (wanted + quantization->block_size - 1) / quantization->block_size;
        wanted = ulna_shape_count(&blocks);
    }
    if (!ulna_dims_agree(wanted, (int64_t)quantization->count)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "it has %zu scales, but shape %s needs %lld along axis %d",
                         quantization->count, ulna_shape_text(shape).text, (long long)wanted, axis);
    }
    return ULNA_OK;
}

ulna_status ulna_check_quantization(ulna_type type, const ulna_shape *shape,
                                    const ulna_quantization *quantization, ulna_error *error) {
    if (!ulna_type_bits(type)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "%d is not a type", (int)type);
    }
    if (quantization->scale == 0 && quantization->count == 0) {
        return quantization->zero_point == 0
                   ? ULNA_OK
                   : ULNA_FAIL(error, ULNA_INVALID_MODEL, "it has a zero point but no scale");
    }
    if (!ulna_type_is_integer(type)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "%s cannot be quantised", ulna_type_name(type));
    }
    ULNA_TRY(ulna_check_scale_count(shape, quantization, error));
    const ulna_range range = ulna_type_range(type);
    for (size_t i = 0; i == 0 || i < quantization->count; i++) {
        // Converters write 0 for a channel of zeros, and block-wise quantisers use either sign.
        const float scale = ulna_scale_at(quantization, i);
        if (!isfinite(scale) || (scale < 0 && !quantization->count)) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "its scale is %g", (double)scale);
        }
        const int32_t zero_point = ulna_zero_point_at(quantization, i);
        if (zero_point < range.min || zero_point > range.max) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "its zero point %d is outside %s",
                             zero_point, ulna_type_name(type));
        }
    }
    return ULNA_OK;
}

bool ulna_shapes_agree(const ulna_shape *a, const ulna_shape *b) {
    if (a->rank < 0 || b->rank < 0) {
        return true;
    }
    bool agree = a->rank == b->rank;
    for (int32_t axis = 0; agree && axis < a->rank; axis++) {
        agree = ulna_dims_agree(a->dims[axis], b->dims[axis]);
    }
    return agree;
}

static ulna_shape squeezed(const ulna_shape *shape) {
    ulna_shape result = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            result.dims[result.rank++] = shape->dims[axis];
        }
    }
    return ulna_shape_is_known(shape) ? result : ulna_unknown_shape(ULNA_UNKNOWN);
}

bool ulna_shapes_agree_squeezed(const ulna_shape *a, const ulna_shape *b) {
    const ulna_shape short_a = squeezed(a);
    const ulna_shape short_b = squeezed(b);
    return ulna_shapes_agree(&short_a, &short_b);
}

void ulna_shape_refine(ulna_shape *shape, const ulna_shape *other) {
    if (shape->rank < 0) {
        *shape = *other;
    }
    for (int32_t axis = 0; shape->rank == other->rank && axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            shape->dims[axis] = other->dims[axis];
        }
    }
}

void ulna_shape_widen(ulna_shape *shape, const ulna_shape *other) {
    if (shape->rank != other->rank) {
        *shape = ulna_unknown_shape(ULNA_UNKNOWN);
    }
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != other->dims[axis]) {
            shape->dims[axis] = ULNA_UNKNOWN;
        }
    }
}
