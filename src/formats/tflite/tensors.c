// A file's tensors: their types, shapes and quantisation, and the data of constants.
#include "base/half.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"
#include "graph/shapes.h"

#include <string.h>

// By the schema's TensorType; 0 where Ulna has no such type. Two-bit weights are widened.
static const ulna_type types[] = {
    ULNA_FLOAT32,   ULNA_FLOAT16, ULNA_INT32,    ULNA_UINT8, ULNA_INT64,  0, ULNA_BOOL, ULNA_INT16,
    ULNA_COMPLEX64, ULNA_INT8,    ULNA_FLOAT64,  0,          ULNA_UINT64, 0, 0,         ULNA_UINT32,
    ULNA_UINT16,    ULNA_INT4,    ULNA_BFLOAT16, ULNA_INT8,  ULNA_UINT4,
};

static int type_code(ulna_flat_table tensor) {
    return ulna_flat_byte(tensor, TENSOR_TYPE, 0);
}

static ulna_type type_of(ulna_flat_table tensor) {
    return (size_t)type_code(tensor) < ULNA_COUNT_OF(types) ? types[type_code(tensor)] : 0;
}

ulna_bytes ulna_tflite_buffer(ulna_tflite_reader *reader, int32_t index) {
    if (index == 0 && reader->buffers.count == 0) {
        return (ulna_bytes){0};
    }
    const ulna_flat_table buffer = ulna_flat_table_at(reader->buffers, (uint32_t)index);
    const uint64_t offset = ulna_flat_ulong(buffer, BUFFER_OFFSET);
    return offset > 1 ? ulna_flat_span(&reader->file, offset, ulna_flat_ulong(buffer, BUFFER_SIZE))
                      : ulna_flat_bytes(buffer, BUFFER_DATA);
}

static ulna_bytes data_of(ulna_tflite_reader *reader, ulna_flat_table tensor) {
    return ulna_tflite_buffer(reader, ulna_flat_int(tensor, TENSOR_BUFFER, 0));
}

// ---- Quantisation

static const char *bytes_of(ulna_flat_vector list) {
    return (const char *)list.file->bytes.data + list.start;
}

// A list is all one value if it equals itself shifted by one.
static bool begins_alike(ulna_flat_vector list, size_t count) {
    const size_t size = list.element_size;
    return count <= list.count &&
           memcmp(bytes_of(list), bytes_of(list) + size, (count - 1) * size) == 0;
}

static ulna_quantization affine(ulna_tflite_reader *reader, ulna_flat_table table, int32_t rank) {
    const ulna_flat_vector scales = ulna_flat_list(table, QUANTIZATION_SCALES, sizeof(float));
    const ulna_flat_vector zeros = ulna_flat_list(table, QUANTIZATION_ZERO_POINTS, sizeof(int64_t));
    const int32_t zero_point = zeros.count ? (int32_t)ulna_flat_int_at(zeros, 0) : 0;
    if (scales.count <= 1) {
        const float scale = scales.count ? ulna_flat_float_at(scales, 0) : 0;
        return (ulna_quantization){scale, scale != 0 ? zero_point : 0};
    }
    float *each_scale = ULNA_TFLITE_NEW(reader, float, scales.count);
    if (!each_scale) {
        return (ulna_quantization){0};
    }
    memcpy(each_scale, bytes_of(scales), scales.count * sizeof *each_scale);
    const bool zeros_vary = zeros.count > 1 && !begins_alike(zeros, scales.count);
    int32_t *each_zero = zeros_vary ? ULNA_TFLITE_NEW(reader, int32_t, scales.count) : NULL;
    for (size_t i = 0; each_zero && i < scales.count; i++) {
        each_zero[i] = (int32_t)ulna_flat_int_at(zeros, i);
    }
    // Early converters gave a bias the axis of its weights.
    const int32_t axis = rank == 1 ? 0 : ulna_flat_int(table, QUANTIZATION_AXIS, 0);
    return (ulna_quantization){.zero_point = zeros_vary ? 0 : zero_point,
                               .count = scales.count,
                               .scales = each_scale,
                               .zero_points = each_zero,
                               .axis = axis};
}

