#include "backends/cpu/integer/linear.h"

#include "base/quantized.h"

#include <stdlib.h>
#include <ulna/ops/matrix.h>

static bool is_one_matrix(const ulna_layer *head) {
    const ulna_shape *weights = &head->inputs[1]->shape;
    if (head->op != ULNA_OP_MATMUL) {
        return ulna_cpu_supports_window(head, NULL) == ULNA_OK;
    }
    return weights->rank == 2 && !((const ulna_matmul_desc *)head->desc)->transpose_a;
}

static bool read_weighted(const ulna_layer *head, cpu_linear *linear) {
    const ulna_tensor *weights = head->inputs[1];
    const ulna_tensor *bias = ulna_optional_input(head, 2);
    if (!weights->is_constant || !ulna_tensor_count(weights) || (bias && !bias->is_constant) ||
        !is_one_matrix(head)) {
        return false;
    }
    *linear =
        (cpu_linear){head->inputs[0], weights, bias, head->outputs[0], ulna_cpu_geometry(head)};
    linear->depth = ulna_tensor_count(weights) / linear->geometry.outputs;
    linear->columns = linear->geometry.outputs / linear->geometry.groups;
    linear->is_depth_major =
        head->op == ULNA_OP_MATMUL && !((const ulna_matmul_desc *)head->desc)->transpose_b;
    return true;
}

bool ulna_cpu_read_linear(const ulna_layer *head, cpu_linear *linear) {
    return (head->op == ULNA_OP_CONV || head->op == ULNA_OP_MATMUL) && read_weighted(head, linear);
}

bool ulna_cpu_read_transposed(const ulna_layer *head, cpu_linear *linear) {
    return head->op == ULNA_OP_CONV_TRANSPOSE && read_weighted(head, linear);
}

bool ulna_cpu_has_byte_weights(const cpu_linear *linear) {
    const ulna_quantization *quantization = &linear->weights->quantization;
    return cpu_is_8_bits(linear->weights) && !quantization->block_size &&
           (quantization->count <= 1 || quantization->axis == linear->is_depth_major);
}

static size_t scale_index(const cpu_linear *linear, size_t output) {
    return linear->weights->quantization.count > 1 ? output : 0;
}

float ulna_cpu_weight_scale(const cpu_linear *linear, size_t output) {
    return ulna_scale_at(&linear->weights->quantization, scale_index(linear, output));
}

static int32_t weight_zero_point(const cpu_linear *linear, size_t output) {
    return ulna_zero_point_at(&linear->weights->quantization, scale_index(linear, output)) +
           cpu_flip(linear->weights);
}

bool ulna_cpu_has_integer_bias(const cpu_linear *linear) {
    return linear->bias && (linear->bias->type == ULNA_INT32 || linear->bias->type == ULNA_INT64);
}

int64_t ulna_cpu_linear_bias(const cpu_linear *linear, size_t output) {
    if (!ulna_cpu_has_integer_bias(linear)) {
        return 0;
    }
    if (!ulna_is_quantized(linear->x)) {
        return ulna_parameter_at(linear->bias, output);
    }
    return ulna_bias_in_sum_units(linear->bias, output, cpu_scale(linear->x),
                                  ulna_cpu_weight_scale(linear, output));
}

float ulna_cpu_linear_factor(const cpu_linear *linear, size_t output) {
    return ulna_product_factor(cpu_scale(linear->x), ulna_cpu_weight_scale(linear, output),
                               ulna_is_quantized(linear->y) ? cpu_scale(linear->y) : 1);
}

bool ulna_cpu_is_all_bytes(const cpu_linear *linear) {
    return cpu_is_quantized_bytes(linear->x) && cpu_is_quantized_bytes(linear->y) &&
           ulna_cpu_has_byte_weights(linear) && ulna_is_quantized(linear->weights) &&
           (!linear->bias || ulna_cpu_has_integer_bias(linear));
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
bool ulna_cpu_rounds_in_int32(const cpu_linear *linear) {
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
        const double unit = input_scale * fabsf(ulna_cpu_weight_scale(linear, output));
        double largest = products * unit; // as a real number
        if (bias) {
            const double scale = fabsf(ulna_scale_at(&bias->quantization, output));
            largest += largest_bias(bias, output, output + together) * (scale > 0 ? scale : unit);
        }
        fits = largest < 0x1.FFFp30 * unit && largest < CPU_MOST_STEPS * output_scale;
    }
    return fits;
}

