// Writes a partition as a TFLite model, and has the importer read it. Tensors keep LiteRT's
// numbers. Constant N has the external buffer N + 1, whose group is named N.
#include "litert_builtins.h"
#include "partition.h"

#include <stdlib.h>

// The numbers of the schema's fields. Each *_FIELDS is how many are needed here.
enum {
    MODEL_VERSION,
    MODEL_CODES,
    MODEL_SUBGRAPHS,
    MODEL_GROUPS = 8,
    MODEL_EXTERNALS,
    MODEL_FIELDS
};
enum { EXTERNAL_ID, EXTERNAL_GROUP, EXTERNAL_LENGTH = 3, EXTERNAL_FIELDS = 5 };
enum { GROUP_NAME, GROUP_FIELDS };
enum { CODE_CUSTOM = 1, CODE_VERSION, CODE_BUILTIN, CODE_FIELDS };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS, SUBGRAPH_FIELDS };
enum {
    OPERATOR_CODE,
    OPERATOR_INPUTS,
    OPERATOR_OUTPUTS,
    OPERATOR_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS = 5,
    OPERATOR_INTERMEDIATES = 8,
    OPERATOR_FIELDS
};
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_NAME = 3,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SHAPE_SIGNATURE,
    TENSOR_EXTERNAL_BUFFER = 10,
    TENSOR_FIELDS
};
enum {
    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZERO_POINTS,
    QUANTIZATION_DETAILS_TYPE,
    QUANTIZATION_DETAILS,
    QUANTIZATION_AXIS,
    QUANTIZATION_FIELDS
};
enum { BLOCKWISE_SCALES, BLOCKWISE_ZERO_POINTS, BLOCKWISE_SIZE, BLOCKWISE_SHAPE, BLOCKWISE_FIELDS };
enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS, SPARSITY_FIELDS };
enum { LEVEL_FORMAT, LEVEL_DENSE_SIZE, LEVEL_SEGMENTS, LEVEL_INDICES = 4, LEVEL_FIELDS = 6 };

enum { SCHEMA_VERSION = 3, DETAILS_BLOCKWISE = 2, INDEX_LIST_INT32 = 1 };

typedef struct translator {
    const litert_context *context;
    flat_writer *writer;
    flat_slot tensors;
    bool *is_written; // for each tensor
    size_t constant_count;
} translator;

static void write_tensor(translator *self, int index, const ulna_shape *signature);

variable_label variable_name(int tensor) {
    variable_label label;
    (void)snprintf(label.text, sizeof label.text, "variable %d", tensor);
    return label;
}

static void write_ints(flat_table table, size_t field, const litert_int_array *list) {
    if (list) {
        flat_set_vector(table, field, list->data, (size_t)list->size, sizeof *list->data);
    }
}

static void write_shape(flat_table table, size_t field, const ulna_shape *shape) {
    int32_t dims[ULNA_MAX_RANK];
    size_t rank = 0;
    for (; (int32_t)rank < shape->rank; rank++) {
        dims[rank] = (int32_t)shape->dims[rank];
    }
    flat_set_vector(table, field, dims, rank, sizeof *dims);
}

// ---- Tensors

static void write_affine(flat_table table, const litert_affine_quantization *affine) {
    if (affine->scale) {
        flat_set_vector(table, QUANTIZATION_SCALES, affine->scale->data,
                        (size_t)affine->scale->size, sizeof(float));
    }
    const size_t count = affine->zero_point ? (size_t)affine->zero_point->size : 0;
    const size_t first =
        flat_set_vector(table, QUANTIZATION_ZERO_POINTS, NULL, count, sizeof(int64_t));
    for (size_t i = 0; i < count; i++) {
        const int64_t wide = affine->zero_point->data[i];
        flat_overwrite(table.writer, first + (i * sizeof wide), &wide, sizeof wide);
    }
    flat_set(table, QUANTIZATION_AXIS, affine->quantized_dimension);
}

static void write_blockwise(translator *self, flat_table table, const litert_quantization *given) {
    const litert_blockwise_quantization *blocks = given->params;
    flat_set(table, QUANTIZATION_DETAILS_TYPE, DETAILS_BLOCKWISE);
    const flat_table details = flat_set_table(table, QUANTIZATION_DETAILS, BLOCKWISE_FIELDS);
    flat_set(details, BLOCKWISE_SCALES, blocks->scale);
    flat_set(details, BLOCKWISE_ZERO_POINTS, blocks->zero_point);
    flat_set(details, BLOCKWISE_SIZE, blocks->blocksize);
    if (given->type == LITERT_BLOCKWISE_QUANTIZATION_V2) {
        const litert_blockwise_quantization_v2 *shaped = given->params;
        write_ints(details, BLOCKWISE_SHAPE, shaped->block_shape);
    }
    const int sources[] = {blocks->scale, blocks->zero_point};
    for (size_t i = 0; i < 2; i++) {
        const litert_tensor *source = sources[i] < 0 ? NULL : &self->context->tensors[sources[i]];
        if (source && tensor_is_constant(source) && !tensor_objection(self->context, source)) {
            write_tensor(self, sources[i], NULL);
        }
    }
}