// The elements of a tensor of scales or zero points, or nothing if they are of another type.
static ulna_flat_vector elements_of(ulna_tflite_scope *scope, int32_t index, ulna_type type) {
    ulna_flat_file *file = &scope->reader->file;
    const ulna_flat_table tensor = ulna_flat_table_at(scope->tensors, (uint32_t)index);
    const ulna_bytes data = data_of(scope->reader, tensor);
    const size_t size = ulna_type_bits(type) / 8;
    if (type_of(tensor) != type || !data.size || !ulna_flat_spend(file, data.size)) {
        return (ulna_flat_vector){file};
    }
    const size_t start = (size_t)((const char *)data.data - (const char *)file->bytes.data);
    return (ulna_flat_vector){file, start, data.size / size, size};
}

// Blocks run along the last axis. Their scales and zero points are other tensors of the file.
static bool blockwise(ulna_tflite_scope *scope, ulna_flat_table table, ulna_tensor_info *info) {
    const int32_t source = ulna_flat_int(table, BLOCKWISE_SCALES, 0);
    const int32_t zero_source = ulna_flat_int(table, BLOCKWISE_ZERO_POINTS, 0);
    const ulna_flat_vector halves = elements_of(scope, source, ULNA_FLOAT16);
    const ulna_flat_vector scales =
        halves.count ? halves : elements_of(scope, source, ULNA_FLOAT32);
    const ulna_flat_vector zeros =
        zero_source < 0 ? (ulna_flat_vector){0} : elements_of(scope, zero_source, ULNA_INT32);
    float *each_scale = ULNA_TFLITE_NEW(scope->reader, float, scales.count);
    int32_t *each_zero = ULNA_TFLITE_NEW(scope->reader, int32_t, zeros.count);
    const int32_t size = ulna_flat_int(table, BLOCKWISE_SIZE, 0);
    if (!each_scale || !each_zero || !scales.count || size < 1 ||
        (zero_source >= 0 && zeros.count != scales.count)) {
        return false;
    }
    for (size_t i = 0; i < scales.count; i++) {
        each_scale[i] = halves.count ? ulna_float16_to_float((uint16_t)ulna_flat_int_at(halves, i))
                                     : ulna_flat_float_at(scales, i);
    }
    for (size_t i = 0; i < zeros.count; i++) {
        each_zero[i] = (int32_t)ulna_flat_int_at(zeros, i);
    }
    info->quantization = (ulna_quantization){.count = scales.count,
                                             .scales = each_scale,
                                             .zero_points = zeros.count ? each_zero : NULL,
                                             .axis = info->shape.rank - 1,
                                             .block_size = size};
    return true;
}

static bool read_quantization(ulna_tflite_scope *scope, ulna_tflite_tensor *tensor) {
    const ulna_flat_table table = ulna_flat_child(tensor->table, TENSOR_QUANTIZATION);
    const int details = ulna_flat_byte(table, QUANTIZATION_DETAILS_TYPE, DETAILS_NONE);
    if (details == DETAILS_NONE) {
        tensor->info.quantization = affine(scope->reader, table, tensor->info.shape.rank);
        return true;
    }
    return details == DETAILS_BLOCKWISE &&
           blockwise(scope, ulna_flat_child(table, QUANTIZATION_DETAILS), &tensor->info);
}

ulna_quantization ulna_tflite_intermediate(ulna_tflite_op *op, size_t index) {
    const ulna_flat_vector list = ulna_flat_ints(op->table, OPERATOR_INTERMEDIATES);
    if (index >= list.count || ulna_flat_int_at(list, index) < 0) {
        return (ulna_quantization){0};
    }
    const ulna_flat_table tensor =
        ulna_flat_table_at(op->scope->tensors, (size_t)ulna_flat_int_at(list, index));
    return affine(op->scope->reader, ulna_flat_child(tensor, TENSOR_QUANTIZATION), 0);
}

// ---- Descriptions

static bool read_shapes(ulna_tflite_tensor *tensor) {
    const ulna_flat_vector dims = ulna_flat_ints(tensor->table, TENSOR_SHAPE);
    const ulna_flat_vector signature = ulna_flat_ints(tensor->table, TENSOR_SHAPE_SIGNATURE);
    if (dims.count > ULNA_MAX_RANK) {
        return false;
    }
    tensor->info.shape.rank = tensor->stored_shape.rank = (int32_t)dims.count;
    for (size_t axis = 0; axis < dims.count; axis++) {
        const int64_t dim = ulna_flat_int_at(dims, axis);
        const bool varies = signature.count == dims.count && ulna_flat_int_at(signature, axis) < 0;
        tensor->stored_shape.dims[axis] = dim < 0 ? ULNA_UNKNOWN : dim;
        tensor->info.shape.dims[axis] = dim < 0 || varies ? ULNA_UNKNOWN : dim;
    }
    return true;
}

