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

#define TYPE_COUNT (sizeof types / sizeof *types)

int tensor_schema_type(const litert_tensor *tensor) {
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        if (types[i].litert == tensor->type) {
            return types[i].schema;
        }
    }
    return -1;
}

int litert_type_of(ulna_type type) {
    for (size_t i = 0; i < TYPE_COUNT; i++) {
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

// Blocks that span several rows are described by a member that older releases lack. They show in
// the shape of the scales.
static bool has_blocks_within_rows(const litert_context *context, const litert_tensor *tensor) {
    const litert_blockwise_quantization *blocks = tensor->quantization.params;
    if ((size_t)blocks->scale >= context->tensors_size || tensor->dims->size == 0 ||
        (blocks->zero_point >= 0 && (size_t)blocks->zero_point >= context->tensors_size)) {
        return false;
    }
    const litert_tensor *scales = &context->tensors[blocks->scale];
    const ulna_shape shape = tensor_shape(scales);
    return tensor_is_constant(scales) && scales->data &&
           (shape.rank == 1 || shape.dims[0] == tensor->dims->data[0]);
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
    const int scheme = tensor->quantization.type;
    if (scheme == LITERT_BLOCKWISE_QUANTIZATION ? !has_blocks_within_rows(context, tensor)
                                                : scheme > LITERT_AFFINE_QUANTIZATION) {
        return "a tensor has a kind of quantisation that the delegate lacks";
    }
    return NULL;
}
