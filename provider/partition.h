// A group of nodes as a model of Ulna's, which ONNX Runtime runs as one fused node.
//
// An initialiser that a run may override is a constant of the model, so that it is packed. Each run
// compares it with its default, and the first to override it makes the model anew with that one as
// an input.
#ifndef ULNA_PROVIDER_PARTITION_H
#define ULNA_PROVIDER_PARTITION_H

#include "provider/group.h"
#include "provider/mutex.h"

typedef struct port {
    char *name;
    size_t position; // among the fused node's inputs or outputs
    bool has_default;
    bool has_default_shape; // no override can have another
    ort_tensor initial;     // the default
} port;

typedef struct runner runner;

struct partition {
    OrtNodeComputeInfo compute;
    const provider *provider;
    partition *next;
    port *inputs, *outputs;
    size_t input_count, output_count, default_count;

    // With defaults: all that it takes to make the model again. The weights are copies.
    writer written;
    ulna_bytes *weights;
    size_t weight_count;

    mutex lock; // for the rest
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

// Replaces the model by one that has these inputs. The caller holds the lock.
ulna_status partition_feed(partition *self, const bool *is_fed, ulna_error *error);

// ---- run.c

// Any number of threads may call it at once.
ulna_status partition_run(partition *self, OrtKernelContext *context, ulna_error *error);
// Frees the whole list.
void runner_free(runner *self);

#endif