cpu_filter ulna_cpu_linear_filter(const cpu_linear *linear, size_t output) {
    return (cpu_filter){(const uint8_t *)linear->weights->data + (output * linear->depth),
                        cpu_flip(linear->weights), weight_zero_point(linear, output)};
}

void ulna_cpu_load_linear(const cpu_model *model, const cpu_linear *linear, size_t output,
                          size_t columns, size_t first, size_t depth, int16_t *lines) {
    cpu_panel_source source = {.columns = columns,
                               .depth = depth,
                               .column_stride = linear->is_depth_major ? 1 : linear->depth,
                               .depth_stride =
                                   linear->is_depth_major ? linear->geometry.outputs : 1,
                               .flip = cpu_flip(linear->weights)};
    source.data = (const uint8_t *)linear->weights->data + (output * source.column_stride) +
                  (first * source.depth_stride);
    for (size_t c = 0; c < columns; c++) {
        source.zero_points[c] = weight_zero_point(linear, output + c);
    }
    model->kernels.integer.product.load_lines(&source, lines);
}

static void load_group(const cpu_panel_job *job, size_t group, size_t column, size_t columns,
                       int16_t *lines) {
    const cpu_linear *linear = job->source;
    ulna_cpu_load_linear(job->model, linear, (group * linear->columns) + column, columns, 0,
                         linear->depth, lines);
}

size_t ulna_cpu_weight_offset(const cpu_linear *linear) {
    size_t largest = 0;
    for (size_t i = 0; i == 0 || i < linear->weights->quantization.count; i++) {
        largest = ulna_max_size(largest, (size_t)abs(weight_zero_point(linear, i) - 128));
    }
    return largest;
}

bool ulna_cpu_has_one_zero_point(const cpu_linear *linear) {
    bool same = true;
    for (size_t i = 1; i < linear->weights->quantization.count; i++) {
        same = same && weight_zero_point(linear, i) == weight_zero_point(linear, 0);
    }
    return same;
}

// Most values lie near the zero point: above it after a ReLU, and around it after other layers or
// when they are quantised as they come. Of a network's inputs, such as pictures, nothing is known.
static cpu_product_form checked_form(const cpu_linear *linear) {
    const ulna_tensor *x = linear->x;
    if (cpu_is_8_bits(x) && cpu_rounding_of(x).zero_point <= 16) {
        return linear->geometry.channels > 4 && !ulna_cpu_weight_offset(linear) ? CPU_CHECKED
                                                                                : CPU_BYTES;
    }
    const bool is_computed = x->producer && x->producer->op != ULNA_OP_CONVERT;
    const bool is_centred = !cpu_is_8_bits(x) || (is_computed && linear->geometry.channels > 4);
    return is_centred && ulna_cpu_has_one_zero_point(linear) ? CPU_CENTRED : CPU_BYTES;
}

cpu_panel_job ulna_cpu_linear_job(const cpu_model *model, cpu_linear *linear, size_t header_size) {
    return (cpu_panel_job){.shape = cpu_linear_shape(linear),
                           .form = CPU_BYTES,
                           .typical_rows = cpu_output_pixels(&linear->geometry),
                           .header_size = header_size,
                           .load = load_group,
                           .model = model,
                           .source = linear,
                           .checked_form = checked_form(linear),
                           .zero_point = (uint8_t)weight_zero_point(linear, 0)};
}

void ulna_cpu_pack_biases(const cpu_panel_job *job, const cpu_linear *linear,
                          const cpu_packed_panels *panels, float *factors) {
    const int64_t zero_point =
        ulna_cpu_row_reading(job->model, panels->form, cpu_rounding_of(linear->x)).zero_point;
    for (size_t i = 0; i < job->shape.matrices * job->shape.columns; i++) {
        const size_t output = i % linear->geometry.outputs;
        factors[i] = ulna_cpu_linear_factor(linear, output);
        panels->sums[i] =
            (int32_t)(ulna_cpu_linear_bias(linear, output) - (zero_point * panels->sums[i]));
    }
}
