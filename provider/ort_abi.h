// The part of ONNX Runtime's binary interface that the provider uses, under ONNX Runtime's names.
// Its tables only ever grow at their ends, so what is stated here holds for every later version.
//
// This file has only lists. ort.h makes declarations of them, and a test holds them to the real
// headers.
#ifndef ULNA_PROVIDER_ORT_ABI_H
#define ULNA_PROVIDER_ORT_ABI_H

// The first version that tells a scalar from a tensor of unknown rank.
#define ORT_OLDEST_VERSION 24

// clang-format off

// X(name, value)
#define ORT_ERROR_CODES(X) \
    X(ORT_FAIL, 1) X(ORT_INVALID_ARGUMENT, 2) X(ORT_NOT_IMPLEMENTED, 9)
#define ORT_LOGGING_LEVELS(X) \
    X(ORT_LOGGING_LEVEL_INFO, 1) X(ORT_LOGGING_LEVEL_WARNING, 2)
#define ORT_DEVICE_TYPES(X) \
    X(OrtHardwareDeviceType_CPU, 0)
#define ORT_ELEMENT_TYPES(X) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, 0) X(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, 1)
#define ORT_ALLOCATOR_TYPES(X) \
    X(OrtInvalidAllocator, -1) X(OrtDeviceAllocator, 0)
#define ORT_MEMORY_TYPES(X) \
    X(OrtMemTypeCPU, -1) X(OrtMemTypeDefault, 0)
#define ORT_ATTRIBUTE_TYPES(X) \
    X(ORT_OP_ATTR_UNDEFINED, 0) X(ORT_OP_ATTR_INT, 1) X(ORT_OP_ATTR_INTS, 2) \
    X(ORT_OP_ATTR_FLOAT, 3) X(ORT_OP_ATTR_FLOATS, 4) X(ORT_OP_ATTR_STRING, 5) \
    X(ORT_OP_ATTR_STRINGS, 6) X(ORT_OP_ATTR_GRAPH, 7) X(ORT_OP_ATTR_TENSOR, 8)
#define ORT_VALUE_TYPES(X) \
    X(ONNX_TYPE_UNKNOWN, 0) X(ONNX_TYPE_TENSOR, 1) X(ONNX_TYPE_SEQUENCE, 2) X(ONNX_TYPE_OPTIONAL, 6)

// ---- The tables that the provider calls: X(slot, result, name, parameters...)

