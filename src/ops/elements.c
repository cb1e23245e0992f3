#include "ops/elements.h"

#include "base/half.h"
#include "semantics/axes.h"
#include "semantics/quantized.h"

int64_t ulna_load_integer(const ulna_tensor *tensor, size_t index) {
    const void *data = tensor->data;
    switch (tensor->type) {
    case ULNA_BOOL:
        return ((const uint8_t *)data)[index] != 0;
    case ULNA_INT8:
        return ((const int8_t *)data)[index];
    case ULNA_UINT8:
        return ((const uint8_t *)data)[index];
    case ULNA_INT16:
        return ((const int16_t *)data)[index];
    case ULNA_UINT16:
        return ((const uint16_t *)data)[index];
    case ULNA_INT32:
        return ((const int32_t *)data)[index];
    case ULNA_UINT32:
        return ((const uint32_t *)data)[index];
    case ULNA_INT4:
    case ULNA_UINT4: {
        const int nibble = (((const uint8_t *)data)[index / 2] >> (4 * (index % 2))) & 15;
        return tensor->type == ULNA_INT4 && nibble >= 8 ? nibble - 16 : nibble;
    }
    default:
        return ((const int64_t *)data)[index];
    }
}

static void store_nibble(const ulna_tensor *tensor, size_t index, unsigned nibble) {
    uint8_t *byte = (uint8_t *)tensor->data + (index / 2);
    if (index % 2) {
        *byte = (uint8_t)((*byte & 0x0FU) | (nibble << 4));
    } else {
        const bool is_last = index + 1 == ulna_tensor_count(tensor);
        *byte = (uint8_t)((is_last ? 0 : *byte & 0xF0U) | nibble);
    }
}

void ulna_store_integer(const ulna_tensor *tensor, size_t index, int64_t value) {
    switch (ulna_type_bits(tensor->type)) {
    case 4:
        store_nibble(tensor, index, (unsigned)value & 15U);
        break;
    case 8:
        ((uint8_t *)tensor->data)[index] = tensor->type == ULNA_BOOL ? value != 0 : (uint8_t)value;
        break;
    case 16:
        ((uint16_t *)tensor->data)[index] = (uint16_t)value;
        break;
    case 32:
        ((uint32_t *)tensor->data)[index] = (uint32_t)value;
        break;
    default:
        ((int64_t *)tensor->data)[index] = value;
        break;
    }
}

// Which of a quantised tensor's scales goes with an element.
static size_t scale_index(const ulna_tensor *tensor, size_t index) {
    return ulna_scale_run_at(tensor, index).first;
}

static float dequantize(const ulna_tensor *tensor, size_t index, size_t which) {
    const double steps =
        (double)ulna_load_integer(tensor, index) - ulna_zero_point_at(&tensor->quantization, which);
    return (float)steps * ulna_scale_at(&tensor->quantization, which);
}

static void quantize(const ulna_tensor *tensor, size_t index, size_t which, float value) {
    const float steps = value / ulna_scale_at(&tensor->quantization, which);
    const int32_t zero_point = ulna_zero_point_at(&tensor->quantization, which);
    ulna_store_integer(tensor, index,
                       ulna_round_to_stored(steps, zero_point, ulna_type_range(tensor->type)));
}

double ulna_load_real(const ulna_tensor *tensor, size_t index) {
    switch (tensor->type) {
    case ULNA_FLOAT32:
        return ((const float *)tensor->data)[index];
    case ULNA_FLOAT64:
        return ((const double *)tensor->data)[index];
    case ULNA_FLOAT16:
        return ulna_float16_to_float(((const uint16_t *)tensor->data)[index]);
    case ULNA_BFLOAT16:
        return ulna_bfloat16_to_float(((const uint16_t *)tensor->data)[index]);
    case ULNA_UINT64:
        return (double)((const uint64_t *)tensor->data)[index];
    default:
        break;
    }
    if (ulna_is_quantized(tensor)) {
        return dequantize(tensor, index, scale_index(tensor, index));
    }
    return (double)ulna_load_integer(tensor, index);
}

static int64_t cut_to_integer(ulna_type type, double value) {
    if (type == ULNA_BOOL) {
        return value != 0;
    }
    if (type == ULNA_UINT64 && value >= 0x1p63) {
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value);
    }
    const ulna_range range = ulna_type_range(type);
    if (value >= (double)range.max) {
        return range.max;
    }
    if (value <= (double)range.min) {
        return range.min;
    }
    return isnan(value) ? 0 : (int64_t)value;
}

