// Arm NN's tensors: their types, shapes, scales and constants, and changes of encoding.
#include "formats/armnn/mapping.h"
#include "graph/shapes.h"

enum {
    INFO_DIMENSIONS,
    INFO_TYPE,
    INFO_SCALE,
    INFO_OFFSET,
    INFO_SCALES,
    INFO_SCALES_AXIS,
    INFO_DIMENSIONALITY,
    INFO_SPECIFICITY,
    INFO_IS_CONSTANT, // says no more than the layer that makes the tensor
    INFO_FIELDS
};

enum { CONSTANT_INFO, CONSTANT_WIDTH, CONSTANT_DATA, CONSTANT_FIELDS };

static ulna_shape read_shape(ulna_armnn_op *op, ulna_flat_table table) {
    enum { NOT_SPECIFIED, SPECIFIED, SCALAR };
    const uint32_t dimensionality = (uint32_t)ulna_flat_int(table, INFO_DIMENSIONALITY, SPECIFIED);
    if (dimensionality > SCALAR) {
        REFUSE(op, "dimensionality %u is not supported", dimensionality);
    }
    if (dimensionality != SPECIFIED) {
        return ulna_unknown_shape(dimensionality == SCALAR ? 0 : ULNA_UNKNOWN);
    }
    const ulna_axes dims = ulna_armnn_axes(op, table, INFO_DIMENSIONS);
    const ulna_flat_vector specified = ulna_flat_list(table, INFO_SPECIFICITY, 1);
    ulna_shape shape = ulna_unknown_shape(dims.count ? dims.count : ULNA_UNKNOWN);
    for (size_t axis = 0; axis < (size_t)dims.count; axis++) {
        if (axis >= specified.count || ulna_flat_int_at(specified, axis)) {
            shape.dims[axis] = (uint32_t)dims.values[axis];
        }
    }
    if (ulna_check_shape(&shape, NULL) != ULNA_OK) {
        REJECT(op, "the shape %s is too large", ulna_shape_text(&shape).text);
        return ulna_unknown_shape(ULNA_UNKNOWN);
    }
    return shape;
}

// Every tensor has a scale, which is 0 or 1 where nobody set it. Scales along an axis, and those of
// int32, have no zero point.
static ulna_quantization read_quantization(ulna_armnn_op *op, ulna_flat_table table,
                                           const ulna_tensor_info *info) {
    const ulna_flat_vector list = ulna_flat_ints(table, INFO_SCALES);
    if (list.count > 1) {
        float *scales = ulna_graph_check(op->network, ULNA_NEW(op->arena, float, list.count));
        for (size_t i = 0; scales && i < list.count; i++) {
            scales[i] = ulna_flat_float_at(list, i);
        }
        // Converters have given a bias the axis of its weights.
        const int32_t axis = info->shape.rank == 1 ? 0 : ulna_flat_int(table, INFO_SCALES_AXIS, 0);
        return (ulna_quantization){
            .count = scales ? list.count : 0, .scales = scales, .axis = axis};
    }
    const float scale =
        list.count ? ulna_flat_float_at(list, 0) : ulna_flat_float_or(table, INFO_SCALE, 1);
    if (scale == 0 || (scale == 1 && info->type == ULNA_INT32)) {
        return (ulna_quantization){0};
    }
    const bool has_offset = list.count == 0 && info->type != ULNA_INT32;
    return (ulna_quantization){scale, has_offset ? ulna_flat_int(table, INFO_OFFSET, 0) : 0};
}

ulna_tensor_info ulna_armnn_info(ulna_armnn_op *op, ulna_flat_table table) {
    static const uint8_t types[] = {ULNA_FLOAT16, ULNA_FLOAT32, ULNA_UINT8, ULNA_INT32,
                                    ULNA_BOOL,    ULNA_INT16,   ULNA_UINT8, ULNA_INT16,
                                    ULNA_INT8,    ULNA_INT8,    ULNA_INT64};
    const size_t code = (size_t)ulna_flat_byte(table, INFO_TYPE, 0);
    if (!table.start) {
        REJECT(op, "one of its tensors has no TensorInfo");
    } else if (code >= ULNA_COUNT_OF(types)) {
        REFUSE(op, "dataType %zu is not supported", code);
    }
    ulna_armnn_check_fields(op->network, table, "TensorInfo", INFO_FIELDS);
    ulna_tensor_info info = {types[code % ULNA_COUNT_OF(types)], read_shape(op, table)};
    if (ulna_type_is_integer(info.type) && info.type != ULNA_INT64) {
        info.quantization = read_quantization(op, table, &info);
    }
    return info;
}

