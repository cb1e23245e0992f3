// Elements of every type, to and from double.
#include "data/array.h"

#include <math.h>
#include <stdlib.h>

double array_unchecked_bytes(const array *values) {
    double bytes = (double)ulna_type_bits(values->type) / 8;
    for (int32_t axis = 0; axis < values->shape.rank; axis++) {
        bytes *= (double)values->shape.dims[axis];
    }
    return bytes;
}

ulna_status array_allocate(array *values, ulna_error *error) {
    const bool possible = array_unchecked_bytes(values) < (double)(PTRDIFF_MAX / 8);
    values->data = possible ? calloc(array_bytes(values) + 1, 1) : NULL;
    return values->data
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "not enough memory for %s%s",
                           ulna_type_name(values->type), ulna_shape_text(&values->shape).text);
}

array array_of(const ulna_tensor *tensor) {
    const bool dead = !tensor->data && ulna_shape_count(&tensor->shape) != 0;
    const ulna_shape empty = ULNA_SHAPE(0);
    return (array){tensor->type, dead ? empty : tensor->shape, tensor->quantization, tensor->data};
}

size_t array_count(const array *values) {
    return (size_t)ulna_shape_count(&values->shape);
}

size_t array_bytes(const array *values) {
    return ((array_count(values) * ulna_type_bits(values->type)) + 7) / 8;
}

size_t array_numbers(const array *values) {
    return array_count(values) * (values->type == ULNA_COMPLEX64 ? 2 : 1);
}

static bool is_signed(ulna_type type) {
    return type == ULNA_INT4 || type == ULNA_INT8 || type == ULNA_INT16 || type == ULNA_INT32 ||
           type == ULNA_INT64;
}

double type_lowest(ulna_type type) {
    return is_signed(type) ? -ldexp(1, (int)ulna_type_bits(type) - 1) : 0;
}

double type_highest(ulna_type type) {
    const double beyond = ldexp(1, (int)ulna_type_bits(type) - is_signed(type));
    return type == ULNA_BOOL ? 1 : floor(nextafter(beyond, 0));
}

// The two 16-bit floats differ only in how they share 15 bits between exponent and fraction.
typedef struct half_format {
    int fraction_bits;
    int bias;
    unsigned infinity;
} half_format;

static half_format format_of(ulna_type type) {
    return type == ULNA_FLOAT16 ? (half_format){10, 15, 0x7C00} : (half_format){7, 127, 0x7F80};
}

static double from_half(uint16_t bits, half_format format) {
    const unsigned magnitude = bits & 0x7FFFU;
    const unsigned biased = magnitude >> format.fraction_bits;
    const unsigned shift = biased ? biased - 1 : 0;
    double number = ldexp(magnitude - (shift << format.fraction_bits),
                          (int)shift + 1 - format.bias - format.fraction_bits);
    if (magnitude >= format.infinity) {
        number = magnitude == format.infinity ? INFINITY : NAN;
    }
    return bits >> 15 ? -number : number;
}

static uint16_t to_half(double number, half_format format) {
    const int exponent = (int)fmin(fmax(logb(number), 1 - format.bias), format.bias);
    const double units = nearbyint(ldexp(fabs(number), format.fraction_bits - exponent));
    const double magnitude = ldexp(exponent + format.bias - 1, format.fraction_bits) + units;
    const unsigned bits = isnan(number) ? 0x7FFF : (unsigned)fmin(magnitude, format.infinity);
    return (uint16_t)(bits | (signbit(number) ? 0x8000 : 0));
}

double array_stored(const array *values, size_t index) {
    const uint8_t *bytes = values->data;
    switch (values->type) {
    case ULNA_FLOAT32:
    case ULNA_COMPLEX64:
        return ((const float *)values->data)[index];
    case ULNA_FLOAT64:
        return ((const double *)values->data)[index];
    case ULNA_INT8:
        return ((const int8_t *)values->data)[index];
    case ULNA_UINT8:
        return ((const uint8_t *)values->data)[index];
    case ULNA_INT16:
        return ((const int16_t *)values->data)[index];
    case ULNA_UINT16:
        return ((const uint16_t *)values->data)[index];
    case ULNA_INT32:
        return ((const int32_t *)values->data)[index];
    case ULNA_UINT32:
        return ((const uint32_t *)values->data)[index];
    case ULNA_INT64:
        return (double)((const int64_t *)values->data)[index];
    case ULNA_UINT64:
        return (double)((const uint64_t *)values->data)[index];
    case ULNA_FLOAT16:
    case ULNA_BFLOAT16:
        return from_half(((const uint16_t *)values->data)[index], format_of(values->type));
    case ULNA_BOOL:
        return bytes[index] != 0;
    default: {
        const int nibble = (bytes[index / 2] >> (index % 2 * 4)) & 15;
        return values->type == ULNA_INT4 && nibble > 7 ? nibble - 16 : nibble;
    }
    }
}

