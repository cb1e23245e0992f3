// Loads ONNX Runtime's functions, and translates its errors, tensors and lists.
#include "provider/ort.h"

#include <limits.h>
#include <stdlib.h>

typedef void any_function(void);

#define LOAD_SLOT(slot, result, name, ...) api->name = (result(*)(__VA_ARGS__))table[slot];

OrtStatus *ort_load(const OrtApiBase *base, ort_api *api) {
    const char *version = base->GetVersionString();
    char *end = NULL;
    const long major = strtol(version, &end, 10);
    api->version = major == 1 && *end == '.' ? strtol(end + 1, NULL, 10) : LONG_MAX;
    // Asking for too new a table makes ONNX Runtime print a complaint of its own.
    const bool is_too_old = api->version < ORT_OLDEST_VERSION;
    any_function *const *table = (const void *)base->GetApi(is_too_old ? 1 : ORT_OLDEST_VERSION);
    if (is_too_old) {
        char text[128];
        (void)snprintf(text, sizeof text, "Ulna needs ONNX Runtime 1.%d or later, and this is %s",
                       ORT_OLDEST_VERSION, version);
        return ((OrtStatus * (*)(OrtErrorCode, const char *)) table[0])(ORT_FAIL, text);
    }
    ORT_API_SLOTS(LOAD_SLOT)
    table = (const void *)api->GetEpApi();
    ORT_EP_API_SLOTS(LOAD_SLOT)
    return NULL;
}

ulna_status ort_check(const ort_api *api, OrtStatus *status, ulna_error *error) {
    if (!status) {
        return ULNA_OK;
    }
    ulna_error_set(error, ULNA_BACKEND_ERROR, "%s", api->GetErrorMessage(status));
    api->ReleaseStatus(status);
    return ULNA_BACKEND_ERROR;
}

OrtStatus *ort_status(const ort_api *api, ulna_status status, const ulna_error *error) {
    switch (status) {
    case ULNA_OK:
        return NULL;
    case ULNA_INVALID_ARGUMENT:
    case ULNA_INVALID_DATA:
        return api->CreateStatus(ORT_INVALID_ARGUMENT, error->message);
    case ULNA_UNSUPPORTED:
        return api->CreateStatus(ORT_NOT_IMPLEMENTED, error->message);
    default:
        return api->CreateStatus(ORT_FAIL, error->message);
    }
}

static ulna_type type_of(size_t element) {
    static const ulna_type types[] = {
        [1] = ULNA_FLOAT32,    [2] = ULNA_UINT8,     [3] = ULNA_INT8,    [4] = ULNA_UINT16,
        [5] = ULNA_INT16,      [6] = ULNA_INT32,     [7] = ULNA_INT64,   [9] = ULNA_BOOL,
        [10] = ULNA_FLOAT16,   [11] = ULNA_FLOAT64,  [12] = ULNA_UINT32, [13] = ULNA_UINT64,
        [14] = ULNA_COMPLEX64, [16] = ULNA_BFLOAT16, [21] = ULNA_UINT4,  [22] = ULNA_INT4,
    };
    return element < COUNT_OF(types) ? types[element] : 0;
}

static ulna_status read_type_and_shape(const ort_api *api, const OrtTensorTypeAndShapeInfo *info,
                                       bool has_shape, ort_tensor *tensor, ulna_error *error) {
    ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    ORT_TRY(api, GetTensorElementType(info, &element), error);
    ORT_TRY(api, GetDimensionsCount(info, &rank), error);
    *tensor = (ort_tensor){.element = (int)element, .shape.rank = ULNA_UNKNOWN};
    if (rank > ULNA_MAX_RANK) {
        return ULNA_OK;
    }
    tensor->type = type_of(element);
    if (has_shape) {
        tensor->shape.rank = (int32_t)rank;
        ORT_TRY(api, GetDimensions(info, tensor->shape.dims, rank), error);
    }
    return ULNA_OK;
}