// ---- Constants

// The union's members are lists of 1, 2, 4 and 8 bytes. Arm NN 20.08 names none for QAsymmS8.
const ulna_tensor *ulna_armnn_data(ulna_armnn_op *op, ulna_flat_table constant,
                                   const ulna_tensor_info *info) {
    const size_t width = ulna_type_bits(info->type) / 8;
    const int member = ulna_flat_byte(constant, CONSTANT_WIDTH, 0);
    const ulna_flat_table data = ulna_flat_child(constant, CONSTANT_DATA);
    ulna_armnn_check_fields(op->network, constant, "ConstTensor", CONSTANT_FIELDS);
    ulna_armnn_check_fields(op->network, data, "ConstTensorData", 1);
    if (member && (member > 4 || (size_t)1 << (member - 1) != width)) {
        return REJECT(op, "a constant of %s has ConstTensorData %d", ulna_type_name(info->type),
                      member);
    }
    const ulna_flat_vector list = ulna_flat_list(data, 0, width);
    if ((int64_t)list.count != ulna_shape_count(&info->shape)) {
        return REJECT(op, "a constant of shape %s has %zu elements",
                      ulna_shape_text(&info->shape).text, list.count);
    }
    const ulna_bytes bytes = ulna_flat_span(list.file, list.start, list.count * width);
    return ulna_borrow_constant(op->network, NULL, info, bytes.data, bytes.size);
}

const ulna_tensor *ulna_armnn_constant(ulna_armnn_op *op, ulna_flat_table table, size_t field) {
    const ulna_flat_table constant = ulna_flat_child(table, field);
    if (!constant.start) {
        return NULL;
    }
    const ulna_tensor_info info = ulna_armnn_info(op, ulna_flat_child(constant, CONSTANT_INFO));
    return ulna_armnn_data(op, constant, &info);
}

const ulna_tensor *ulna_armnn_attribute(ulna_armnn_op *op, size_t field, const char *what) {
    const ulna_tensor *constant = ulna_armnn_constant(op, op->table, field);
    return constant ? constant : REJECT(op, "it has no %s", what);
}

// ---- Changes

// CpuRef computes in float32, and cuts a plain integer result towards zero.
const ulna_tensor *ulna_armnn_encode(ulna_armnn_op *op, const ulna_tensor *y,
                                     const ulna_tensor_info *like) {
    if (!y || is_encoded_like(y, like)) {
        return y;
    }
    const bool from_real = ulna_is_real(y);
    const bool to_real =
        ulna_is_real(&(ulna_tensor){.type = like->type, .quantization = like->quantization});
    if (y->type == like->type && !(from_real && to_real)) {
        return relabel(op, y, &like->quantization);
    }
    if (to_real) {
        return ulna_encode_as(op->network, from_real ? y : cast(op, y, ULNA_FLOAT32), like->type,
                              &like->quantization);
    }
    return cast(op, from_real ? ulna_encode_as(op->network, y, ULNA_FLOAT32, NULL) : y, like->type);
}

const ulna_tensor *ulna_armnn_conform(ulna_armnn_op *op, const ulna_tensor *x,
                                      const ulna_tensor_info *like) {
    return !x || is_encoded_like(x, like)
               ? x
               : ulna_armnn_encode(op, ulna_add_identity(op->network, NULL, x), like);
}

const ulna_tensor *ulna_armnn_reshape(ulna_armnn_op *op, const ulna_tensor *x,
                                      const ulna_shape *shape) {
    return shape->rank < 0
               ? x
               : reshape(op, x, ulna_add_integers(op->network, shape->dims, (size_t)shape->rank));
}
