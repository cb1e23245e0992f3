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

static ulna_type stored_type(ulna_flat_table tensor) {
    return (size_t)type_code(tensor) < ULNA_COUNT_OF(types) ? types[type_code(tensor)] : 0;
}

ulna_bytes ulna_tflite_buffer(ulna_tflite_reader *reader, int32_t index) {
    if (index == 0 && reader->buffers.count == 0) {
        return (ulna_bytes){0};
    }
    const ulna_flat_table buffer = ulna_flat_table_at(reader->buffers, (uint32_t)index);
    ulna_tflite_check_fields(reader, buffer, "Buffer", BUFFER_FIELDS);
    const uint64_t offset = ulna_flat_ulong(buffer, BUFFER_OFFSET);
    return offset > 1 ? ulna_flat_span(&reader->file, offset, ulna_flat_ulong(buffer, BUFFER_SIZE))
                      : ulna_flat_bytes(buffer, BUFFER_DATA);
}

ulna_bytes ulna_tflite_data(ulna_tflite_reader *reader, ulna_flat_table tensor) {
    const int32_t external = ulna_flat_int(tensor, TENSOR_EXTERNAL_BUFFER, 0);
    return external ? ulna_tflite_external(reader, external)
                    : ulna_tflite_buffer(reader, ulna_flat_int(tensor, TENSOR_BUFFER, 0));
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
    const ulna_bytes data = ulna_tflite_data(scope->reader, tensor);
    const size_t size = ulna_type_bits(type) / 8;
    if (stored_type(tensor) != type || !data.size || !ulna_flat_spend(file, data.size)) {
        return (ulna_flat_vector){file};
    }
    ulna_flat_file *own = ULNA_TFLITE_NEW(scope->reader, ulna_flat_file, 1);
    if (!own) {
        return (ulna_flat_vector){file};
    }
    own->bytes = data; // which need not lie within the file
    return (ulna_flat_vector){own, 0, data.size / size, size};
}

// The size of a block on each axis: `block_shape`, or else `block_size` on the last alone.
static bool read_block(ulna_flat_table table, const ulna_shape *shape, ulna_shape *block) {
    const ulna_flat_vector listed = ulna_flat_ints(table, BLOCKWISE_SHAPE);
    if (shape->rank < 1 || (listed.count && listed.count != (size_t)shape->rank)) {
        return false;
    }
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t size = axis == shape->rank - 1 ? ulna_flat_int(table, BLOCKWISE_SIZE, 0) : 1;
        block->dims[axis] = listed.count ? ulna_flat_int_at(listed, (size_t)axis) : size;
        if (block->dims[axis] < 1 || shape->dims[axis] < 1) {
            return false;
        }
    }
    return ulna_check_shape(shape, NULL) == ULNA_OK;
}

// Ulna's blocks lie within a row, so each row of a taller block repeats its scale. This is the
// file's block that holds Ulna's block `index`.
static size_t block_in_file(const ulna_shape *shape, const ulna_shape *block, size_t index) {
    size_t position = 0;
    size_t stride = 1;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        const size_t length = (size_t)shape->dims[axis];
        const size_t size = (size_t)block->dims[axis];
        const size_t blocks = (length + size - 1) / size;
        const bool is_last = axis == shape->rank - 1;
        position += stride * (is_last ? index % blocks : index % length / size);
        index /= is_last ? blocks : length;
        stride *= blocks;
    }
    return position;
}

// The index of the tensor of zero points, or -1. ai-edge-quantizer up to 0.3 leaves it at the
// default of 0 to mean none, so tensor 0 counts only if it looks the part.
static int32_t zero_points_of(ulna_tflite_scope *scope, ulna_flat_table table, int32_t scales) {
    const int32_t index = ulna_flat_int(table, BLOCKWISE_ZERO_POINTS, 0);
    if (index != 0) {
        return index;
    }
    const ulna_flat_table first = ulna_flat_table_at(scope->tensors, 0);
    const ulna_flat_vector shape = ulna_flat_ints(first, TENSOR_SHAPE);
    const ulna_flat_vector wanted =
        ulna_flat_ints(ulna_flat_table_at(scope->tensors, (uint32_t)scales), TENSOR_SHAPE);
    const bool fits = stored_type(first) == ULNA_INT32 &&
                      ulna_tflite_data(scope->reader, first).size && shape.count == wanted.count &&
                      memcmp(bytes_of(shape), bytes_of(wanted), shape.count * sizeof(int32_t)) == 0;
    return fits ? 0 : -1;
}

