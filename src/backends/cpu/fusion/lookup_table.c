// Look-up tables for layers that make one byte from another.
#include "backends/cpu/fusion/executor.h"

#include <string.h>

static bool is_single_constant(const ulna_tensor *tensor) {
    return tensor->is_constant && ulna_shape_count(&tensor->shape) == 1;
}

// 0 for the source, i + 1 for the result of layer i, and past those for any other tensor.
static size_t place_of(const cpu_post_op *function, const ulna_tensor *tensor) {
    size_t place = 0;
    while (place <= function->layer_count &&
           tensor != (place ? function->layers[place - 1]->outputs[0] : function->source)) {
        place++;
    }
    return place;
}

bool ulna_cpu_can_tabulate(const cpu_post_op *function, const ulna_layer *layer) {
    const bool is_elementwise =
        layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY || layer->op == ULNA_OP_CONVERT;
    if (!is_elementwise || function->layer_count == CPU_MAX_TABULATED ||
        !cpu_is_quantized_bytes(function->source) ||
        !(cpu_is_quantized_bytes(layer->outputs[0]) || layer->outputs[0]->type == ULNA_FLOAT32)) {
        return false;
    }
    bool varies = false;
    for (size_t i = 0; i < layer->input_count; i++) {
        if (place_of(function, layer->inputs[i]) <= function->layer_count) {
            varies = true;
        } else if (!is_single_constant(layer->inputs[i])) {
            return false;
        }
    }
    return varies;
}

static ulna_tensor stand_in(const ulna_tensor *tensor, void *data, int64_t count) {
    ulna_tensor copy = *tensor;
    copy.shape = (ulna_shape){1, {count}};
    copy.quantization.axis = 0;
    copy.data = data;
    return copy;
}

ulna_status ulna_cpu_tabulate(const cpu_preparation *job, const cpu_post_op *function,
                              uint8_t table[CPU_TABLE_SIZE]) {
    float values[CPU_MAX_TABULATED + 1][CPU_TABLE_SIZE]; // or as many bytes
    for (size_t i = 0; i < CPU_TABLE_SIZE; i++) {
        ((uint8_t *)values[0])[i] = (uint8_t)i;
    }
    for (size_t i = 0; i < function->layer_count; i++) {
        ulna_layer layer = *function->layers[i];
        const ulna_tensor output = stand_in(layer.outputs[0], values[i + 1], CPU_TABLE_SIZE);
        ulna_tensor inputs[2];
        for (size_t j = 0; j < layer.input_count; j++) {
            const size_t place = place_of(function, layer.inputs[j]);
            inputs[j] = place <= i ? stand_in(layer.inputs[j], values[place], CPU_TABLE_SIZE)
                                   : stand_in(layer.inputs[j], layer.inputs[j]->data, 1);
        }
        layer.outputs = (const ulna_tensor *[]){&output};
        layer.inputs = (const ulna_tensor *[]){&inputs[0], &inputs[1]};
        ULNA_TRY(job->model->host->evaluate(job->model->host, &layer, job->error));
    }
    memcpy(table, values[function->layer_count], CPU_TABLE_SIZE);
    return ULNA_OK;
}
