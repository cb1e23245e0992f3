// Layers that exist for backends. ULNA_OP_COPY, which moves a tensor between kinds of memory, is
// only ever added by the optimiser.
#ifndef ULNA_OPS_CUSTOM_H
#define ULNA_OPS_CUSTOM_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_stand_in_desc {
    const char *op;     // the operator's name in its format, such as "edgetpu-custom-op"
    const char *reason; // why Ulna could not read it as one of its own; may be NULL
    ulna_bytes options; // as in the file: TFLite's custom options, or ONNX's whole NodeProto
} ulna_stand_in_desc;

// Keeps the place of an operator that Ulna lacks, for a plug-in to claim.
static inline void ulna_add_stand_in(ulna_network *network, const char *name,
                                     const ulna_tensor *const *inputs, size_t input_count,
                                     const ulna_stand_in_desc *desc,
                                     const ulna_tensor_info *output_infos,
                                     const ulna_tensor **outputs, size_t output_count) {
    const ulna_layer_spec spec = {ULNA_OP_STAND_IN, name,        desc,         sizeof *desc,
                                  inputs,           input_count, output_count, output_infos};
    ulna_add_layer(network, &spec, outputs);
}

typedef struct ulna_fused_desc {
    const char *kind;   // what a backend knows the combination by
    ulna_network *body; // from ulna_network_create_body()
} ulna_fused_desc;

// Several layers as one. If no backend takes it whole, its body takes its place.
static inline void ulna_add_fused(ulna_network *network, const char *name,
                                  const ulna_tensor *const *inputs, size_t input_count,
                                  const ulna_fused_desc *desc, const ulna_tensor **outputs,
                                  size_t output_count) {
    const ulna_layer_spec spec = {ULNA_OP_FUSED, name,        desc,         sizeof *desc,
                                  inputs,        input_count, output_count, NULL};
    ulna_add_layer(network, &spec, outputs);
}

typedef struct ulna_precompiled_desc {
    const char *backend; // the only one that is offered the layer
    void *blob;
    size_t size;
    // Called once, when nothing needs the blob any more, even if adding the layer fails. May be
    // NULL.
    void (*destroy)(void *user, void *blob);
    void *user;
} ulna_precompiled_desc;

// Holds what a backend has compiled.
static inline void ulna_add_precompiled(ulna_network *network, const char *name,
                                        const ulna_tensor *const *inputs, size_t input_count,
                                        const ulna_precompiled_desc *desc,
                                        const ulna_tensor_info *output_infos,
                                        const ulna_tensor **outputs, size_t output_count) {
    const ulna_layer_spec spec = {ULNA_OP_PRECOMPILED, name,        desc,
                                  sizeof *desc,        inputs,      input_count,
                                  output_count,        output_infos};
    ulna_add_layer(network, &spec, outputs);
}

ULNA_END_DECLS

#endif
