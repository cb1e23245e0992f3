// Operands: their types, and the constants that lie inline or in pools.
#include "base/errors.h"
#include "formats/nnapi/converter.h"
#include "graph/shapes.h"
#include "os/mapping.h"

#include <math.h>
#include <string.h>

static const struct {
    ulna_type type;
    bool has_scale;
    int32_t min_zero_point, max_zero_point;
} types[NN_MODEL] = {
    [NN_SCALAR_FLOAT32] = {ULNA_FLOAT32},
    [NN_SCALAR_INT32] = {ULNA_INT32},
    [NN_SCALAR_UINT32] = {ULNA_UINT32},
    [NN_FLOAT32] = {ULNA_FLOAT32},
    [NN_INT32] = {ULNA_INT32},
    [NN_QUANT8_ASYMM] = {ULNA_UINT8, true, 0, UINT8_MAX},
    [NN_SCALAR_BOOL] = {ULNA_BOOL},
    [NN_QUANT16_SYMM] = {ULNA_INT16, true},
    [NN_FLOAT16] = {ULNA_FLOAT16},
    [NN_BOOL8] = {ULNA_BOOL},
    [NN_SCALAR_FLOAT16] = {ULNA_FLOAT16},
    [NN_QUANT8_PER_CHANNEL] = {ULNA_INT8},
    [NN_QUANT16_ASYMM] = {ULNA_UINT16, true, 0, UINT16_MAX},
    [NN_QUANT8_SYMM] = {ULNA_INT8, true},
    [NN_QUANT8_SIGNED] = {ULNA_INT8, true, INT8_MIN, INT8_MAX},
};

// An int32 tensor may carry the scale of the sums that it is a bias for. It stays plain.
static ulna_status read_quantization(const ulna_nnapi_operand *operand, ulna_tensor_info *info,
                                     ulna_error *error) {
    const int32_t type = operand->type;
    const bool is_positive = operand->scale > 0 && isfinite(operand->scale);
    if ((types[type].has_scale ? !is_positive
                               : operand->scale != 0 && !(type == NN_INT32 && is_positive)) ||
        operand->zero_point < types[type].min_zero_point ||
        operand->zero_point > types[type].max_zero_point) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "operand type %d cannot have scale %g and zero point %d", type,
                         operand->scale, operand->zero_point);
    }
    if (types[type].has_scale) {
        info->quantization = (ulna_quantization){operand->scale, operand->zero_point};
    }
    if (type == NN_QUANT8_PER_CHANNEL) {
        const uint32_t axis = operand->channel_axis;
        if (!operand->channel_scales || axis >= operand->rank || !operand->dims[axis]) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                             "a per-channel operand needs scales along an axis of known size");
        }
        info->quantization = (ulna_quantization){
            .count = operand->dims[axis], .scales = operand->channel_scales, .axis = (int32_t)axis};
    }
    return ulna_check_quantization(info->type, &info->shape, &info->quantization, error);
}

ulna_status ulna_nnapi_operand_info(const ulna_nnapi_operand *operand, ulna_tensor_info *info,
                                    ulna_error *error) {
    if (operand->type < 0 || operand->type >= NN_MODEL) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "operand type %d is not a tensor or a scalar",
                         operand->type);
    }
    const bool is_tensor = ulna_nnapi_is_tensor(operand->type);
    const uint32_t most = is_tensor ? ULNA_MAX_RANK : 0;
    if (operand->rank > most || (operand->rank && !operand->dims)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "operand type %d needs a list of at most %u dimensions; its rank is %u",
                         operand->type, most, operand->rank);
    }
    const int32_t rank = is_tensor && !operand->rank ? ULNA_UNKNOWN : (int32_t)operand->rank;
    *info = (ulna_tensor_info){types[operand->type].type, ulna_unknown_shape(rank)};
    for (uint32_t axis = 0; axis < operand->rank; axis++) {
        info->shape.dims[axis] = operand->dims[axis] ? (int64_t)operand->dims[axis] : ULNA_UNKNOWN;
    }
    ULNA_TRY(ulna_check_shape(&info->shape, error));
    return read_quantization(operand, info, error);
}

static ulna_status map_pool(ulna_network *root, const ulna_nnapi_pool *pool, ulna_bytes *bytes,
                            ulna_error *error) {
    ulna_arena *arena = ulna_graph_arena(root);
    ulna_blob *blob = ulna_blob_create(arena->allocator, 0);
    if (!blob || !ulna_list_append(&root->family->files, arena, blob)) {
        ulna_blob_release(blob);
        return ulna_out_of_memory(error);
    }
    const ulna_status status =
        ulna_mmap_descriptor(pool->fd, pool->offset, pool->size, &blob->data, error);
    if (status != ULNA_OK) {
        return status == ULNA_INVALID_ARGUMENT ? ULNA_IO_ERROR : status;
    }
    blob->size = pool->size;
    blob->is_mapped = true;
    *bytes = (ulna_bytes){blob->data, blob->size};
    return ULNA_OK;
}

ulna_status ulna_nnapi_map_pools(ulna_nnapi_converter *converter, ulna_error *error) {
    const ulna_nnapi_model *model = &converter->model;
    converter->pools = ULNA_NEW(&converter->scratch, ulna_bytes, model->pool_count);
    ULNA_NEED_MEMORY(converter->pools, error);
    for (size_t i = 0; i < model->pool_count; i++) {
        const ulna_nnapi_pool *pool = &model->pools[i];
        converter->pools[i] = (ulna_bytes){pool->data, pool->size};
        if (!pool->data && pool->size) {
            const ulna_status status = map_pool(converter->root, pool, &converter->pools[i], error);
            ULNA_TRY(ulna_error_within(error, status, "pool %zu", i));
        }
    }
    return ULNA_OK;
}

const ulna_tensor *ulna_nnapi_constant(const ulna_nnapi_converter *converter, ulna_network *network,
                                       const ulna_nnapi_operand *operand) {
    ulna_tensor_info info;
    if (!ulna_graph_ok(network) ||
        ulna_nnapi_operand_info(operand, &info, &network->family->error) != ULNA_OK) {
        return NULL;
    }
    const void *data = operand->data;
    if (operand->source == ULNA_NNAPI_POOL) {
        const bool exists = operand->pool < converter->model.pool_count;
        const ulna_bytes pool = exists ? converter->pools[operand->pool] : (ulna_bytes){0};
        if (!pool.size || operand->offset > pool.size ||
            operand->size > pool.size - operand->offset) {
            ulna_graph_fail(network, ULNA_INVALID_MODEL,
                            "%zu bytes at offset %zu lie outside pool %zu, which has %zu",
                            operand->size, operand->offset, operand->pool, pool.size);
            return NULL;
        }
        data = (const char *)pool.data + operand->offset;
    }
    return ulna_borrow_constant(network, NULL, &info, data, operand->size);
}
