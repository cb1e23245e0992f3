// LiteRT's tensors: which of them Ulna can take, and their types and shapes in Ulna's terms.
#include "partition.h"

typedef struct element_type {
    int litert;
    int schema; // its TensorType in a file
    ulna_type ulna;
} element_type;

static const element_type types[] = {
    {LITERT_FLOAT32, 0, ULNA_FLOAT32},
    {LITERT_FLOAT16, 1, ULNA_FLOAT16},
    {LITERT_INT32, 2, ULNA_INT32},
    {LITERT_UINT8, 3, ULNA_UINT8},
    {LITERT_INT64, 4, ULNA_INT64},
    {LITERT_BOOL, 6, ULNA_BOOL},
    {LITERT_INT16, 7, ULNA_INT16},
    {LITERT_COMPLEX64, 8, ULNA_COMPLEX64},
    {LITERT_INT8, 9, ULNA_INT8},
    {LITERT_FLOAT64, 10, ULNA_FLOAT64},
    {LITERT_UINT64, 12, ULNA_UINT64},
    {LITERT_UINT32, 15, ULNA_UINT32},
    {LITERT_UINT16, 16, ULNA_UINT16},
    {LITERT_INT4, 17, ULNA_INT4},
    {LITERT_BFLOAT16, 18, ULNA_BFLOAT16},
    {LITERT_INT2, 19, 0}, // only for weights, which the importer widens
    {LITERT_UINT4, 20, ULNA_UINT4},
};

int tensor_schema_type(const litert_tensor *tensor) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].litert == tensor->type) {
            return types[i].schema;
        }
    }
    return -1;
}

int litert_type_of(ulna_type type) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].ulna == type) {
            return types[i].litert;
        }
    }
    return 0;
}

ulna_shape tensor_shape(const litert_tensor *tensor) {
    const litert_int_array *dims = tensor->dims;
    ulna_shape shape = {dims && dims->size <= ULNA_MAX_RANK ? dims->size : ULNA_UNKNOWN};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = dims->data[axis];
    }
    return shape;
}

ulna_shape tensor_signature(const litert_tensor *tensor) {
    const litert_int_array *signature = tensor->dims_signature;
    ulna_shape shape = tensor_shape(tensor);
    for (int32_t axis = 0; signature && signature->size == shape.rank && axis < shape.rank;
         axis++) {
        shape.dims[axis] = signature->data[axis] < 0 ? ULNA_UNKNOWN : shape.dims[axis];
    }
    return shape;
}

static bool is_loaded_constant(const litert_context *context, int index) {
    return (size_t)index < context->tensors_size && tensor_is_constant(&context->tensors[index]) &&
           context->tensors[index].data;
}

static bool has_known_quantization(const litert_context *context, const litert_tensor *tensor) {
    const litert_blockwise_quantization *blocks = tensor->quantization.params;
    switch (tensor->quantization.type) {
    case LITERT_NO_QUANTIZATION:
    case LITERT_AFFINE_QUANTIZATION:
        return true;
    case LITERT_BLOCKWISE_QUANTIZATION:
    case LITERT_BLOCKWISE_QUANTIZATION_V2: // zero points of 0 may mean none; the importer decides
        return is_loaded_constant(context, blocks->scale) &&
               (blocks->zero_point <= 0 || is_loaded_constant(context, blocks->zero_point));
    default:
        return false;
    }
}

const char *tensor_objection(const litert_context *context, const litert_tensor *tensor) {
    const bool is_constant = tensor_is_constant(tensor);
    if (tensor_schema_type(tensor) < 0 || (tensor->type == LITERT_INT2 && !is_constant)) {
        return "a tensor holds strings, a resource or another type that Ulna lacks";
    }
    if (tensor_shape(tensor).rank == ULNA_UNKNOWN) {
        return "a tensor has more than 8 dimensions";
    }
    if (is_constant && tensor->bytes && !tensor->data) {
        return "a constant has not been loaded";
    }
    if (!has_known_quantization(context, tensor)) {
        return "a tensor has a kind of quantisation that the delegate lacks";
    }
    return NULL;
}
