// A compilation holds a model for each set of inputs that its executions omit, and idle sessions.
#include "objects.h"

enum { OMITTED = -2 };

struct nn_variant {
    nn_variant *next;
    ulna_model *model;
    nn_lease *idle;
    int32_t ranks[]; // of each input: OMITTED, or ULNA_UNKNOWN before any execution has said
};

// `inputs` is NULL while there is no execution.
static int32_t rank_of(const ANeuralNetworksModel *model, const nn_argument *inputs,
                       uint32_t index) {
    if (inputs) {
        return inputs[index].data ? inputs[index].shape.rank : OMITTED;
    }
    ulna_tensor_info info;
    return nn_info_of(nn_port(model, false, index), &info) ? ULNA_UNKNOWN : info.shape.rank;
}

static void log_warning(void *user, ulna_severity severity, const char *message) {
    (void)user;
    if (severity == ULNA_SEVERITY_WARNING) {
        nn_log("warning: ", message);
    }
}

static int optimize(const ANeuralNetworksCompilation *compilation, nn_variant *variant) {
    static const uint32_t unknown_dims[ULNA_MAX_RANK];
    ulna_nnapi_graph graph = compilation->model->graph;
    ulna_nnapi_operand *operands = calloc(graph.operand_count, sizeof *operands);
    REQUIRE(operands, OUT_OF_MEMORY);
    graph.operands = memcpy(operands, graph.operands, graph.operand_count * sizeof *operands);
    for (uint32_t i = 0; i < graph.inputs.count; i++) {
        ulna_nnapi_operand *input = &operands[graph.inputs.indices[i]];
        if (variant->ranks[i] == OMITTED) {
            input->source = ULNA_NNAPI_OMITTED;
        } else if (!input->rank && variant->ranks[i] > 0) {
            input->rank = (uint32_t)variant->ranks[i];
            input->dims = unknown_dims;
        }
    }
    const ulna_model_options options = {
        .backends = compilation->device_count ? compilation->backends.text : NULL,
        .cache_folder = compilation->cache_folder,
        .on_message = log_warning};
    ulna_network *network = NULL;
    ulna_error error;
    ulna_status status =
        ulna_nnapi_convert(nn_runtime(), &(ulna_nnapi_model){&graph}, NULL, NULL, &network, &error);
    if (status == ULNA_OK) {
        status = ulna_optimize(network, &options, &variant->model, &error);
    }
    ulna_network_free(network);
    free(operands);
    return nn_result(status, &error);
}

static int find_variant(ANeuralNetworksCompilation *compilation, const nn_argument *inputs,
                        nn_variant **found) {
    const ANeuralNetworksModel *model = compilation->model;
    const uint32_t count = model->graph.inputs.count;
    for (*found = compilation->variants; *found; *found = (*found)->next) {
        uint32_t same = 0;
        while (same < count && (*found)->ranks[same] == rank_of(model, inputs, same)) {
            same++;
        }
        if (same == count) {
            return ANEURALNETWORKS_NO_ERROR;
        }
    }
    nn_variant *variant = calloc(1, sizeof *variant + (count * sizeof *variant->ranks));
    REQUIRE(variant, OUT_OF_MEMORY);
    for (uint32_t i = 0; i < count; i++) {
        variant->ranks[i] = rank_of(model, inputs, i);
    }
    const int result = optimize(compilation, variant);
    if (result) {
        free(variant);
        return result;
    }
    variant->next = compilation->variants;
    *found = compilation->variants = variant;
    return ANEURALNETWORKS_NO_ERROR;
}

static int take_lease(nn_variant *variant, nn_lease **lease) {
    *lease = variant->idle;
    if (*lease) {
        variant->idle = (*lease)->next;
        return ANEURALNETWORKS_NO_ERROR;
    }
    *lease = malloc(sizeof **lease);
    REQUIRE(*lease, OUT_OF_MEMORY);
    **lease = (nn_lease){.model = variant->model, .variant = variant};
    ulna_error error;
    const int result =
        nn_result(ulna_session_create(variant->model, &(*lease)->session, &error), &error);
    if (result) {
        free(*lease);
    }
    return result;
}

int nn_lease_session(ANeuralNetworksCompilation *compilation, const nn_argument *inputs,
                     nn_lease **lease) {
    nn_variant *variant = NULL;
    pthread_mutex_lock(&compilation->lock);
    int result = find_variant(compilation, inputs, &variant);
    result = result ? result : take_lease(variant, lease);
    pthread_mutex_unlock(&compilation->lock);
    return result;
}

void nn_return_session(ANeuralNetworksCompilation *compilation, nn_lease *lease) {
    pthread_mutex_lock(&compilation->lock);
    lease->next = lease->variant->idle;
    lease->variant->idle = lease;
    pthread_mutex_unlock(&compilation->lock);
}

int ANeuralNetworksCompilation_create(ANeuralNetworksModel *model,
                                      ANeuralNetworksCompilation **compilation) {
    REQUIRE(model && compilation, UNEXPECTED_NULL);
    *compilation = NULL;
    REQUIRE(model->is_finished, BAD_STATE);
    REQUIRE(nn_runtime(), OUT_OF_MEMORY);
    *compilation = malloc(sizeof **compilation);
    REQUIRE(*compilation, OUT_OF_MEMORY);
    **compilation = (ANeuralNetworksCompilation){model, .lock = PTHREAD_MUTEX_INITIALIZER};
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel *model,
                                                const ANeuralNetworksDevice *const *devices,
                                                uint32_t device_count,
                                                ANeuralNetworksCompilation **compilation) {
    REQUIRE(model && compilation, UNEXPECTED_NULL);
    nn_backends backends;
    TRY(nn_backends_of(devices, device_count, &backends));
    TRY(ANeuralNetworksCompilation_create(model, compilation));
    (*compilation)->backends = backends;
    (*compilation)->device_count = device_count;
    return ANEURALNETWORKS_NO_ERROR;
}

