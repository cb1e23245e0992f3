// Setting up an execution, and reading what its run found.
#include "objects.h"

#include <sys/mman.h>

uint64_t ANeuralNetworks_getDefaultLoopTimeout(void) {
    return UINT64_C(2000000000);
}

uint64_t ANeuralNetworks_getMaximumLoopTimeout(void) {
    return UINT64_C(15000000000);
}

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation *compilation,
                                    ANeuralNetworksExecution **execution) {
    REQUIRE(compilation && execution, UNEXPECTED_NULL);
    *execution = NULL;
    REQUIRE(compilation->is_valid, BAD_STATE);
    const ulna_nnapi_graph *graph = &compilation->model->graph;
    const size_t count = (size_t)graph->inputs.count + graph->outputs.count;
    ANeuralNetworksExecution *made = calloc(1, sizeof *made + (count * sizeof(nn_argument)));
    REQUIRE(made, OUT_OF_MEMORY);
    made->compilation = compilation;
    made->loop_timeout = ANeuralNetworks_getDefaultLoopTimeout();
    made->inputs = (nn_argument *)(made + 1);
    made->outputs = made->inputs + graph->inputs.count;
    *execution = made;
    return ANEURALNETWORKS_NO_ERROR;
}

static int check_open(const ANeuralNetworksExecution *execution) {
    REQUIRE(execution, UNEXPECTED_NULL);
    REQUIRE(execution->stage == NN_PREPARING, BAD_STATE);
    return ANEURALNETWORKS_NO_ERROR;
}

// What a caller gives for one input or output.
typedef struct request {
    bool is_output;
    int32_t index;
    const ANeuralNetworksOperandType *type;
    const ulna_tensor_info *held; // of memory that was made from a descriptor
    void *data;
    size_t length;
} request;

static int resolve_type(const ulna_nnapi_operand *port, const request *r, ulna_tensor_info *info) {
    TRY(nn_info_of(port, info));
    if (r->held) {
        REQUIRE(nn_same_encoding(info, r->held) && nn_merge_shapes(&info->shape, &r->held->shape),
                BAD_DATA);
    }
    if (r->type) {
        const ulna_nnapi_operand given = nn_operand_of(r->type);
        REQUIRE(given.type == port->type && given.scale == port->scale &&
                    given.zero_point == port->zero_point,
                BAD_DATA);
        ulna_tensor_info stated;
        TRY(nn_info_of(&given, &stated));
        REQUIRE(r->is_output || !r->data || ulna_shape_is_known(&stated.shape), BAD_DATA);
        REQUIRE(nn_merge_shapes(&info->shape, &stated.shape), BAD_DATA);
    }
    return ANEURALNETWORKS_NO_ERROR;
}

static int set_argument(ANeuralNetworksExecution *execution, request r) {
    REQUIRE(r.data || !r.length, UNEXPECTED_NULL);
    TRY(check_open(execution));
    const ulna_nnapi_operand *port =
        nn_port(execution->compilation->model, r.is_output, (size_t)r.index);
    REQUIRE(port, BAD_DATA);
    ulna_tensor_info info;
    TRY(resolve_type(port, &r, &info));
    const size_t size = nn_size_of(&info);
    if (r.data && size) {
        REQUIRE(r.length == size || (execution->is_padded && r.length > size), BAD_DATA);
    }
    REQUIRE(size || r.is_output || !r.data, BAD_DATA);
    nn_argument *argument = &(r.is_output ? execution->outputs : execution->inputs)[r.index];
    REQUIRE(!argument->is_set, BAD_STATE);
    *argument = (nn_argument){
        .is_set = true, .data = r.data, .size = size ? size : r.length, .shape = info.shape};
    execution->has_arguments = true;
    return ANEURALNETWORKS_NO_ERROR;
}