void ulna_store_real(const ulna_tensor *tensor, size_t index, double value) {
    if (tensor->type == ULNA_FLOAT32) {
        ((float *)tensor->data)[index] = (float)value;
    } else if (tensor->type == ULNA_FLOAT64) {
        ((double *)tensor->data)[index] = value;
    } else if (tensor->type == ULNA_FLOAT16) {
        ((uint16_t *)tensor->data)[index] = ulna_float_to_float16((float)value);
    } else if (tensor->type == ULNA_BFLOAT16) {
        ((uint16_t *)tensor->data)[index] = ulna_float_to_bfloat16((float)value);
    } else if (ulna_is_quantized(tensor)) {
        quantize(tensor, index, scale_index(tensor, index), (float)value);
    } else {
        ulna_store_integer(tensor, index, cut_to_integer(tensor->type, value));
    }
}

void ulna_store_steps(const ulna_tensor *tensor, size_t index, float steps) {
    const int32_t zero_point = ulna_zero_point_at(&tensor->quantization, 0);
    ulna_store_integer(tensor, index,
                       ulna_round_to_stored(steps, zero_point, ulna_type_range(tensor->type)));
}

void ulna_load_steps(const ulna_tensor *tensor, size_t first, size_t count, int64_t *steps) {
    for (size_t i = 0; i < count;) {
        const ulna_scale_run run = ulna_scale_run_at(tensor, first + i);
        for (size_t k = 0; k < run.length && i < count; k++, i++) {
            const size_t which = run.first + (k * run.step);
            steps[i] = ulna_int_add(ulna_load_integer(tensor, first + i),
                                    -(int64_t)ulna_zero_point_at(&tensor->quantization, which));
        }
    }
}

void ulna_load_reals(const ulna_tensor *tensor, size_t first, size_t count, double *values) {
    if (tensor->type == ULNA_FLOAT32) {
        for (size_t i = 0; i < count; i++) {
            values[i] = ((const float *)tensor->data)[first + i];
        }
    } else if (!ulna_is_quantized(tensor)) {
        for (size_t i = 0; i < count; i++) {
            values[i] = ulna_load_real(tensor, first + i);
        }
    } else {
        for (size_t i = 0; i < count;) {
            const ulna_scale_run run = ulna_scale_run_at(tensor, first + i);
            for (size_t k = 0; k < run.length && i < count; k++, i++) {
                values[i] = dequantize(tensor, first + i, run.first + (k * run.step));
            }
        }
    }
}

void ulna_store_reals(const ulna_tensor *tensor, size_t first, size_t count, const double *values) {
    if (tensor->type == ULNA_FLOAT32) {
        for (size_t i = 0; i < count; i++) {
            ((float *)tensor->data)[first + i] = (float)values[i];
        }
    } else if (!ulna_is_quantized(tensor)) {
        for (size_t i = 0; i < count; i++) {
            ulna_store_real(tensor, first + i, values[i]);
        }
    } else {
        for (size_t i = 0; i < count;) {
            const ulna_scale_run run = ulna_scale_run_at(tensor, first + i);
            for (size_t k = 0; k < run.length && i < count; k++, i++) {
                quantize(tensor, first + i, run.first + (k * run.step), (float)values[i]);
            }
        }
    }
}

void ulna_load_floats(const ulna_tensor *tensor, float *values) {
    const size_t count = ulna_tensor_count(tensor);
    for (size_t first = 0; first < count; first += ULNA_CHUNK) {
        const size_t length = ulna_min_size(ULNA_CHUNK, count - first);
        double chunk[ULNA_CHUNK];
        ulna_load_reals(tensor, first, length, chunk);
        for (size_t i = 0; i < length; i++) {
            values[first + i] = (float)chunk[i];
        }
    }
}

void ulna_store_floats(const ulna_tensor *tensor, const float *values) {
    const size_t count = ulna_tensor_count(tensor);
    for (size_t i = 0; i < count; i++) {
        ulna_store_real(tensor, i, values[i]);
    }
}

void ulna_store_zeros(const ulna_tensor *tensor) {
    const size_t count = ulna_tensor_count(tensor);
    if (count) {
        memset(tensor->data, 0, ulna_tensor_bytes(tensor));
    }
    for (size_t i = 0; ulna_is_quantized(tensor) && i < count; i++) {
        const size_t which = scale_index(tensor, i);
        ulna_store_integer(tensor, i, ulna_zero_point_at(&tensor->quantization, which));
    }
}

bool ulna_widen_always(const ulna_op_call *call) {
    (void)call;
    return true;
}