static int check_open(const ANeuralNetworksCompilation *compilation) {
    REQUIRE(compilation, UNEXPECTED_NULL);
    REQUIRE(!compilation->is_finished, BAD_STATE);
    return ANEURALNETWORKS_NO_ERROR;
}

// The API lets a driver pass over these three, so they are only checked.
int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation *compilation,
                                             int32_t preference) {
    TRY(check_open(compilation));
    REQUIRE(preference >= 0 && preference <= ANEURALNETWORKS_PREFER_SUSTAINED_SPEED, BAD_DATA);
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation *compilation, int priority) {
    TRY(check_open(compilation));
    REQUIRE(priority == ANEURALNETWORKS_PRIORITY_LOW ||
                priority == ANEURALNETWORKS_PRIORITY_MEDIUM ||
                priority == ANEURALNETWORKS_PRIORITY_HIGH,
            BAD_DATA);
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation *compilation,
                                          uint64_t nanoseconds) {
    (void)nanoseconds;
    TRY(check_open(compilation));
    REQUIRE(compilation->device_count == 1, BAD_DATA);
    return ANEURALNETWORKS_NO_ERROR;
}

// Ulna's cache is keyed by content, so the token is not needed.
int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation *compilation,
                                          const char *folder, const uint8_t *token) {
    REQUIRE(folder && token, UNEXPECTED_NULL);
    TRY(check_open(compilation));
    free(compilation->cache_folder);
    compilation->cache_folder = strdup(folder);
    REQUIRE(compilation->cache_folder, OUT_OF_MEMORY);
    return ANEURALNETWORKS_NO_ERROR;
}

// Whether an operation with optional operands could be refused only because some of the model's
// inputs are meant to be omitted.
static bool may_omit_inputs(const ulna_nnapi_graph *graph) {
    static const int32_t codes[] = {ANEURALNETWORKS_LSTM,
                                    ANEURALNETWORKS_SVDF,
                                    ANEURALNETWORKS_SQUEEZE,
                                    ANEURALNETWORKS_TRANSPOSE,
                                    ANEURALNETWORKS_BIDIRECTIONAL_SEQUENCE_LSTM,
                                    ANEURALNETWORKS_BIDIRECTIONAL_SEQUENCE_RNN,
                                    ANEURALNETWORKS_UNIDIRECTIONAL_SEQUENCE_LSTM,
                                    ANEURALNETWORKS_QUANTIZED_LSTM};
    bool *is_input = calloc(graph->operand_count, sizeof *is_input);
    for (uint32_t i = 0; is_input && i < graph->inputs.count; i++) {
        is_input[graph->inputs.indices[i]] = true;
    }
    bool may = false;
    for (size_t i = 0; is_input && i < graph->operation_count; i++) {
        const ulna_nnapi_operation *operation = &graph->operations[i];
        for (size_t code = 0; code < sizeof codes / sizeof *codes; code++) {
            for (uint32_t at = 1; operation->code == codes[code] && at < operation->inputs.count;
                 at++) {
                may |= is_input[operation->inputs.indices[at]];
            }
        }
    }
    free(is_input);
    return may;
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation *compilation) {
    TRY(check_open(compilation));
    nn_variant *variant = NULL;
    const int result = find_variant(compilation, NULL, &variant);
    compilation->is_finished = true;
    compilation->is_valid = !result || (result == ANEURALNETWORKS_BAD_DATA &&
                                        may_omit_inputs(&compilation->model->graph));
    return compilation->is_valid ? ANEURALNETWORKS_NO_ERROR : result;
}

static int give_preference(const ANeuralNetworksCompilation *compilation, bool is_output,
                           uint32_t index, uint32_t *value, uint32_t preferred) {
    REQUIRE(compilation && value, UNEXPECTED_NULL);
    REQUIRE(compilation->is_valid, BAD_STATE);
    REQUIRE(nn_port(compilation->model, is_output, index), BAD_DATA);
    *value = preferred;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForInput(
    const ANeuralNetworksCompilation *compilation, uint32_t index, uint32_t *alignment) {
    return give_preference(compilation, false, index, alignment, PREFERRED_ALIGNMENT);
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForOutput(
    const ANeuralNetworksCompilation *compilation, uint32_t index, uint32_t *alignment) {
    return give_preference(compilation, true, index, alignment, PREFERRED_ALIGNMENT);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForInput(
    const ANeuralNetworksCompilation *compilation, uint32_t index, uint32_t *padding) {
    return give_preference(compilation, false, index, padding, 1);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForOutput(
    const ANeuralNetworksCompilation *compilation, uint32_t index, uint32_t *padding) {
    return give_preference(compilation, true, index, padding, 1);
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation *compilation) {
    if (!compilation) {
        return;
    }
    while (compilation->variants) {
        nn_variant *variant = compilation->variants;
        while (variant->idle) {
            nn_lease *lease = variant->idle;
            variant->idle = lease->next;
            ulna_session_free(lease->session);
            free(lease);
        }
        compilation->variants = variant->next;
        ulna_model_free(variant->model);
        free(variant);
    }
    pthread_mutex_destroy(&compilation->lock);
    free(compilation->cache_folder);
    free(compilation);
}
