// Ties a language model's last product to its embedding table again. They were one matrix, of which
// an exporter or constant folding has made a transposed copy. A backend may keep one for both.
#include "base/sizes.h"
#include "graph/values.h"
#include "optimize/passes/passes.h"

#include <string.h>
#include <ulna/ops/matrix.h>

enum {
    WORTH_TYING = 256 * 1024, // bytes
    BAND_ROWS = 64,           // of the table: a few cache lines in each row of the copy
    EVICTED_AT_ONCE = 2 * 1024 * 1024,
};

static bool is_float_matrix(const ulna_tensor *tensor) {
    return tensor->is_constant && tensor->shape.rank == 2 && ulna_type_is_float(tensor->type);
}

static const ulna_tensor *largest_table(const ulna_network *network) {
    const ulna_tensor *largest = NULL;
    size_t least = WORTH_TYING;
    for (const ulna_node *node = network->first; node; node = node->next) {
        const ulna_tensor *table = node->layer.op == ULNA_OP_GATHER ? node->layer.inputs[0] : NULL;
        if (table && is_float_matrix(table) && ulna_tensor_bytes(table) >= least) {
            largest = table;
            least = ulna_tensor_bytes(table);
        }
    }
    return largest;
}

static ulna_node *last_product_like(const ulna_network *network, const ulna_tensor *table) {
    const ulna_shape transposed = ULNA_SHAPE(table->shape.dims[1], table->shape.dims[0]);
    for (ulna_node *node = network->last; node; node = node->previous) {
        const ulna_layer *layer = &node->layer;
        if (layer->op == ULNA_OP_MATMUL && !((const ulna_matmul_desc *)layer->desc)->transpose_b &&
            is_float_matrix(layer->inputs[1]) && layer->inputs[1]->type == table->type &&
            ulna_shape_equal(&layer->inputs[1]->shape, &transposed)) {
            return node;
        }
    }
    return NULL;
}

// `size` is a constant where this is inlined.
static inline bool has_band(const ulna_tensor *copy, const ulna_tensor *table, size_t first,
                            size_t size) {
    const size_t rows = (size_t)table->shape.dims[0];
    const size_t columns = (size_t)table->shape.dims[1];
    const size_t end = ulna_min_size(first + BAND_ROWS, rows);
    bool has = true;
    for (size_t column = 0; has && column < columns; column++) {
        for (size_t row = first; row < end; row++) {
            has &= memcmp((const char *)table->data + (((row * columns) + column) * size),
                          (const char *)copy->data + (((column * rows) + row) * size), size) == 0;
        }
    }
    return has;
}

// A mapped table's pages are given back as it goes, so that the two are never both in memory.
static bool is_transposed_copy(const ulna_tensor *copy, const ulna_tensor *table) {
    const size_t size = ulna_type_bits(table->type) / 8;
    const size_t row_size = (size_t)table->shape.dims[1] * size;
    bool is = size == sizeof(float) || size == sizeof(uint16_t);
    for (size_t row = 0, evicted = 0; is && row < (size_t)table->shape.dims[0]; row += BAND_ROWS) {
        is = size == sizeof(float) ? has_band(copy, table, row, sizeof(float))
                                   : has_band(copy, table, row, sizeof(uint16_t));
        if (row * row_size >= evicted + EVICTED_AT_ONCE) {
            evicted = row * row_size;
            ulna_blob_evict(ulna_value_of(table)->blob, table->data, evicted);
        }
    }
    return is;
}

bool ulna_tie_weights(ulna_network *network) {
    const ulna_tensor *table = ulna_graph_ok(network) ? largest_table(network) : NULL;
    ulna_node *product = table ? last_product_like(network, table) : NULL;
    if (!product || !is_transposed_copy(product->layer.inputs[1], table)) {
        return false;
    }
    ulna_matmul_desc desc = *(const ulna_matmul_desc *)product->layer.desc;
    desc.transpose_b = true;
    const ulna_tensor *operands[] = {product->layer.inputs[0], table, product->layer.inputs[2]};
    ulna_graph_insert_before(network, product);
    ulna_replace_layer(product, ulna_graph_add_like(network, product, &desc, operands, NULL));
    ulna_graph_insert_before(network, NULL);
    ulna_graph_sweep(network);
    return true;
}
