// Building a model: the calls fill in the description that the converter takes.
#include "objects.h"

#include <sys/mman.h>

typedef struct nn_copy {
    struct nn_copy *next;
    max_align_t bytes[];
} nn_copy;

// A copy that lasts as long as the model; NULL if there is no memory.
static void *keep(ANeuralNetworksModel *model, const void *data, size_t count, size_t size) {
    nn_copy *copy = count < PTRDIFF_MAX / size ? malloc(sizeof *copy + (count * size)) : NULL;
    if (!copy) {
        return NULL;
    }
    copy->next = model->copies;
    model->copies = copy;
    return count ? memcpy(copy->bytes, data, count * size) : copy->bytes;
}

// The array with room for one more, or NULL. It doubles whenever its length is a power of two.
static void *grow(void *array, size_t count, size_t size) {
    if (count & (count - 1)) {
        return array;
    }
    return count > SIZE_MAX / 2 / size ? NULL : realloc(array, count ? 2 * count * size : size);
}

static int check_open(const ANeuralNetworksModel *model) {
    REQUIRE(model, UNEXPECTED_NULL);
    REQUIRE(!model->is_finished && !model->is_invalid, BAD_STATE);
    return ANEURALNETWORKS_NO_ERROR;
}

static int find_operand(ANeuralNetworksModel *model, int32_t index, ulna_nnapi_operand **operand) {
    TRY(check_open(model));
    REQUIRE((size_t)index < model->graph.operand_count, BAD_DATA);
    *operand = &model->operands[index];
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksModel_create(ANeuralNetworksModel **model) {
    REQUIRE(model, UNEXPECTED_NULL);
    *model = calloc(1, sizeof **model);
    return *model ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_OUT_OF_MEMORY;
}

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel *model,
                                    const ANeuralNetworksOperandType *type) {
    REQUIRE(type, UNEXPECTED_NULL);
    TRY(check_open(model));
    ulna_nnapi_operand operand = nn_operand_of(type);
    if (operand.type == ANEURALNETWORKS_MODEL) {
        REQUIRE(!operand.rank, BAD_DATA);
    } else {
        ulna_tensor_info info;
        TRY(nn_info_of(&operand, &info));
    }
    operand.dims = keep(model, operand.dims, operand.rank, sizeof *operand.dims);
    REQUIRE(operand.dims, OUT_OF_MEMORY);
    ulna_nnapi_operand *operands =
        grow(model->operands, model->graph.operand_count, sizeof operand);
    REQUIRE(operands, OUT_OF_MEMORY);
    operands[model->graph.operand_count++] = operand;
    model->graph.operands = model->operands = operands;
    return ANEURALNETWORKS_NO_ERROR;
}

static int set_value(ulna_nnapi_operand *operand, const void *data, size_t length) {
    ulna_tensor_info info;
    TRY(nn_info_of(operand, &info));
    REQUIRE(length && length == nn_size_of(&info), BAD_DATA);
    operand->source = ULNA_NNAPI_INLINE;
    operand->data = data;
    operand->size = length;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel *model, int32_t index,
                                         const void *buffer, size_t length) {
    REQUIRE(buffer || !length, UNEXPECTED_NULL);
    ulna_nnapi_operand *operand = NULL;
    TRY(find_operand(model, index, &operand));
    if (!buffer) {
        operand->source = ULNA_NNAPI_OMITTED;
        return ANEURALNETWORKS_NO_ERROR;
    }
    if (length <= ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES) {
        buffer = keep(model, buffer, length, 1);
        REQUIRE(buffer, OUT_OF_MEMORY);
    }
    return set_value(operand, buffer, length);
}

int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel *model, int32_t index,
                                                   const ANeuralNetworksMemory *memory,
                                                   size_t offset, size_t length) {
    REQUIRE(memory, UNEXPECTED_NULL);
    ulna_nnapi_operand *operand = NULL;
    TRY(find_operand(model, index, &operand));
    REQUIRE(memory->mapping && (memory->protect & PROT_READ) &&
                nn_is_within(memory, offset, length),
            BAD_DATA);
    return set_value(operand, memory->data + offset, length);
}