// Memory that was made from a descriptor is used whole, with an offset and a length of 0.
static int set_from_memory(ANeuralNetworksExecution *execution, request r,
                           const ANeuralNetworksMemory *memory, size_t offset) {
    REQUIRE(memory, UNEXPECTED_NULL);
    TRY(check_open(execution));
    if (!memory->mapping) {
        REQUIRE(!offset && !r.length, BAD_DATA);
        r.held = &memory->info;
        r.length = memory->size;
    }
    REQUIRE(nn_is_within(memory, offset, r.length), BAD_DATA);
    REQUIRE(memory->protect & (r.is_output ? PROT_WRITE : PROT_READ), BAD_DATA);
    r.data = memory->data + offset;
    return set_argument(execution, r);
}

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution *execution, int32_t index,
                                      const ANeuralNetworksOperandType *type, const void *buffer,
                                      size_t length) {
    const request input = {.index = index, .type = type, .data = (void *)buffer, .length = length};
    return set_argument(execution, input);
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution *execution, int32_t index,
                                       const ANeuralNetworksOperandType *type, void *buffer,
                                       size_t length) {
    const request output = {
        .is_output = true, .index = index, .type = type, .data = buffer, .length = length};
    return set_argument(execution, output);
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution *execution, int32_t index,
                                                const ANeuralNetworksOperandType *type,
                                                const ANeuralNetworksMemory *memory, size_t offset,
                                                size_t length) {
    const request input = {.index = index, .type = type, .length = length};
    return set_from_memory(execution, input, memory, offset);
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution *execution, int32_t index,
                                                 const ANeuralNetworksOperandType *type,
                                                 const ANeuralNetworksMemory *memory, size_t offset,
                                                 size_t length) {
    const request output = {.is_output = true, .index = index, .type = type, .length = length};
    return set_from_memory(execution, output, memory, offset);
}

int ANeuralNetworksExecution_enableInputAndOutputPadding(ANeuralNetworksExecution *execution,
                                                         bool enable) {
    TRY(check_open(execution));
    REQUIRE(!execution->has_arguments, BAD_STATE);
    execution->is_padded = enable;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_setReusable(ANeuralNetworksExecution *execution, bool reusable) {
    TRY(check_open(execution));
    execution->is_reusable = reusable;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution *execution, bool measure) {
    TRY(check_open(execution));
    REQUIRE(execution->compilation->device_count == 1, BAD_DATA);
    execution->is_timed = measure;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution *execution, uint64_t nanoseconds) {
    TRY(check_open(execution));
    REQUIRE(execution->compilation->device_count == 1, BAD_DATA);
    execution->timeout = nanoseconds;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution *execution,
                                            uint64_t nanoseconds) {
    TRY(check_open(execution));
    const uint64_t most = ANeuralNetworks_getMaximumLoopTimeout();
    const uint64_t wanted = nanoseconds ? nanoseconds : 1; // to Ulna, 0 is no limit
    execution->loop_timeout = wanted < most ? wanted : most;
    return ANEURALNETWORKS_NO_ERROR;
}

static int find_output(const ANeuralNetworksExecution *execution, int32_t index,
                       const nn_argument **output) {
    REQUIRE(execution, UNEXPECTED_NULL);
    REQUIRE(
        execution->stage == NN_COMPLETED &&
            (!execution->result || execution->result == ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE),
        BAD_STATE);
    REQUIRE(nn_port(execution->compilation->model, true, (size_t)index), BAD_DATA);
    *output = &execution->outputs[index];
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution *execution,
                                                  int32_t index, uint32_t *rank) {
    REQUIRE(rank, UNEXPECTED_NULL);
    const nn_argument *output = NULL;
    TRY(find_output(execution, index, &output));
    *rank = (uint32_t)output->found.rank;
    REQUIRE(!output->is_too_small, OUTPUT_INSUFFICIENT_SIZE);
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution *execution,
                                                        int32_t index, uint32_t *dims) {
    REQUIRE(dims, UNEXPECTED_NULL);
    const nn_argument *output = NULL;
    TRY(find_output(execution, index, &output));
    REQUIRE(output->found.rank, BAD_DATA);
    for (int32_t axis = 0; axis < output->found.rank; axis++) {
        dims[axis] = (uint32_t)output->found.dims[axis];
    }
    REQUIRE(!output->is_too_small, OUTPUT_INSUFFICIENT_SIZE);
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution *execution, int32_t code,
                                         uint64_t *nanoseconds) {
    REQUIRE(execution && nanoseconds, UNEXPECTED_NULL);
    REQUIRE(code >= 0 && code <= ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER, BAD_DATA);
    *nanoseconds = UINT64_MAX;
    REQUIRE(execution->stage == NN_COMPLETED && !execution->result && execution->is_timed,
            BAD_STATE);
    *nanoseconds = execution->duration;
    return ANEURALNETWORKS_NO_ERROR;
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution *execution) {
    if (execution) {
        ANeuralNetworksEvent_free(execution->event);
    }
    free(execution);
}
