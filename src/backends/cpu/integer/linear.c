#include "backends/cpu/integer/linear.h"

#include "base/quantized.h"

#include <stdlib.h>
#include <ulna/ops/matrix.h>

static bool is_one_matrix(const ulna_layer *head) {
    const ulna_shape *weights = &head->inputs[1]->shape;
    if (head->op == ULNA_OP_CONV) {
        return ulna_cpu_supports_window(head, NULL) == ULNA_OK;
    }
    return weights->rank == 2 && !((const ulna_matmul_desc *)head->desc)->transpose_a;
}

bool ulna_cpu_read_linear(const ulna_layer *head, cpu_linear *linear) {
    if (head->op != ULNA_OP_CONV && head->op != ULNA_OP_MATMUL) {
        return false;
    }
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

bool ulna_cpu_rounds_in_int32(const cpu_linear *linear) {
    bool fits = true;
    for (size_t output = 0; fits && output < linear->geometry.outputs; output++) {
        const double largest = fabs((double)ulna_cpu_linear_bias(linear, output)) +
                               (255.0 * 255 * (double)linear->depth);
        fits = largest <= INT32_MAX &&
               cpu_can_round(largest * fabsf(ulna_cpu_linear_factor(linear, output)));
    }
    return fits;
}

int32_t ulna_cpu_linear_weight(const cpu_linear *linear, size_t output, size_t index) {
    const uint8_t stored =
        ((const uint8_t *)linear->weights->data)[(output * linear->depth) + index];
    return (stored ^ cpu_flip(linear->weights)) - weight_zero_point(linear, output);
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

// A zero point at the foot of the range means a ReLU, unless the input is a picture.
static bool has_small_inputs(const cpu_linear *linear) {
    return cpu_is_8_bits(linear->x) && cpu_rounding_of(linear->x).zero_point <= 16 &&
           linear->geometry.channels > 4;
}

cpu_panel_job ulna_cpu_linear_job(const cpu_model *model, cpu_linear *linear, size_t header_size) {
    return (cpu_panel_job){.shape = {linear->geometry.groups, linear->depth, linear->columns},
                           .form = CPU_BYTES,
                           .typical_rows = cpu_output_pixels(&linear->geometry),
                           .header_size = header_size,
                           .load = load_group,
                           .model = model,
                           .source = linear,
                           .may_check =
                               has_small_inputs(linear) && !ulna_cpu_weight_offset(linear)};
}