int ANeuralNetworksModel_setOperandValueFromModel(ANeuralNetworksModel *model, int32_t index,
                                                  const ANeuralNetworksModel *value) {
    REQUIRE(value, UNEXPECTED_NULL);
    ulna_nnapi_operand *operand = NULL;
    TRY(find_operand(model, index, &operand));
    REQUIRE(value->is_finished, BAD_STATE);
    REQUIRE(operand->type == ANEURALNETWORKS_MODEL, BAD_DATA);
    operand->source = ULNA_NNAPI_GRAPH;
    operand->graph = &value->graph;
    model->has_loops |= value->has_loops;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    ANeuralNetworksModel *model, int32_t index,
    const ANeuralNetworksSymmPerChannelQuantParams *channels) {
    REQUIRE(channels, UNEXPECTED_NULL);
    ulna_nnapi_operand *operand = NULL;
    TRY(find_operand(model, index, &operand));
    REQUIRE(operand->type == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL && channels->scales &&
                channels->channelDim < operand->rank &&
                channels->scaleCount == operand->dims[channels->channelDim],
            BAD_DATA);
    ulna_nnapi_operand scaled = *operand;
    scaled.channel_axis = channels->channelDim;
    scaled.channel_scales = keep(model, channels->scales, channels->scaleCount, sizeof(float));
    REQUIRE(scaled.channel_scales, OUT_OF_MEMORY);
    ulna_tensor_info info;
    ulna_error error;
    TRY(nn_result(ulna_nnapi_operand_info(&scaled, &info, &error), &error));
    *operand = scaled;
    return ANEURALNETWORKS_NO_ERROR;
}

static int keep_list(ANeuralNetworksModel *model, uint32_t count, const uint32_t *indices,
                     ulna_nnapi_list *list) {
    for (uint32_t i = 0; i < count; i++) {
        REQUIRE(indices[i] < model->graph.operand_count, BAD_DATA);
    }
    *list = (ulna_nnapi_list){count, keep(model, indices, count, sizeof *indices)};
    return list->indices ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_OUT_OF_MEMORY;
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel *model,
                                      ANeuralNetworksOperationType type, uint32_t input_count,
                                      const uint32_t *inputs, uint32_t output_count,
                                      const uint32_t *outputs) {
    REQUIRE(inputs && outputs, UNEXPECTED_NULL);
    TRY(check_open(model));
    ulna_nnapi_operation operation = {type};
    TRY(keep_list(model, input_count, inputs, &operation.inputs));
    TRY(keep_list(model, output_count, outputs, &operation.outputs));
    ulna_error error;
    TRY(nn_result(ulna_nnapi_check_operation(&model->graph, &operation, &error), &error));
    ulna_nnapi_operation *operations =
        grow(model->operations, model->graph.operation_count, sizeof operation);
    REQUIRE(operations, OUT_OF_MEMORY);
    operations[model->graph.operation_count++] = operation;
    model->graph.operations = model->operations = operations;
    model->has_loops |= type == ANEURALNETWORKS_WHILE;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel *model, uint32_t input_count,
                                                  const uint32_t *inputs, uint32_t output_count,
                                                  const uint32_t *outputs) {
    REQUIRE((inputs || !input_count) && outputs, UNEXPECTED_NULL);
    TRY(check_open(model));
    ulna_nnapi_list lists[2];
    TRY(keep_list(model, input_count, inputs, &lists[0]));
    TRY(keep_list(model, output_count, outputs, &lists[1]));
    model->graph.inputs = lists[0];
    model->graph.outputs = lists[1];
    return ANEURALNETWORKS_NO_ERROR;
}

// It is a permission, and float32 is always within it.
int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel *model, bool allow) {
    (void)allow;
    return check_open(model);
}

int ANeuralNetworksModel_finish(ANeuralNetworksModel *model) {
    TRY(check_open(model));
    const int result = nn_order_operations(model);
    model->is_finished = !result;
    model->is_invalid = result == ANEURALNETWORKS_BAD_DATA;
    return result;
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(
    const ANeuralNetworksModel *model, const ANeuralNetworksDevice *const *devices,
    uint32_t device_count, bool *supported) {
    REQUIRE(model && devices && supported, UNEXPECTED_NULL);
    REQUIRE(model->is_finished, BAD_STATE);
    nn_backends backends;
    TRY(nn_backends_of(devices, device_count, &backends));
    REQUIRE(nn_runtime(), OUT_OF_MEMORY);
    ulna_nnapi_verdict *verdicts = calloc(model->graph.operation_count, sizeof *verdicts);
    REQUIRE(verdicts, OUT_OF_MEMORY);
    ulna_network *network = NULL;
    ulna_error error;
    const ulna_status status =
        ulna_nnapi_convert(nn_runtime(), &(ulna_nnapi_model){&model->graph},
                           &(ulna_model_options){backends.text}, verdicts, &network, &error);
    for (size_t i = 0; i < model->graph.operation_count; i++) {
        supported[model->positions[i]] = verdicts[i].supported;
    }
    ulna_network_free(network);
    free(verdicts);
    const int result = nn_result(status, &error);
    return status == ULNA_UNSUPPORTED ? ANEURALNETWORKS_NO_ERROR : result;
}

void ANeuralNetworksModel_free(ANeuralNetworksModel *model) {
    if (!model) {
        return;
    }
    while (model->copies) {
        nn_copy *copy = model->copies;
        model->copies = copy->next;
        free(copy);
    }
    free(model->operands);
    free(model->operations);
    free(model->positions);
    free(model);
}