ulna_status ort_read_declaration(const ort_api *api, const OrtValueInfo *value, ort_tensor *tensor,
                                 ulna_error *error) {
    *tensor = (ort_tensor){.shape.rank = ULNA_UNKNOWN};
    const OrtTypeInfo *type = NULL;
    if (ort_check(api, api->GetValueInfoTypeInfo(value, &type), NULL) != ULNA_OK || !type) {
        return ULNA_OK; // the graph says nothing
    }
    ONNXType value_type = ONNX_TYPE_UNKNOWN;
    ORT_TRY(api, GetOnnxTypeFromTypeInfo(type, &value_type), error);
    if (value_type != ONNX_TYPE_TENSOR) {
        return ULNA_OK;
    }
    const OrtTensorTypeAndShapeInfo *info = NULL;
    ORT_TRY(api, CastTypeInfoToTensorInfo(type, &info), error);
    return read_type_and_shape(api, info, api->TensorTypeAndShape_HasShape(info), tensor, error);
}

ulna_status ort_read_bytes(const ort_api *api, const OrtValue *value, ulna_bytes *bytes,
                           ulna_error *error) {
    ORT_TRY(api, GetTensorSizeInBytes(value, &bytes->size), error);
    return ort_check(api, api->GetTensorData(value, &bytes->data), error);
}

ulna_status ort_read_tensor(const ort_api *api, const OrtValue *value, ort_tensor *tensor,
                            ulna_error *error) {
    OrtTensorTypeAndShapeInfo *info = NULL;
    ORT_TRY(api, GetTensorTypeAndShape(value, &info), error);
    const ulna_status status = read_type_and_shape(api, info, true, tensor, error);
    api->ReleaseTensorTypeAndShapeInfo(info);
    ULNA_TRY(status);
    if (!tensor->type) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "a tensor has a type that Ulna lacks, or a rank above %d", ULNA_MAX_RANK);
    }
    return ort_read_bytes(api, value, &tensor->bytes, error);
}

ulna_status ort_node_values(const ort_api *api, const OrtNode *node, ort_node_list which,
                            ort_values *list, ulna_error *error) {
    const struct {
        OrtStatus *(*count)(const OrtNode *, size_t *);
        OrtStatus *(*get)(const OrtNode *, const OrtValueInfo **, size_t);
    } lists[] = {
        [NODE_INPUTS] = {api->Node_GetNumInputs, api->Node_GetInputs},
        [NODE_CAPTURES] = {api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs},
        [NODE_OUTPUTS] = {api->Node_GetNumOutputs, api->Node_GetOutputs},
    };
    *list = (ort_values){0};
    ULNA_TRY(ort_check(api, lists[which].count(node, &list->count), error));
    list->items = calloc(list->count + 1, sizeof *list->items);
    return list->items ? ort_check(api, lists[which].get(node, list->items, list->count), error)
                       : OUT_OF_MEMORY(error);
}

ulna_status ort_graph_values(const ort_api *api, const OrtGraph *graph, ort_graph_list which,
                             ort_values *list, ulna_error *error) {
    const struct {
        OrtStatus *(*count)(const OrtGraph *, size_t *);
        OrtStatus *(*get)(const OrtGraph *, const OrtValueInfo **, size_t);
    } lists[] = {
        [GRAPH_INPUTS] = {api->Graph_GetNumInputs, api->Graph_GetInputs},
        [GRAPH_OUTPUTS] = {api->Graph_GetNumOutputs, api->Graph_GetOutputs},
        [GRAPH_INITIALIZERS] = {api->Graph_GetNumInitializers, api->Graph_GetInitializers},
    };
    *list = (ort_values){0};
    ULNA_TRY(ort_check(api, lists[which].count(graph, &list->count), error));
    list->items = calloc(list->count + 1, sizeof *list->items);
    return list->items ? ort_check(api, lists[which].get(graph, list->items, list->count), error)
                       : OUT_OF_MEMORY(error);
}

ulna_status ort_graph_nodes(const ort_api *api, const OrtGraph *graph, ort_nodes *list,
                            ulna_error *error) {
    *list = (ort_nodes){0};
    ORT_TRY(api, Graph_GetNumNodes(graph, &list->count), error);
    list->items = calloc(list->count + 1, sizeof *list->items);
    return list->items ? ort_check(api, api->Graph_GetNodes(graph, list->items, list->count), error)
                       : OUT_OF_MEMORY(error);
}