static void write_quantization(translator *self, flat_table tensor,
                               const litert_quantization *given) {
    if (given->type == LITERT_NO_QUANTIZATION || !given->params) {
        return;
    }
    const flat_table table = flat_set_table(tensor, TENSOR_QUANTIZATION, QUANTIZATION_FIELDS);
    if (given->type == LITERT_AFFINE_QUANTIZATION) {
        write_affine(table, given->params);
    } else {
        write_blockwise(self, table, given);
    }
}

static void write_index_list(flat_table level, size_t field, const litert_int_array *list) {
    flat_set(level, field, INDEX_LIST_INT32);
    write_ints(flat_set_table(level, field + 1, 1), 0, list);
}

static void write_sparsity(flat_table tensor, const litert_sparsity *sparsity) {
    const flat_table table = flat_set_table(tensor, TENSOR_SPARSITY, SPARSITY_FIELDS);
    write_ints(table, SPARSITY_ORDER, sparsity->traversal_order);
    write_ints(table, SPARSITY_BLOCK_AXES, sparsity->block_map);
    const size_t count = (size_t)sparsity->dim_metadata_size;
    const flat_slot levels = flat_set_tables(table, SPARSITY_LEVELS, count);
    for (size_t i = 0; i < count; i++) {
        const litert_dimension_metadata *given = &sparsity->dim_metadata[i];
        const flat_table level =
            flat_add_table(table.writer, flat_slot_at(levels, i), LEVEL_FIELDS);
        flat_set(level, LEVEL_FORMAT, given->format);
        flat_set(level, LEVEL_DENSE_SIZE, given->dense_size);
        write_index_list(level, LEVEL_SEGMENTS, given->array_segments);
        write_index_list(level, LEVEL_INDICES, given->array_indices);
    }
}

// With no `signature`, it has the file's. Only the first call for a tensor counts.
static void write_tensor(translator *self, int index, const ulna_shape *signature) {
    if (index == LITERT_OPTIONAL_TENSOR || self->is_written[index]) {
        return;
    }
    self->is_written[index] = true;
    const litert_tensor *tensor = &self->context->tensors[index];
    const flat_table table =
        flat_add_table(self->writer, flat_slot_at(self->tensors, (size_t)index), TENSOR_FIELDS);
    const ulna_shape shape = tensor_shape(tensor);
    const ulna_shape own_signature = tensor_signature(tensor);
    write_shape(table, TENSOR_SHAPE, &shape);
    write_shape(table, TENSOR_SHAPE_SIGNATURE, signature ? signature : &own_signature);
    flat_set(table, TENSOR_TYPE, tensor_schema_type(tensor));
    write_quantization(self, table, &tensor->quantization);
    if (tensor->is_variable) {
        flat_set(table, TENSOR_IS_VARIABLE, true);
        flat_set_text(table, TENSOR_NAME, variable_name(index).text);
    } else if (tensor->name) {
        flat_set_text(table, TENSOR_NAME, tensor->name);
    }
    if (tensor->sparsity) {
        write_sparsity(table, tensor->sparsity);
    }
    if (tensor_is_constant(tensor)) {
        flat_set(table, TENSOR_EXTERNAL_BUFFER, index + 1);
        self->constant_count++;
    }
}

// Those that the partition does not use all stay the same empty table.
static void begin_tensors(translator *self, flat_table subgraph) {
    const size_t count = self->context->tensors_size;
    self->tensors = flat_set_tables(subgraph, SUBGRAPH_TENSORS, count);
    if (count) {
        const flat_table empty = flat_add_table(self->writer, self->tensors, 0);
        for (size_t i = 1; i < count; i++) {
            flat_link(flat_slot_at(self->tensors, i), empty);
        }
    }
}

// ---- Constants

