#include "backends/cpu/gemm/columns.h"

#include "semantics/quantized.h"

bool ulna_cpu_has_byte_weights(const cpu_linear *linear) {
    return cpu_is_8_bits(linear->weights) && ulna_cpu_is_scaled_by_output(linear);
}

bool ulna_cpu_has_integer_bias(const cpu_linear *linear) {
    return linear->bias && (linear->bias->type == ULNA_INT32 || linear->bias->type == ULNA_INT64);
}

static size_t scale_index(const cpu_linear *linear, size_t output) {
    return linear->weights->quantization.count > 1 ? output : 0;
}

static float weight_scale(const cpu_linear *linear, size_t output) {
    return ulna_scale_at(&linear->weights->quantization, scale_index(linear, output));
}

int64_t ulna_cpu_integer_bias(const cpu_linear *linear, size_t output) {
    if (!ulna_cpu_has_integer_bias(linear)) {
        return 0;
    }
    if (!ulna_is_quantized(linear->x)) {
        return ulna_parameter_at(linear->bias, output);
    }
    return ulna_bias_in_sum_units(linear->bias, output, cpu_scale(linear->x),
                                  weight_scale(linear, output));
}

float ulna_cpu_sum_scale(const cpu_linear *linear, size_t output) {
    return ulna_product_factor(ulna_is_quantized(linear->x) ? cpu_scale(linear->x) : 1,
                               weight_scale(linear, output),
                               ulna_is_quantized(linear->y) ? cpu_scale(linear->y) : 1);
}

// The largest distance from their zero point of some biases that share a scale.
static double largest_bias(const ulna_tensor *bias, size_t first, size_t end) {
    int64_t low = INT64_MAX;
    int64_t high = INT64_MIN;
    for (size_t i = first; i < end; i++) {
        low = ulna_min_int(low, ulna_parameter_at(bias, i));
        high = ulna_max_int(high, ulna_parameter_at(bias, i));
    }
    const double zero_point = ulna_zero_point_at(&bias->quantization, first);
    return (double)high - zero_point > zero_point - (double)low ? (double)high - zero_point
                                                                : zero_point - (double)low;
}

// This is asked several times for each layer, so it divides nothing, and errs towards no.
static bool sums_fit_int32(const cpu_linear *linear) {
    const ulna_tensor *bias = ulna_cpu_has_integer_bias(linear) ? linear->bias : NULL;
    const size_t outputs = linear->geometry.outputs;
    const bool scales_vary =
        linear->weights->quantization.count || (bias && bias->quantization.count);
    const size_t together = scales_vary ? 1 : outputs;
    const double input_scale = fabsf(cpu_scale(linear->x));
    const double output_scale = fabsf(cpu_scale(linear->y));
    const double products = 255.0 * 255 * (double)linear->depth;
    bool fits = !bias || !bias->quantization.block_size;
    for (size_t output = 0; fits && output < outputs; output += together) {
        const double unit = input_scale * fabsf(weight_scale(linear, output));
        double largest = products * unit; // as a real number
        if (bias) {
            const double scale = fabsf(ulna_scale_at(&bias->quantization, output));
            largest += largest_bias(bias, output, output + together) * (scale > 0 ? scale : unit);
        }
        fits = largest < 0x1.FFFp30 * unit && largest < CPU_MOST_SCALED_SUM * output_scale;
    }
    return fits;
}

bool ulna_cpu_requantizes_in_int32(const cpu_linear *linear) {
    return cpu_is_quantized_bytes(linear->x) && cpu_is_quantized_bytes(linear->y) &&
           ulna_cpu_has_byte_weights(linear) && ulna_is_quantized(linear->weights) &&
           (!linear->bias || ulna_cpu_has_integer_bias(linear)) && sums_fit_int32(linear);
}

cpu_filter ulna_cpu_filter(const cpu_linear *linear, size_t output) {
    const uint8_t flip = cpu_flip(linear->weights);
    const int32_t zero_point =
        ulna_zero_point_at(&linear->weights->quantization, scale_index(linear, output));
    return (cpu_filter){(const uint8_t *)linear->weights->data + (output * linear->depth),
                        {.zero_point = (uint8_t)(zero_point + flip), .flip = flip}};
}

ulna_status ulna_cpu_pack_columns(const cpu_preparation *job, const cpu_linear *linear,
                                  cpu_columns columns, void *to) {
    if (!columns.has_integer_sums) {
        return ulna_cpu_widen(job, linear->bias, to);
    }
    int32_t *bias = to;
    float *scales = cpu_column_scales(columns, to);
    for (size_t i = 0, output = 0; i < columns.count; i++) {
        bias[i] = (int32_t)ulna_cpu_integer_bias(linear, output);
        scales[i] = ulna_cpu_sum_scale(linear, output);
        output = output + 1 < linear->geometry.outputs ? output + 1 : 0;
    }
    return ulna_cpu_has_integer_bias(linear)
               ? ULNA_OK
               : ulna_cpu_widen(job, linear->bias, cpu_column_offsets(columns, to));
}

void ulna_cpu_sum_columns(const cpu_weights *weights, int32_t *sums) {
    const uint8_t *stored = weights->data;
    const uint8_t flip = (uint8_t)cpu_code_offset(weights->type);
    const bool is_by_column = weights->depth_stride == 1;
    for (size_t column = 0; column < weights->columns; column++) {
        const int32_t zero_point =
            ulna_zero_point_at(weights->quantization, cpu_scale_index(weights, 0, column)) + flip;
        int32_t sum = -(int32_t)weights->depth * zero_point;
        for (size_t k = 0; is_by_column && k < weights->depth; k++) {
            sum += *stored++ ^ flip;
        }
        sums[column] = sum;
    }
    for (size_t k = 0; !is_by_column && k < weights->depth; k++) {
        for (size_t column = 0; column < weights->columns; column++) {
            sums[column] += *stored++ ^ flip;
        }
    }
}
