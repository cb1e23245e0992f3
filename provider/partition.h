// A group of nodes as a model of Ulna's, which ONNX Runtime runs as one fused node.
//
// An initialiser that a run may override is a constant of the model, so that it is packed. Each run
// compares it with its default, and the first to override it makes the model anew with that one as
// an input.
//
// A constant that the program supplies has the file's value in the model until the first run, which
// makes the model anew if the program's differs.
#ifndef ULNA_PROVIDER_PARTITION_H
#define ULNA_PROVIDER_PARTITION_H

#include "provider/mutex.h"
#include "provider/source.h"

typedef struct port {
    char *name;
    size_t position; // among the fused node's inputs or outputs
    bool has_default;
    bool has_default_shape; // no override can have another
    ort_tensor initial;     // an initialiser's value, in the source
} port;

typedef struct runner runner;

struct partition {
    OrtNodeComputeInfo compute;
    const provider *provider;
    partition *next;
    port *inputs, *outputs, *supplied;
    size_t input_count, output_count, supplied_count;
    size_t default_count; // among the inputs

    mutex lock;    // for the rest
    source source; // only while the model may have to be made again
    bool awaits_supplied;
    bool is_model_stale; // the source has other weights
    ulna_model *model;
    bool *is_fed; // for each input, whether the model has it
    size_t generation;
    runner *idle;
};

// `model` was made from what the group writes, and is the partition's even after a failure.
ulna_status partition_create(const group *nodes, ulna_model *model, partition **made,
                             ulna_error *error);
// Frees the whole list.
void partition_free(partition *self);

// Finds each port's position, if the node was made of this partition's group.
ulna_status partition_connect(partition *self, const OrtNode *fused, bool *is_its_node,
                              ulna_error *error);

// ---- overrides.c

// Whether this run gives an input something other than its default.
ulna_status port_is_overridden(const ort_api *api, const port *input, OrtKernelContext *context,
                               bool *differs, ulna_error *error);

// Each replaces the model if it does not suit this run. The caller holds the lock.
ulna_status partition_feed_overridden(partition *self, OrtKernelContext *context,
                                      ulna_error *error);
ulna_status partition_take_supplied(partition *self, OrtKernelContext *context, ulna_error *error);

// ---- run.c

// Any number of threads may call it at once.
ulna_status partition_run(partition *self, OrtKernelContext *context, ulna_error *error);
// Frees the whole list.
void runner_free(runner *self);

#endif
