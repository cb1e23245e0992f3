#include "backends/cpu/ops/planes.h"

#include "backends/cpu/registry.h"

#include <ulna/ops/pooling.h>

enum { BEFORE, POOL, AFTER };

// Rows of fewer pixels would leave lanes idle, and spend their time on the edges.
enum { LEAST_WIDTH = 32, LEAST_CHANNELS = 8 };

// Whether it transposes by moving one axis from one end of those after the batch to the other.
static bool moves_channels(const ulna_layer *layer, bool to_last) {
    const ulna_tensor *order = layer->op == ULNA_OP_TRANSPOSE ? layer->inputs[1] : NULL;
    const int64_t rank = order ? layer->inputs[0]->shape.rank : 0;
    if (rank < 3 || !order->is_constant || !order->data ||
        ulna_tensor_count(order) != (size_t)rank || layer->inputs[0]->is_constant) {
        return false;
    }
    bool moves = ulna_parameter_at(order, 0) == 0;
    for (int64_t axis = 1; axis < rank; axis++) {
        const int64_t source = 1 + ((axis - 1 + (to_last ? 1 : rank - 2)) % (rank - 1));
        moves = moves && ulna_parameter_at(order, (size_t)axis) == source;
    }
    return moves;
}

static bool is_global(const ulna_layer *pool) {
    return ((const ulna_pool_desc *)pool->desc)->global;
}

static bool are_joined(const ulna_layer *const *layers, size_t count) {
    if (count <= POOL || !moves_channels(layers[BEFORE], true) ||
        layers[POOL]->op != ULNA_OP_POOL || layers[POOL]->inputs[0] != layers[BEFORE]->outputs[0]) {
        return false;
    }
    return is_global(layers[POOL]) ? count == AFTER
                                   : count == AFTER + 1 && moves_channels(layers[AFTER], false) &&
                                         layers[AFTER]->inputs[0] == layers[POOL]->outputs[0];
}

const ulna_layer *ulna_cpu_pool_of_planes(const ulna_layer *fused) {
    const ulna_subgraph *body = fused->body;
    const bool is_wired = are_joined(body->layers, body->layer_count) && fused->input_count == 1 &&
                          fused->output_count == 1 &&
                          body->inputs[0] == body->layers[BEFORE]->inputs[0] &&
                          body->outputs[0] == body->layers[body->layer_count - 1]->outputs[0];
    return is_wired ? body->layers[POOL] : NULL;
}

static bool has_good_planes(const ulna_tensor *x) {
    const ulna_shape *shape = &x->typical_shape;
    return shape->rank >= 3 && (shape->dims[shape->rank - 1] >= LEAST_WIDTH ||
                                (shape->dims[1] > 0 && shape->dims[1] < LEAST_CHANNELS));
}

void ulna_cpu_fuse_planes(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *pool =
        moves_channels(layer, true) ? ulna_cpu_sole_reader(fuser, layer->outputs[0]) : NULL;
    if (!pool || pool->op != ULNA_OP_POOL) {
        return;
    }
    const ulna_layer *layers[] = {layer, pool, ulna_cpu_sole_reader(fuser, pool->outputs[0])};
    if (is_global(pool)) {
        if (ulna_cpu_reduce.supports(fuser->model, pool, NULL) == ULNA_OK) {
            ulna_cpu_fuse(fuser, layers, AFTER, &ulna_cpu_reduce);
        }
    } else if (layers[AFTER] && are_joined(layers, AFTER + 1) &&
               has_good_planes(layer->inputs[0]) &&
               ulna_cpu_pool_separable.supports(fuser->model, pool, NULL) == ULNA_OK) {
        ulna_cpu_fuse(fuser, layers, AFTER + 1, &ulna_cpu_pool_separable);
    }
}
