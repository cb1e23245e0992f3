// ONNX Runtime as the provider sees it: its types, its functions, and Ulna's terms for its errors
// and tensors.
#ifndef ULNA_PROVIDER_ORT_H
#define ULNA_PROVIDER_ORT_H

#include "adapters/macros.h"
#include "provider/ort_abi.h"

#include <ulna/ulna.h>

#ifdef _WIN32
typedef wchar_t ORTCHAR_T;
#define ORT_TSTR(text) L##text
#else
typedef char ORTCHAR_T;
#define ORT_TSTR(text) text
#endif

typedef struct OrtApi OrtApi;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtEp OrtEp;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtGraph OrtGraph;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtNode OrtNode;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtNodeFusionOptions OrtNodeFusionOptions;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtValueInfo OrtValueInfo;

#define ORT_ENUMERATOR(name, value) name = (value),
typedef enum { ORT_ERROR_CODES(ORT_ENUMERATOR) } OrtErrorCode;
typedef enum { ORT_LOGGING_LEVELS(ORT_ENUMERATOR) } OrtLoggingLevel;
typedef enum { ORT_DEVICE_TYPES(ORT_ENUMERATOR) } OrtHardwareDeviceType;
typedef enum { ORT_ELEMENT_TYPES(ORT_ENUMERATOR) } ONNXTensorElementDataType;
typedef enum { ORT_ALLOCATOR_TYPES(ORT_ENUMERATOR) } OrtAllocatorType;
typedef enum { ORT_MEMORY_TYPES(ORT_ENUMERATOR) } OrtMemType;
typedef enum { ORT_ATTRIBUTE_TYPES(ORT_ENUMERATOR) } OrtOpAttrType;
typedef enum { ORT_VALUE_TYPES(ORT_ENUMERATOR) } ONNXType;

struct OrtApiBase {
    ORT_API_BASE_MEMBERS(ORT_FUNCTION, ORT_SKIPPED, ORT_FIELD)
};
struct OrtEpFactory {
    ORT_FACTORY_MEMBERS(ORT_FUNCTION, ORT_SKIPPED, ORT_FIELD)
};
struct OrtEp {
    ORT_EP_MEMBERS(ORT_FUNCTION, ORT_SKIPPED, ORT_FIELD)
};
struct OrtNodeFusionOptions {
    ORT_FUSION_OPTIONS_MEMBERS(ORT_FUNCTION, ORT_SKIPPED, ORT_FIELD)
};
struct OrtNodeComputeInfo {
    ORT_COMPUTE_INFO_MEMBERS(ORT_FUNCTION, ORT_SKIPPED, ORT_FIELD)
};

// The functions of both tables, copied out of their slots.
#define ORT_SLOT_MEMBER(slot, ...) ORT_FUNCTION(__VA_ARGS__)
typedef struct ort_api {
    ORT_API_SLOTS(ORT_SLOT_MEMBER)
    ORT_EP_API_SLOTS(ORT_SLOT_MEMBER)
    long version; // the 24 of 1.24
} ort_api;

// Fails if ONNX Runtime is too old.
OrtStatus *ort_load(const OrtApiBase *base, ort_api *api);

// ---- Errors, both ways. ort_check() releases the status.

ulna_status ort_check(const ort_api *api, OrtStatus *status, ulna_error *error);
OrtStatus *ort_status(const ort_api *api, ulna_status status, const ulna_error *error);

// Calls one of the API's functions, and returns from the enclosing one if that fails.
#define ORT_TRY(api, call, error) ULNA_TRY(ort_check(api, (api)->call, error))

// ---- Values

// Its shape may be partly or wholly unknown, unless it has data.
typedef struct ort_tensor {
    int element;    // TensorProto.DataType; 0 for a sequence, a map or an optional
    ulna_type type; // 0 for those too, and for a type or a rank that Ulna lacks
    ulna_shape shape;
    ulna_bytes bytes;
} ort_tensor;

// What the graph says of a value.
ulna_status ort_read_declaration(const ort_api *api, const OrtValueInfo *value, ort_tensor *tensor,
                                 ulna_error *error);

// Fails unless Ulna has the type and the rank. The bytes are the value's own.
ulna_status ort_read_tensor(const ort_api *api, const OrtValue *value, ort_tensor *tensor,
                            ulna_error *error);
ulna_status ort_read_bytes(const ort_api *api, const OrtValue *value, ulna_bytes *bytes,
                           ulna_error *error);

// ---- Lists. Free their items.

typedef struct ort_values {
    const OrtValueInfo **items; // NULL where an optional one is left out
    size_t count;
} ort_values;

typedef struct ort_nodes {
    const OrtNode **items;
    size_t count;
} ort_nodes;

typedef enum ort_node_list { NODE_INPUTS, NODE_CAPTURES, NODE_OUTPUTS } ort_node_list;
typedef enum ort_graph_list { GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_INITIALIZERS } ort_graph_list;

// A node's captures are the outer values that its subgraphs read: its implicit inputs.
ulna_status ort_node_values(const ort_api *api, const OrtNode *node, ort_node_list which,
                            ort_values *list, ulna_error *error);
ulna_status ort_graph_values(const ort_api *api, const OrtGraph *graph, ort_graph_list which,
                             ort_values *list, ulna_error *error);
// Each comes after those that it reads.
ulna_status ort_graph_nodes(const ort_api *api, const OrtGraph *graph, ort_nodes *list,
                            ulna_error *error);

#endif