#define ORT_API_SLOTS(X) \
    X(0, OrtStatus *, CreateStatus, OrtErrorCode, const char *) \
    X(2, const char *, GetErrorMessage, const OrtStatus *) \
    X(12, OrtStatus *, CloneSessionOptions, const OrtSessionOptions *, OrtSessionOptions **) \
    X(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t, \
      const int64_t *, size_t, ONNXTensorElementDataType, OrtValue **) \
    X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, \
      const OrtTensorTypeAndShapeInfo **) \
    X(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, ONNXType *) \
    X(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, \
      ONNXTensorElementDataType *) \
    X(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    X(69, OrtStatus *, CreateCpuMemoryInfo, OrtAllocatorType, OrtMemType, OrtMemoryInfo **) \
    X(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, \
      const OrtValue **) \
    X(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, \
      size_t, OrtValue **) \
    X(93, void, ReleaseStatus, OrtStatus *) \
    X(94, void, ReleaseMemoryInfo, OrtMemoryInfo *) \
    X(96, void, ReleaseValue, OrtValue *) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    X(100, void, ReleaseSessionOptions, OrtSessionOptions *) \
    X(150, OrtStatus *, AddInitializer, OrtSessionOptions *, const char *, const OrtValue *) \
    X(247, OrtStatus *, Logger_LogMessage, const OrtLogger *, OrtLoggingLevel, const char *, \
      const ORTCHAR_T *, int, const char *) \
    X(272, OrtStatus *, ReadOpAttr, const OrtOpAttr *, OrtOpAttrType, void *, size_t, size_t *) \
    X(289, OrtStatus *, GetValueInfoName, const OrtValueInfo *, const char **) \
    X(290, OrtStatus *, GetValueInfoTypeInfo, const OrtValueInfo *, const OrtTypeInfo **) \
    X(298, void, GetKeyValuePairs, const OrtKeyValuePairs *, const char *const **, \
      const char *const **, size_t *) \
    X(300, void, ReleaseKeyValuePairs, OrtKeyValuePairs *) \
    X(307, OrtHardwareDeviceType, HardwareDevice_Type, const OrtHardwareDevice *) \
    X(317, const OrtEpApi *, GetEpApi, void) \
    X(318, OrtStatus *, GetTensorSizeInBytes, const OrtValue *, size_t *) \
    X(326, OrtStatus *, ValueInfo_GetInitializerValue, const OrtValueInfo *, const OrtValue **) \
    X(328, OrtStatus *, ValueInfo_IsRequiredGraphInput, const OrtValueInfo *, bool *) \
    X(329, OrtStatus *, ValueInfo_IsOptionalGraphInput, const OrtValueInfo *, bool *) \
    X(330, OrtStatus *, ValueInfo_IsGraphOutput, const OrtValueInfo *, bool *) \
    X(331, OrtStatus *, ValueInfo_IsConstantInitializer, const OrtValueInfo *, bool *) \
    X(332, OrtStatus *, ValueInfo_IsFromOuterScope, const OrtValueInfo *, bool *) \
    X(336, OrtStatus *, Graph_GetNumOperatorSets, const OrtGraph *, size_t *) \
    X(337, OrtStatus *, Graph_GetOperatorSets, const OrtGraph *, const char **, int64_t *, size_t) \
    X(338, OrtStatus *, Graph_GetNumInputs, const OrtGraph *, size_t *) \
    X(339, OrtStatus *, Graph_GetInputs, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(340, OrtStatus *, Graph_GetNumOutputs, const OrtGraph *, size_t *) \
    X(341, OrtStatus *, Graph_GetOutputs, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(342, OrtStatus *, Graph_GetNumInitializers, const OrtGraph *, size_t *) \
    X(343, OrtStatus *, Graph_GetInitializers, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(344, OrtStatus *, Graph_GetNumNodes, const OrtGraph *, size_t *) \
    X(345, OrtStatus *, Graph_GetNodes, const OrtGraph *, const OrtNode **, size_t) \
    X(346, OrtStatus *, Graph_GetParentNode, const OrtGraph *, const OrtNode **) \
    X(349, OrtStatus *, Node_GetName, const OrtNode *, const char **) \
    X(350, OrtStatus *, Node_GetOperatorType, const OrtNode *, const char **) \
    X(351, OrtStatus *, Node_GetDomain, const OrtNode *, const char **) \
    X(353, OrtStatus *, Node_GetNumInputs, const OrtNode *, size_t *) \
    X(354, OrtStatus *, Node_GetInputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(355, OrtStatus *, Node_GetNumOutputs, const OrtNode *, size_t *) \
    X(356, OrtStatus *, Node_GetOutputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(357, OrtStatus *, Node_GetNumImplicitInputs, const OrtNode *, size_t *) \
    X(358, OrtStatus *, Node_GetImplicitInputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(359, OrtStatus *, Node_GetNumAttributes, const OrtNode *, size_t *) \
    X(360, OrtStatus *, Node_GetAttributes, const OrtNode *, const OrtOpAttr **, size_t) \
    X(362, OrtStatus *, OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr *, OrtValue **) \
    X(363, OrtStatus *, OpAttr_GetType, const OrtOpAttr *, OrtOpAttrType *) \
    X(364, OrtStatus *, OpAttr_GetName, const OrtOpAttr *, const char **) \
    X(365, OrtStatus *, Node_GetNumSubgraphs, const OrtNode *, size_t *) \
    X(366, OrtStatus *, Node_GetSubgraphs, const OrtNode *, const OrtGraph **, size_t, \
      const char **) \
    X(368, OrtStatus *, Node_GetEpName, const OrtNode *, const char **) \
    X(378, OrtStatus *, GetTensorData, const OrtValue *, const void **) \
    X(379, OrtStatus *, GetSessionOptionsConfigEntries, const OrtSessionOptions *, \
      OrtKeyValuePairs **) \
    X(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo *)

#define ORT_EP_API_SLOTS(X) \
    X(0, OrtStatus *, CreateEpDevice, OrtEpFactory *, const OrtHardwareDevice *, \
      const OrtKeyValuePairs *, const OrtKeyValuePairs *, OrtEpDevice **) \
    X(2, OrtStatus *, EpGraphSupportInfo_AddNodesToFuse, OrtEpGraphSupportInfo *, \
      const OrtNode *const *, size_t, const OrtNodeFusionOptions *)

// ---- Structs, in the order of their members: X(result, name, parameters...) for a function,
// SKIP(name) for one that the provider leaves NULL, and FIELD(type, name) for data.

#define ORT_API_BASE_MEMBERS(X, SKIP, FIELD) \
    X(const OrtApi *, GetApi, uint32_t) \
    X(const char *, GetVersionString, void)

#define ORT_FACTORY_MEMBERS(X, SKIP, FIELD) \
    FIELD(uint32_t, ort_version_supported) \
    X(const char *, GetName, const OrtEpFactory *) \
    X(const char *, GetVendor, const OrtEpFactory *) \
    X(OrtStatus *, GetSupportedDevices, OrtEpFactory *, const OrtHardwareDevice *const *, size_t, \
      OrtEpDevice **, size_t, size_t *) \
    X(OrtStatus *, CreateEp, OrtEpFactory *, const OrtHardwareDevice *const *, \
      const OrtKeyValuePairs *const *, size_t, const OrtSessionOptions *, const OrtLogger *, \
      OrtEp **) \
    X(void, ReleaseEp, OrtEpFactory *, OrtEp *) \
    X(uint32_t, GetVendorId, const OrtEpFactory *) \
    X(const char *, GetVersion, const OrtEpFactory *) \
    SKIP(ValidateCompiledModelCompatibilityInfo) \
    SKIP(CreateAllocator) \
    SKIP(ReleaseAllocator) \
    X(OrtStatus *, CreateDataTransfer, OrtEpFactory *, OrtDataTransferImpl **) \
    X(bool, IsStreamAware, const OrtEpFactory *) \
    SKIP(CreateSyncStreamForDevice) \
    SKIP(GetHardwareDeviceIncompatibilityDetails) \
    SKIP(CreateExternalResourceImporterForDevice) \
    SKIP(GetNumCustomOpDomains) \
    SKIP(GetCustomOpDomains)

#define ORT_EP_MEMBERS(X, SKIP, FIELD) \
    FIELD(uint32_t, ort_version_supported) \
    X(const char *, GetName, const OrtEp *) \
    X(OrtStatus *, GetCapability, OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *) \
    X(OrtStatus *, Compile, OrtEp *, const OrtGraph **, const OrtNode **, size_t, \
      OrtNodeComputeInfo **, OrtNode **) \
    X(void, ReleaseNodeComputeInfos, OrtEp *, OrtNodeComputeInfo **, size_t) \
    SKIP(GetPreferredDataLayout) \
    SKIP(ShouldConvertDataLayoutForOp) \
    SKIP(SetDynamicOptions) \
    SKIP(OnRunStart) \
    SKIP(OnRunEnd) \
    SKIP(CreateAllocator) \
    SKIP(CreateSyncStreamForDevice) \
    SKIP(GetCompiledModelCompatibilityInfo) \
    SKIP(GetKernelRegistry) \
    SKIP(IsConcurrentRunSupported)

#define ORT_FUSION_OPTIONS_MEMBERS(X, SKIP, FIELD) \
    FIELD(uint32_t, ort_version_supported) \
    FIELD(bool, drop_constant_initializers)

#define ORT_COMPUTE_INFO_MEMBERS(X, SKIP, FIELD) \
    FIELD(uint32_t, ort_version_supported) \
    X(OrtStatus *, CreateState, OrtNodeComputeInfo *, OrtNodeComputeContext *, void **) \
    X(OrtStatus *, Compute, OrtNodeComputeInfo *, void *, OrtKernelContext *) \
    X(void, ReleaseState, OrtNodeComputeInfo *, void *)

// ---- What the library exports

#define ORT_CREATE_FACTORIES(name) \
    OrtStatus *name(const char *, const OrtApiBase *, const OrtLogger *, OrtEpFactory **, size_t, \
                    size_t *)
#define ORT_RELEASE_FACTORY(name) OrtStatus *name(OrtEpFactory *)

// clang-format on

#define ORT_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__); // NOLINT: a declarator
#define ORT_SKIPPED(name) void (*name)(void);                        // NOLINT: likewise
#define ORT_FIELD(type, name) type name;

#endif