// The scales and zero points of the blocks are other tensors of the file.
static bool blockwise(ulna_tflite_scope *scope, ulna_flat_table table, ulna_tflite_tensor *tensor) {
    const ulna_shape *shape = &tensor->stored_shape;
    ulna_shape block = {0};
    if (!read_block(table, shape, &block)) {
        return false;
    }
    const int32_t source = ulna_flat_int(table, BLOCKWISE_SCALES, 0);
    const int32_t zero_source = zero_points_of(scope, table, source);
    const ulna_flat_vector halves = elements_of(scope, source, ULNA_FLOAT16);
    const ulna_flat_vector scales =
        halves.count ? halves : elements_of(scope, source, ULNA_FLOAT32);
    const ulna_flat_vector zeros =
        zero_source < 0 ? (ulna_flat_vector){0} : elements_of(scope, zero_source, ULNA_INT32);
    const int32_t last = shape->rank - 1;
    const int64_t rows = ulna_shape_count(shape) / shape->dims[last];
    const size_t count = (size_t)(rows * (((shape->dims[last] - 1) / block.dims[last]) + 1));
    if (scales.count != block_in_file(shape, &block, count - 1) + 1 ||
        (zero_source >= 0 && zeros.count != scales.count) ||
        !ulna_flat_spend(&scope->reader->file, count)) {
        return false;
    }
    float *each_scale = ULNA_TFLITE_NEW(scope->reader, float, count);
    int32_t *each_zero = zeros.count ? ULNA_TFLITE_NEW(scope->reader, int32_t, count) : NULL;
    for (size_t i = 0; each_scale && i < count; i++) {
        const size_t at = count == scales.count ? i : block_in_file(shape, &block, i);
        each_scale[i] = halves.count ? ulna_float16_to_float((uint16_t)ulna_flat_int_at(halves, at))
                                     : ulna_flat_float_at(scales, at);
        if (each_zero) {
            each_zero[i] = (int32_t)ulna_flat_int_at(zeros, at);
        }
    }
    tensor->info.quantization = (ulna_quantization){.count = count,
                                                    .scales = each_scale,
                                                    .zero_points = each_zero,
                                                    .axis = last,
                                                    .block_size = (int32_t)block.dims[last]};
    return ulna_tflite_ok(scope->reader);
}

// Returns the obstacle, if there is one.
static const char *read_quantization(ulna_tflite_scope *scope, ulna_tflite_tensor *tensor) {
    ulna_tflite_reader *reader = scope->reader;
    const ulna_flat_table table = ulna_flat_child(tensor->table, TENSOR_QUANTIZATION);
    const int details_type = ulna_flat_byte(table, QUANTIZATION_DETAILS_TYPE, DETAILS_NONE);
    const char *unknown =
        ulna_tflite_unknown_field(reader, table, "QuantizationParameters", QUANTIZATION_FIELDS);
    if (unknown || (details_type == DETAILS_NONE && !ulna_type_is_integer(tensor->info.type))) {
        return unknown;
    }
    if (details_type == DETAILS_NONE) {
        tensor->info.quantization = affine(reader, table, tensor->info.shape.rank);
        return NULL;
    }
    if (details_type != DETAILS_BLOCKWISE || !ulna_type_is_integer(tensor->info.type)) {
        return "has a kind of quantisation (QuantizationDetails) that Ulna lacks";
    }
    const ulna_flat_table details = ulna_flat_child(table, QUANTIZATION_DETAILS);
    unknown = ulna_tflite_unknown_field(reader, details, "BlockwiseQuantization", BLOCKWISE_FIELDS);
    if (unknown || blockwise(scope, details, tensor)) {
        return unknown;
    }
    return "has scales or zero points that do not fit its block_shape or block_size";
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
    tensor.info.type = stored_type(tensor.table);
    tensor.is_resource = type_code(tensor.table) == TYPE_RESOURCE;
    if (!tensor.info.type) {
        tensor.obstacle = type_obstacle(type_code(tensor.table));
    } else if (!read_shapes(&tensor)) {
        tensor.obstacle = "has more than 8 dimensions";
    } else if (ulna_flat_int(tensor.table, TENSOR_EXTERNAL_BUFFER, 0) &&
               !ulna_tflite_data(scope->reader, tensor.table).data) {
        tensor.obstacle = "has its data in another file";
    } else {
        tensor.obstacle =
            ulna_tflite_unknown_field(scope->reader, tensor.table, "Tensor", TENSOR_FIELDS);
    }
    tensor.obstacle = tensor.obstacle ? tensor.obstacle : read_quantization(scope, &tensor);
    if (tensor.obstacle) {
        tensor.info = (ulna_tensor_info){ULNA_UINT8, ulna_unknown_shape(1)};
        tensor.stored_shape = (ulna_shape){1};
    }
    return tensor;
}

void ulna_tflite_retype(ulna_tflite_scope *scope, ulna_tflite_tensor *tensor, ulna_type type) {
    tensor->info = (ulna_tensor_info){type, tensor->info.shape};
    read_quantization(scope, tensor);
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
    const ulna_bytes data = ulna_tflite_data(scope->reader, tensor->table);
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
