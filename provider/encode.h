// Turns what ONNX Runtime holds back into ONNX's own messages, for Ulna's importer to read.
//
// No weight is copied. Each is written as external data, whose location is its index in a list of
// where ONNX Runtime keeps them.
#ifndef ULNA_PROVIDER_ENCODE_H
#define ULNA_PROVIDER_ENCODE_H

#include "provider/supplied.h"
#include "provider/writer.h"

typedef struct encoder {
    const ort_api *api;
    const supplied_names *supplied;
    writer messages;
    ulna_bytes *weights;
    size_t weight_count, weight_capacity;
    // The graph around the nodes is not at hand, so their subgraphs get its constants as their own.
    bool is_detached;
} encoder;

void encoder_free(encoder *self);

// Each adds one field of a GraphProto. After a failure, what it wrote is not to be used.
ulna_status encode_node(encoder *self, const OrtNode *node, ulna_error *error);
ulna_status encode_initializer(encoder *self, const OrtValueInfo *value, ulna_error *error);
void encode_declaration(writer *to, field list, const char *name, const ort_tensor *tensor);

// Adds fields of a ModelProto.
ulna_status encode_opsets(encoder *self, const OrtGraph *graph, ulna_error *error);

// For ulna_read_options; `weights` is an encoder's list, or a copy of it.
ulna_bytes find_weight(void *weights, const char *location);

#endif
