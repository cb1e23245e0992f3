// Operand types, in Ulna's terms.
#include "objects.h"

ulna_nnapi_operand nn_operand_of(const ANeuralNetworksOperandType *type) {
    return (ulna_nnapi_operand){type->type, type->dimensionCount, type->dimensions, type->scale,
                                type->zeroPoint};
}

// Scales for each channel come in a call of their own, so they are left out.
int nn_info_of(const ulna_nnapi_operand *operand, ulna_tensor_info *info) {
    ulna_nnapi_operand plain = *operand;
    if (plain.type == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL && plain.scale == 0) {
        plain.type = ANEURALNETWORKS_TENSOR_QUANT8_SYMM;
        plain.scale = 1;
    }
    ulna_error error;
    return nn_result(ulna_nnapi_operand_info(&plain, info, &error), &error);
}

size_t nn_size_of(const ulna_tensor_info *info) {
    return ulna_tensor_bytes(&(ulna_tensor){.type = info->type, .shape = info->shape});
}

bool nn_same_encoding(const ulna_tensor_info *a, const ulna_tensor_info *b) {
    return ulna_same_encoding(&(ulna_tensor){.type = a->type, .quantization = a->quantization},
                              &(ulna_tensor){.type = b->type, .quantization = b->quantization});
}

bool nn_merge_shapes(ulna_shape *shape, const ulna_shape *other) {
    if (shape->rank < 0 || other->rank < 0) {
        *shape = shape->rank < 0 ? *other : *shape;
        return true;
    }
    ulna_shape merged = *shape;
    bool agree = shape->rank == other->rank;
    for (int32_t axis = 0; agree && axis < shape->rank; axis++) {
        const int64_t dim = other->dims[axis];
        agree = dim < 0 || merged.dims[axis] < 0 || merged.dims[axis] == dim;
        merged.dims[axis] = dim < 0 ? merged.dims[axis] : dim;
    }
    *shape = agree ? merged : *shape;
    return agree;
}
