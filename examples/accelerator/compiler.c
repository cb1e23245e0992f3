// From a partition's layers to a program.
#include "npu.h"

#include <math.h>
#include <string.h>

static size_t data_size(const ulna_layer *layer) {
    if (layer->op != ULNA_OP_CONV) {
        return 256;
    }
    const ulna_tensor *weights = layer->inputs[1];
    const size_t size = ((size_t)weights->shape.dims[0] * sizeof(channel)) +
                        (ulna_tensor_count(weights) * sizeof(int16_t));
    return (size + 7) / 8 * 8;
}

size_t program_size(const ulna_subgraph *subgraph) {
    size_t size = sizeof(program);
    for (size_t i = 0; i < subgraph->layer_count; i++) {
        size += sizeof(instruction) + data_size(subgraph->layers[i]);
    }
    return size;
}

// A tensor that is not on the boundary gets room in the scratch when it is first met.
static operand locate(const ulna_subgraph *subgraph, program *compiled, const ulna_tensor *tensor) {
    for (uint64_t i = compiled->count; i-- > 0;) {
        if (subgraph->layers[i]->outputs[0] == tensor) {
            return compiled->instructions[i].y;
        }
    }
    const int32_t flip = tensor->type == ULNA_INT8 ? 128 : 0;
    operand found = {SCRATCH,
                     compiled->scratch_size,
                     ulna_shape_count(&tensor->shape),
                     {0},
                     flip,
                     tensor->quantization.zero_point + flip};
    memcpy(found.sizes, tensor->shape.dims, sizeof found.sizes);
    for (size_t i = 0; i < subgraph->input_count + subgraph->output_count; i++) {
        const bool is_input = i < subgraph->input_count;
        const size_t index = is_input ? i : i - subgraph->input_count;
        if ((is_input ? subgraph->inputs : subgraph->outputs)[index] == tensor) {
            found.place = is_input ? INPUT : OUTPUT;
            found.at = index;
        }
    }
    compiled->scratch_size += found.place == SCRATCH ? (uint64_t)found.count : 0;
    return found;
}

static void compile_conv(const ulna_layer *layer, instruction *op, channel *channels) {
    const ulna_conv_desc *desc = layer->desc;
    const ulna_tensor *weights = layer->inputs[1];
    const ulna_tensor *bias = layer->inputs[2];
    op->groups = desc->groups;
    for (int axis = 0; axis < 2; axis++) {
        op->taps[axis] = weights->shape.dims[1 + axis];
        op->strides[axis] = desc->window.strides[axis];
        op->dilations[axis] = desc->window.dilations[axis];
        op->pads[axis] =
            ulna_window_pads(&desc->window, axis, op->x.sizes[1 + axis], op->taps[axis]).before;
    }
    const size_t outputs = (size_t)weights->shape.dims[0];
    for (size_t i = 0; i < outputs; i++) {
        const double unit =
            (double)layer->inputs[0]->quantization.scale * ulna_scale_at(&weights->quantization, i);
        const double ratio = bias && unit ? ulna_scale_at(&bias->quantization, i) / unit : 0;
        const double steps = bias ? (double)ulna_parameter_at(bias, i) : 0;
        const double rescaled = ratio == 0 || fabs(ratio - 1) < 1e-6 ? steps : rint(steps * ratio);
        channels[i].bias = (int64_t)fmin(fmax(rescaled, -0x1p62), 0x1p62);
        channels[i].factor = (float)(unit / layer->outputs[0]->quantization.scale);
    }
    int16_t *packed = (int16_t *)(channels + outputs);
    const size_t row = (size_t)(op->taps[0] * op->taps[1] * weights->shape.dims[3]);
    for (size_t i = 0; i < outputs * row; i++) {
        const int32_t stored = weights->type == ULNA_INT8 ? ((const int8_t *)weights->data)[i]
                                                          : ((const uint8_t *)weights->data)[i];
        packed[i] = (int16_t)(stored - ulna_zero_point_at(&weights->quantization, i / row));
    }
}

// The host's own kernel fills in the table, so the device gives the very values of `ref`.
static ulna_status compile_table(const ulna_host *host, const ulna_layer *layer, uint8_t *table,
                                 ulna_error *error) {
    uint8_t bytes[256];
    for (int i = 0; i < 256; i++) {
        bytes[i] = (uint8_t)i;
        table[i] = (uint8_t)(255 - i); // what the StandIn does
    }
    if (layer->op == ULNA_OP_STAND_IN) {
        return ULNA_OK;
    }
    ulna_tensor x = *layer->inputs[0];
    ulna_tensor y = *layer->outputs[0];
    x.shape = y.shape = (ulna_shape){1, {256}};
    x.data = bytes;
    y.data = table;
    ulna_layer sampled = *layer;
    sampled.inputs = (const ulna_tensor *[]){&x};
    sampled.outputs = (const ulna_tensor *[]){&y};
    return host->evaluate(host, &sampled, error);
}

ulna_status compile(const ulna_host *host, const ulna_subgraph *subgraph, program *compiled,
                    ulna_error *error) {
    size_t offset = sizeof(program) + (subgraph->layer_count * sizeof(instruction));
    for (; compiled->count < subgraph->layer_count; compiled->count++) {
        const ulna_layer *layer = subgraph->layers[compiled->count];
        instruction *op = &compiled->instructions[compiled->count];
        void *data = (char *)compiled + offset;
        op->code = layer->op == ULNA_OP_CONV ? CONVOLVE : LOOK_UP;
        op->x = locate(subgraph, compiled, layer->inputs[0]);
        op->y = locate(subgraph, compiled, layer->outputs[0]);
        op->data = offset;
        offset += data_size(layer);
        if (op->code == CONVOLVE) {
            compile_conv(layer, op, data);
        } else {
            ULNA_TRY(compile_table(host, layer, data, error));
        }
    }
    return ULNA_OK;
}