static const char *type_obstacle(int code) {
    switch (code) {
    case TYPE_STRING:
        return "holds strings";
    case TYPE_RESOURCE:
        return "is a resource other than a variable";
    case TYPE_VARIANT:
        return "is a variant, such as a tensor list";
    default:
        return "has an element type that Ulna lacks";
    }
}

ulna_tflite_tensor ulna_tflite_describe(ulna_tflite_scope *scope, int64_t index) {
    ulna_tflite_tensor tensor = {.table = ulna_flat_table_at(scope->tensors, (size_t)index)};
    tensor.name = ulna_flat_text(tensor.table, TENSOR_NAME);
    tensor.info.type = type_of(tensor.table);
    tensor.is_resource = type_code(tensor.table) == TYPE_RESOURCE;
    if (!tensor.info.type) {
        tensor.obstacle = type_obstacle(type_code(tensor.table));
    } else if (!read_shapes(&tensor)) {
        tensor.obstacle = "has more than 8 dimensions";
    } else if (ulna_type_is_integer(tensor.info.type) && !read_quantization(scope, &tensor)) {
        tensor.obstacle = "has a kind of quantisation that Ulna lacks";
    } else if (ulna_flat_int(tensor.table, TENSOR_EXTERNAL_BUFFER, 0)) {
        tensor.obstacle = "has its data in another file";
    }
    if (tensor.obstacle) {
        tensor.info = (ulna_tensor_info){ULNA_UINT8, ulna_unknown_shape(1)};
        tensor.stored_shape = (ulna_shape){1};
    }
    return tensor;
}

// ---- Constants

static const ulna_tensor *widen_int2(ulna_network *network, const char *name,
                                     const ulna_tensor_info *info, const uint8_t *packed) {
    const ulna_tensor *wide = ulna_graph_new_constant(network, name, info);
    for (size_t i = 0; wide && i < ulna_tensor_count(wide); i++) {
        ((int8_t *)wide->data)[i] = (int8_t)((((packed[i / 4] >> (2 * (i % 4))) & 3) ^ 2) - 2);
    }
    return wide;
}

const ulna_tensor *ulna_tflite_constant(ulna_tflite_scope *scope,
                                        const ulna_tflite_tensor *tensor) {
    ulna_network *network = scope->network;
    const ulna_bytes data = data_of(scope->reader, tensor->table);
    ulna_tensor_info info = {tensor->info.type, tensor->stored_shape, tensor->info.quantization};
    if (tensor->obstacle) {
        info.shape.dims[0] = (int64_t)data.size;
    }
    if (ulna_check_shape(&info.shape, NULL) != ULNA_OK || !ulna_shape_is_known(&info.shape)) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL, "the constant '%s' cannot have the shape %s",
                        tensor->name, ulna_shape_text(&info.shape).text);
        return NULL;
    }
    if (!tensor->obstacle && ulna_flat_child(tensor->table, TENSOR_SPARSITY).start) {
        return ulna_tflite_densify(scope, tensor, data);
    }
    const bool is_int2 = !tensor->obstacle && type_code(tensor->table) == TYPE_INT2;
    const uint64_t bits = is_int2 ? 2 : ulna_type_bits(info.type);
    const uint64_t size = (((uint64_t)ulna_shape_count(&info.shape) * bits) + 7) / 8;
    if (data.size < size) {
        if (data.size) {
            ulna_graph_fail(network, ULNA_INVALID_MODEL,
                            "the constant '%s' is %s %s, but has only %zu bytes", tensor->name,
                            ulna_type_name(info.type), ulna_shape_text(&info.shape).text,
                            data.size);
        }
        return NULL;
    }
    if (is_int2) {
        const bool affordable = ulna_flat_spend(&scope->reader->file, data.size);
        return affordable ? widen_int2(network, tensor->name, &info, data.data) : NULL;
    }
    return ulna_borrow_constant(network, tensor->name, &info, data.data, (size_t)size);
}
