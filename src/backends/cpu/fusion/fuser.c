// What the fusion rules ask of a partition: which layers are free, and which read a tensor.
#include "backends/cpu/fusion/fuser.h"

bool ulna_cpu_is_free(const cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_subgraph *subgraph = fuser->subgraph;
    return layer && layer->index < subgraph->layer_count &&
           subgraph->layers[layer->index] == layer && !fuser->taken[layer->index];
}

const ulna_layer *ulna_cpu_sole_reader(const cpu_fuser *fuser, const ulna_tensor *tensor) {
    const bool sole = tensor->reader_count == 1 && ulna_cpu_is_free(fuser, tensor->reader);
    return sole ? tensor->reader : NULL;
}

const ulna_layer *ulna_cpu_first_reader(const cpu_fuser *fuser, const ulna_tensor *tensor) {
    if (tensor->reader_count == 1) {
        return ulna_cpu_sole_reader(fuser, tensor);
    }
    const size_t start = tensor->producer->index + 1;
    for (size_t i = start; i < ulna_min_size(start + CPU_LOOK_AHEAD, fuser->subgraph->layer_count);
         i++) {
        const ulna_layer *layer = fuser->subgraph->layers[i];
        if ((ulna_optional_input(layer, 0) == tensor || ulna_optional_input(layer, 1) == tensor) &&
            !fuser->taken[i]) {
            return layer;
        }
    }
    return NULL;
}

size_t ulna_cpu_count_uses(const ulna_layer *const *layers, size_t count,
                           const ulna_tensor *tensor) {
    size_t uses = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t input = 0; input < layers[i]->input_count; input++) {
            uses += layers[i]->inputs[input] == tensor;
        }
    }
    return uses;
}

bool ulna_cpu_packs_constants(const cpu_implementation *implementation, const ulna_layer *head) {
    bool packs = true;
    for (size_t i = 0; i < head->input_count; i++) {
        const bool is_constant = head->inputs[i] && head->inputs[i]->is_constant;
        packs = packs && (!is_constant || (implementation->packed_inputs >> i & 1));
    }
    return packs;
}

void ulna_cpu_fuse(cpu_fuser *fuser, const ulna_layer *const *layers, size_t count,
                   const cpu_implementation *implementation) {
    for (size_t i = 0; i < count; i++) {
        fuser->taken[layers[i]->index] = true;
    }
    fuser->model->host->fuse(fuser->views, layers, count, implementation->name);
}
