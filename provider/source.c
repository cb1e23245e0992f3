// Copies a group's ONNX model and weights.
#include "provider/source.h"

#include <stdlib.h>
#include <string.h>

static ulna_status copy_weights(source *self, const encoder *from, span which, ulna_error *error) {
    for (size_t i = which.start; i < which.end; i++) {
        const ulna_bytes bytes = from->weights[i];
        void *copy = malloc(bytes.size);
        if (!copy) {
            return OUT_OF_MEMORY(error);
        }
        self->weights[i] = (ulna_bytes){memcpy(copy, bytes.data, bytes.size), bytes.size};
    }
    return ULNA_OK;
}

ulna_status source_keep(source *self, const group *nodes, ulna_error *error) {
    const graph *whole = nodes->graph;
    group_write(nodes, &self->written);
    self->weights = calloc(whole->encoder.weight_count + 1, sizeof *self->weights);
    if (!self->weights || self->written.has_failed) {
        return OUT_OF_MEMORY(error);
    }
    self->weight_count = whole->encoder.weight_count;
    for (size_t i = 0; i < nodes->count; i++) {
        ULNA_TRY(copy_weights(self, &whole->encoder, nodes->nodes[i]->encoded.weights, error));
    }
    for (size_t i = 0; i < whole->value_count; i++) {
        const graph_value *value = &whole->values[i];
        if (group_has_input(nodes, value)) {
            ULNA_TRY(copy_weights(self, &whole->encoder, value->initializer.weights, error));
        }
    }
    return ULNA_OK;
}

void source_free(source *self) {
    for (size_t i = 0; i < self->weight_count; i++) {
        free((void *)self->weights[i].data);
    }
    free(self->weights);
    free(self->written.data);
    *self = (source){0};
}
