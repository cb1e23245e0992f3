// What a layer costs: multiply-adds for reports, and work for limits.
#include "ops/ops.h"

uint64_t ulna_layer_macs(const ulna_layer *layer) {
    enum { MOST_TENSORS = 40 }; // no operator that multiplies has more
    const ulna_op_def *def = ulna_op_lookup(layer->op);
    uint64_t macs = 0;
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        macs += ulna_layer_macs(layer->body->layers[i]);
    }
    const size_t count = layer->input_count + layer->output_count;
    if (!def->macs || count > MOST_TENSORS) {
        return macs;
    }
    ulna_tensor copies[MOST_TENSORS];
    ulna_tensor *tensors[MOST_TENSORS] = {0};
    for (size_t i = 0; i < count; i++) {
        const ulna_tensor *tensor =
            i < layer->input_count ? layer->inputs[i] : layer->outputs[i - layer->input_count];
        if (tensor) {
            copies[i] = *tensor;
            copies[i].shape =
                ulna_shape_is_known(&tensor->shape) ? tensor->shape : tensor->typical_shape;
            tensors[i] = &copies[i];
            if (!ulna_shape_is_known(&copies[i].shape)) {
                return 0;
            }
        }
    }
    ulna_op_call call = ulna_layer_call(layer, NULL);
    call.inputs = (const ulna_tensor *const *)tensors;
    call.outputs = tensors + layer->input_count;
    return def->macs(&call);
}

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

uint64_t ulna_layer_work(const ulna_layer *layer) {
    const ulna_op_def *def = ulna_op_lookup(layer->op);
    if (def->flags & (ULNA_VIEW | ULNA_READS_SHAPES)) {
        return 0;
    }
    const ulna_op_call call = ulna_layer_call(layer, NULL);
    uint64_t work = larger(def->macs ? def->macs(&call) : 0, def->work ? def->work(&call) : 0);
    for (size_t i = 0; i < layer->input_count; i++) {
        work = larger(work, layer->inputs[i] ? ulna_tensor_count(layer->inputs[i]) : 0);
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        work = larger(work, ulna_tensor_count(layer->outputs[i]));
    }
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        work = larger(work, ulna_layer_work(layer->body->layers[i]));
    }
    return work;
}