void array_store(array *values, size_t index, double number) {
    uint8_t *bytes = values->data;
    if (ulna_type_is_integer(values->type) || values->type == ULNA_BOOL) {
        number =
            fmin(fmax(nearbyint(number), type_lowest(values->type)), type_highest(values->type));
    }
    switch (values->type) {
    case ULNA_FLOAT32:
    case ULNA_COMPLEX64:
        ((float *)values->data)[index] = (float)number;
        return;
    case ULNA_FLOAT64:
        ((double *)values->data)[index] = number;
        return;
    case ULNA_INT8:
        ((int8_t *)values->data)[index] = (int8_t)number;
        return;
    case ULNA_UINT8:
        ((uint8_t *)values->data)[index] = (uint8_t)number;
        return;
    case ULNA_INT16:
        ((int16_t *)values->data)[index] = (int16_t)number;
        return;
    case ULNA_UINT16:
        ((uint16_t *)values->data)[index] = (uint16_t)number;
        return;
    case ULNA_INT32:
        ((int32_t *)values->data)[index] = (int32_t)number;
        return;
    case ULNA_UINT32:
        ((uint32_t *)values->data)[index] = (uint32_t)number;
        return;
    case ULNA_INT64:
        ((int64_t *)values->data)[index] = (int64_t)number;
        return;
    case ULNA_UINT64:
        ((uint64_t *)values->data)[index] = (uint64_t)number;
        return;
    case ULNA_FLOAT16:
    case ULNA_BFLOAT16:
        ((uint16_t *)values->data)[index] = to_half(number, format_of(values->type));
        return;
    case ULNA_BOOL:
        bytes[index] = number != 0;
        return;
    default: {
        const unsigned shift = index % 2 * 4;
        const unsigned nibble = (unsigned)(int)number & 15U;
        bytes[index / 2] = (uint8_t)((bytes[index / 2] & (0xF0U >> shift)) | (nibble << shift));
    }
    }
}

// Which of the array's scales an element has. An array whose shape does not suit them gets any one,
// and is refused when it is fed.
static size_t scale_index(const array *values, size_t index) {
    const ulna_quantization *quantization = &values->quantization;
    if (quantization->count <= 1 || quantization->axis >= values->shape.rank) {
        return 0;
    }
    size_t inner = 1;
    for (int32_t axis = quantization->axis + 1; axis < values->shape.rank; axis++) {
        inner *= (size_t)values->shape.dims[axis];
    }
    const size_t length = (size_t)values->shape.dims[quantization->axis];
    const size_t position = index / inner % length;
    const size_t block = (size_t)quantization->block_size;
    size_t which = position;
    if (block) {
        const size_t blocks = (length + block - 1) / block;
        which =
            (((index / inner / length * blocks) + (position / block)) * inner) + (index % inner);
    }
    return which < quantization->count ? which : 0;
}

double array_real(const array *values, size_t index) {
    const size_t which = scale_index(values, index);
    const float scale = ulna_scale_at(&values->quantization, which);
    const double stored = array_stored(values, index);
    return scale == 0 ? stored
                      : scale * (stored - ulna_zero_point_at(&values->quantization, which));
}

void array_store_real(array *values, size_t index, double number) {
    const size_t which = scale_index(values, index);
    const float scale = ulna_scale_at(&values->quantization, which);
    if (scale != 0) {
        const double steps = isnan(number) ? 0 : nearbyintf((float)number / scale);
        number = steps + ulna_zero_point_at(&values->quantization, which);
    }
    array_store(values, index, number);
}
