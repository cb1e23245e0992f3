#include "optimize/placement/tied.h"

#include "optimize/placement/placement.h"

#include <ulna/ops/matrix.h>

static ulna_bytes address_of(const ulna_tensor *constant) {
    return (ulna_bytes){(const void *)&constant->data, sizeof constant->data};
}

static bool can_be_tied(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_provider *provider = ulna_provider_of(node);
    return layer->op == ULNA_OP_MATMUL && provider && provider->device.gathers_from_weights &&
           !ulna_assignment_of(node)->is_prepared && layer->inputs[1]->is_constant &&
           ((const ulna_matmul_desc *)layer->desc)->transpose_b && !ulna_optional_input(layer, 2);
}

ulna_map ulna_find_tied_products(ulna_optimizer *optimizer, const ulna_network *network) {
    ulna_map products = {.arena = &optimizer->scratch};
    for (ulna_node *node = network->first; node && ulna_optimizer_ok(optimizer);
         node = node->next) {
        ulna_node **product =
            can_be_tied(node) ? (ulna_node **)ulna_graph_check(
                                    optimizer->network,
                                    ulna_map_record(&products, address_of(node->layer.inputs[1]),
                                                    sizeof *product))
                              : NULL;
        if (product) {
            *product = node;
        }
    }
    return products;
}

ulna_node *ulna_product_tied_to(const ulna_map *products, const ulna_node *gather) {
    const ulna_tensor *table = gather->layer.inputs[0];
    ulna_node *const *product =
        table->is_constant ? (ulna_node **)ulna_map_get(products, address_of(table)) : NULL;
    const ulna_tensor *weights = product ? (*product)->layer.inputs[1] : NULL;
    return weights && ulna_provider_of(*product) == ulna_provider_of(gather) &&
                   ulna_shape_equal(&weights->shape, &table->shape) &&
                   ulna_same_encoding(weights, table)
               ? *product
               : NULL;
}