static void write_externals(const translator *self, flat_table model) {
    const flat_slot groups = flat_set_tables(model, MODEL_GROUPS, self->constant_count);
    const flat_slot buffers = flat_set_tables(model, MODEL_EXTERNALS, self->constant_count);
    for (size_t index = 0, count = 0; count < self->constant_count; index++) {
        const litert_tensor *tensor = &self->context->tensors[index];
        if (!self->is_written[index] || !tensor_is_constant(tensor)) {
            continue;
        }
        char name[24];
        (void)snprintf(name, sizeof name, "%zu", index);
        flat_set_text(flat_add_table(self->writer, flat_slot_at(groups, count), GROUP_FIELDS),
                      GROUP_NAME, name);
        const flat_table buffer =
            flat_add_table(self->writer, flat_slot_at(buffers, count), EXTERNAL_FIELDS);
        flat_set(buffer, EXTERNAL_ID, (int32_t)index + 1);
        flat_set(buffer, EXTERNAL_GROUP, (int32_t)count++);
        flat_set_wide(buffer, EXTERNAL_LENGTH, tensor->bytes);
    }
}

static ulna_bytes find_constant(void *user, const char *name) {
    const translator *self = user;
    const litert_tensor *tensor = &self->context->tensors[strtoul(name, NULL, 10)];
    return (ulna_bytes){tensor->bytes ? tensor->data : "", tensor->bytes};
}

// ---- Operators

static void write_operands(translator *self, flat_table table, size_t field,
                           const litert_int_array *list) {
    write_ints(table, field, list);
    for (int i = 0; list && i < list->size; i++) {
        write_tensor(self, list->data[i], NULL);
    }
}

static void write_operator(translator *self, flat_table table, const operation *op) {
    const litert_node *node = &op->node;
    write_operands(self, table, OPERATOR_INPUTS, node->inputs);
    write_operands(self, table, OPERATOR_OUTPUTS, node->outputs);
    write_operands(self, table, OPERATOR_INTERMEDIATES, node->intermediates);
    write_builtin_options(op, table, OPERATOR_OPTIONS);
    if (node->custom_initial_data) {
        flat_set_vector(table, OPERATOR_CUSTOM_OPTIONS, node->custom_initial_data,
                        (size_t)node->custom_initial_data_size, 1);
    }
}

static void write_code(flat_table table, const operation *op) {
    flat_set(table, CODE_BUILTIN, op->code);
    flat_set(table, CODE_VERSION, op->version);
    if (op->code == LITERT_BUILTIN_CUSTOM && op->custom_name) {
        flat_set_text(table, CODE_CUSTOM, op->custom_name);
    }
}

// ---- The model

static void write_model(translator *self, const partition *part, const ulna_shape *shapes) {
    flat_writer *writer = self->writer;
    const flat_table model = flat_add_table(writer, flat_begin(writer, "TFL3"), MODEL_FIELDS);
    flat_set(model, MODEL_VERSION, SCHEMA_VERSION);
    const flat_table subgraph =
        flat_add_table(writer, flat_set_tables(model, MODEL_SUBGRAPHS, 1), SUBGRAPH_FIELDS);
    begin_tensors(self, subgraph);
    for (size_t i = 0; i < part->inputs.count; i++) {
        write_tensor(self, part->inputs.indices[i], &shapes[i]);
    }
    flat_set_vector(subgraph, SUBGRAPH_INPUTS, part->inputs.indices, part->inputs.count,
                    sizeof(int));
    flat_set_vector(subgraph, SUBGRAPH_OUTPUTS, part->outputs.indices, part->outputs.count,
                    sizeof(int));
    const size_t count = part->operation_count;
    const flat_slot codes = flat_set_tables(model, MODEL_CODES, count);
    const flat_slot operators = flat_set_tables(subgraph, SUBGRAPH_OPERATORS, count);
    for (size_t i = 0; i < count; i++) {
        write_code(flat_add_table(writer, flat_slot_at(codes, i), CODE_FIELDS),
                   &part->operations[i]);
        const flat_table table =
            flat_add_table(writer, flat_slot_at(operators, i), OPERATOR_FIELDS);
        flat_set(table, OPERATOR_CODE, (int32_t)i);
        write_operator(self, table, &part->operations[i]);
    }
    write_externals(self, model);
}

ulna_status translate(ulna_runtime *runtime, const litert_context *context, const partition *part,
                      const ulna_shape *shapes, translation *result, ulna_error *error) {
    *result = (translation){0};
    translator self = {.context = context,
                       .writer = &result->model,
                       .is_written = calloc(context->tensors_size + 1, sizeof(bool))};
    if (self.is_written) {
        write_model(&self, part, shapes);
    }
    const ulna_read_options options = {.find_external_data = find_constant, .user = &self};
    const ulna_bytes bytes = {result->model.bytes, result->model.size};
    const ulna_status status =
        !bytes.size || result->model.has_failed
            ? OUT_OF_MEMORY(error)
            : ulna_network_read_memory(runtime, bytes, &options, &result->network, error);
    free(self.is_written);
    if (status != ULNA_OK) {
        translation_free(result);
    }
    return status;
}

void translation_free(translation *self) {
    ulna_network_free(self->network);
    free(self->model.bytes);
    *self = (translation){0};
}
