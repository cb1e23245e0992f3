#include "backends/cpu/integer/arithmetic.h"

#include "base/quantized.h"

#include <ulna/ops/elementwise.h>

enum { TASK_ELEMENTS = 4096 };

bool ulna_cpu_read_arithmetic(const ulna_layer *layer, cpu_arithmetic *arithmetic) {
    if (layer->op != ULNA_OP_BINARY) {
        return false;
    }
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const ulna_tensor *a = layer->inputs[0];
    const ulna_tensor *b = layer->inputs[1];
    const ulna_tensor *y = layer->outputs[0];
    bool (*const is_alike)(const ulna_tensor *) =
        y->type == ULNA_INT16 ? cpu_is_quantized_words : cpu_is_quantized_bytes;
    if (function > ULNA_MUL || !is_alike(a) || !is_alike(b) || !is_alike(y)) {
        return false;
    }
    *arithmetic = (cpu_arithmetic){{cpu_rounding_of(a), cpu_rounding_of(b)}, cpu_rounding_of(y)};
    float *factors = arithmetic->factors;
    if (function == ULNA_MUL) {
        arithmetic->multiplies = true;
        factors[0] = ulna_product_factor(cpu_scale(a), cpu_scale(b), cpu_scale(y));
        return cpu_can_round(255.0 * 255 * fabsf(factors[0]));
    }
    factors[0] = ulna_sum_factor(cpu_scale(a), cpu_scale(y), 1);
    factors[1] =
        ulna_sum_factor(cpu_scale(b) * (function == ULNA_SUB ? -1.0F : 1), cpu_scale(y), 1);
    return cpu_can_round(255.0 * (fabsf(factors[0]) + fabsf(factors[1])));
}

cpu_phase ulna_cpu_plan_bytes(const ulna_layer *binary, cpu_byte_broadcast *broadcast) {
    const ulna_shape *shape = &binary->outputs[0]->shape;
    *broadcast = (cpu_byte_broadcast){ulna_tensor_count(binary->outputs[0]), 0, {1, 1}};
    size_t passed[2] = {1, 1};
    for (int32_t back = 1; back <= shape->rank; back++) {
        const size_t size = (size_t)ulna_dim_from_end(shape, back);
        const size_t axis = broadcast->rank;
        bool joins = axis > 0;
        for (size_t i = 0; size > 1 && i < 2; i++) {
            const size_t own = (size_t)ulna_dim_from_end(&binary->inputs[i]->shape, back);
            size_t *strides = broadcast->strides[i];
            strides[axis] = own == 1 ? 0 : passed[i];
            joins = joins && strides[axis] == strides[axis - 1] * broadcast->sizes[axis - 1];
            passed[i] *= own;
        }
        if (size > 1 && joins) {
            broadcast->sizes[axis - 1] *= size;
        } else if (size > 1) {
            broadcast->sizes[broadcast->rank++] = size;
        }
    }
    return (cpu_phase){ulna_divide_up(broadcast->count, TASK_ELEMENTS), broadcast->count / 2};
}

cpu_byte_rows ulna_cpu_combine_bytes(const cpu_tasks *tasks, const cpu_byte_broadcast *broadcast,
                                     const cpu_arithmetic *arithmetic,
                                     const uint8_t *const operands[2]) {
    const cpu_integer_kernels *kernels = &tasks->model->kernels.integer;
    const size_t *sizes = broadcast->sizes;
    const size_t size = tasks->layer->outputs[0]->type == ULNA_INT16 ? 2 : 1;
    uint8_t *output = tasks->layer->outputs[0]->data;
    const size_t first = tasks->first * TASK_ELEMENTS;
    const size_t end = ulna_min_size(tasks->end * TASK_ELEMENTS, broadcast->count);
    for (size_t at = first; at < end;) {
        cpu_byte_rows rows = {1, ulna_min_size(sizes[0] - (at % sizes[0]), end - at),
                              output + (at * size), sizes[0] * size};
        if (rows.width == sizes[0]) {
            rows.count =
                ulna_min_size(sizes[1] - (at / sizes[0] % sizes[1]), (end - at) / sizes[0]);
        }
        for (size_t i = 0; i < 2; i++) {
            rows.inputs[i] = operands[i];
            rows.strides[i] = broadcast->strides[i][1] * size;
            rows.repeats[i] = broadcast->strides[i][0] == 0;
            for (size_t axis = 0, rest = at; axis < broadcast->rank; rest /= sizes[axis++]) {
                rows.inputs[i] += rest % sizes[axis] * broadcast->strides[i][axis] * size;
            }
        }
        (size == 2 ? kernels->combine_words : kernels->combine)(arithmetic, &rows);
        at += rows.count * rows.width;
    }
    return (cpu_byte_rows){1, end - first, output + (first * size)};
}
