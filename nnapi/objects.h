// The objects behind the API's handles, and what their files share.
#ifndef ULNA_NNAPI_OBJECTS_H
#define ULNA_NNAPI_OBJECTS_H

#include <android/NeuralNetworks.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/nnapi.h>
#include <ulna/session.h>

// Returns that result from the enclosing function unless the condition holds.
#define REQUIRE(condition, result)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return ANEURALNETWORKS_##result;                                                       \
        }                                                                                          \
    } while (0)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int tried = (call);                                                                  \
        if (tried) {                                                                               \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

enum { PREFERRED_ALIGNMENT = 64 };

// ---- device.c

// The process's one runtime; NULL if there was no memory for it.
ulna_runtime *nn_runtime(void);

typedef struct nn_backends {
    char text[256]; // as ulna_model_options lists them
} nn_backends;

int nn_backends_of(const ANeuralNetworksDevice *const *chosen, uint32_t count,
                   nn_backends *backends);

// Prints only if ULNA_NNAPI_LOG is set.
void nn_log(const char *heading, const char *message);

// The result for a status, whose message is logged.
int nn_result(ulna_status status, const ulna_error *error);

// ---- types.c

ulna_nnapi_operand nn_operand_of(const ANeuralNetworksOperandType *type);
int nn_info_of(const ulna_nnapi_operand *operand, ulna_tensor_info *info);

// 0 while the shape is unknown.
size_t nn_size_of(const ulna_tensor_info *info);

bool nn_same_encoding(const ulna_tensor_info *a, const ulna_tensor_info *b);

// Fills in what `shape` does not know from `other`. False if they disagree.
bool nn_merge_shapes(ulna_shape *shape, const ulna_shape *other);

// ---- memory.c

struct ANeuralNetworksMemory {
    char *data;
    size_t size;
    int protect;
    void *mapping; // NULL if it was made from a descriptor
    size_t mapping_size;
    ulna_tensor_info info; // if it was made from a descriptor
};

static inline bool nn_is_within(const ANeuralNetworksMemory *memory, size_t offset, size_t length) {
    return offset <= memory->size && length <= memory->size - offset;
}

// ---- model.c

// It owns the graph's arrays, and all that they point to but large values.
struct ANeuralNetworksModel {
    ulna_nnapi_graph graph;
    ulna_nnapi_operand *operands;
    ulna_nnapi_operation *operations; // in running order, once finished
    size_t *positions;                // at which those were added
    struct nn_copy *copies;
    bool is_finished, is_invalid;
    bool has_loops; // in it, or in a model that it refers to
};

static inline const ulna_nnapi_operand *nn_port(const ANeuralNetworksModel *model, bool is_output,
                                                size_t index) {
    const ulna_nnapi_list *list = is_output ? &model->graph.outputs : &model->graph.inputs;
    return index < list->count ? &model->operands[list->indices[index]] : NULL;
}

// ---- order.c

// Checks that each operand gets its value once, and puts the operations in running order.
int nn_order_operations(ANeuralNetworksModel *model);

// ---- compilation.c

typedef struct nn_variant nn_variant;

struct ANeuralNetworksCompilation {
    const ANeuralNetworksModel *model;
    nn_backends backends;  // empty for the default ones
    uint32_t device_count; // 0 for those
    char *cache_folder;
    bool is_finished, is_valid;
    pthread_mutex_t lock;
    nn_variant *variants;
};

// One input or output of an execution.
typedef struct nn_argument {
    bool is_set;
    bool is_too_small; // for the last run's output
    void *data;        // NULL if omitted
    size_t size;
    ulna_shape shape; // as the model and the caller state it
    ulna_shape found; // of the last run's output
} nn_argument;

// A session that no one else is using, for the inputs that are given.
typedef struct nn_lease {
    const ulna_model *model;
    ulna_session *session;
    nn_variant *variant;
    struct nn_lease *next;
} nn_lease;

int nn_lease_session(ANeuralNetworksCompilation *compilation, const nn_argument *inputs,
                     nn_lease **lease);
void nn_return_session(ANeuralNetworksCompilation *compilation, nn_lease *lease);

// ---- execution.c and compute.c

typedef enum nn_stage { NN_PREPARING, NN_COMPUTING, NN_COMPLETED } nn_stage;

struct ANeuralNetworksExecution {
    ANeuralNetworksCompilation *compilation;
    _Atomic nn_stage stage;
    int result;
    bool is_reusable, is_padded, is_timed, has_arguments;
    uint64_t timeout, loop_timeout, duration; // in nanoseconds
    ANeuralNetworksEvent *event;              // of the last run that was started on a thread
    nn_argument *inputs, *outputs;
};

#endif
