// Recognises a pooling or a norm between two transposes, and fuses the three.
#include "backends/cpu/ops/planes.h"

#include "backends/cpu/registry.h"

#include <ulna/ops/normalizing.h>
#include <ulna/ops/pooling.h>

enum { BEFORE, HEAD, AFTER };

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

static bool is_global(const ulna_layer *head) {
    return head->op == ULNA_OP_POOL && ((const ulna_pool_desc *)head->desc)->global;
}

static bool are_joined(const ulna_layer *const *layers, size_t count, ulna_op op) {
    if (count <= HEAD || !moves_channels(layers[BEFORE], true) || layers[HEAD]->op != op ||
        layers[HEAD]->inputs[0] != layers[BEFORE]->outputs[0]) {
        return false;
    }
    return is_global(layers[HEAD]) ? count == AFTER
                                   : count == AFTER + 1 && moves_channels(layers[AFTER], false) &&
                                         layers[AFTER]->inputs[0] == layers[HEAD]->outputs[0];
}

static const ulna_layer *head_of(const ulna_layer *fused, ulna_op op) {
    const ulna_subgraph *body = fused->body;
    const bool is_wired =
        are_joined(body->layers, body->layer_count, op) && fused->input_count == 1 &&
        body->inputs[0] == body->layers[BEFORE]->inputs[0] && cpu_gives_only_last(body);
    return is_wired ? body->layers[HEAD] : NULL;
}

const ulna_layer *ulna_cpu_unwrap_pool(const ulna_layer *layer) {
    return layer->op == ULNA_OP_FUSED ? head_of(layer, ULNA_OP_POOL) : layer;
}

// Each plane is then one set, with a constant scale and bias.
static bool is_instance_norm(const ulna_layer *norm) {
    const int64_t groups = ((const ulna_group_norm_desc *)norm->desc)->groups;
    const int64_t channels = ulna_last_dim(norm->inputs[0]);
    bool is = cpu_is_float32(norm, 3) && channels > 0 && (!groups || groups == channels);
    for (size_t i = 1; i < norm->input_count; i++) {
        const ulna_tensor *operand = norm->inputs[i];
        is = is &&
             (!operand || (operand->is_constant && ulna_shape_count(&operand->shape) == channels));
    }
    return is;
}

const ulna_layer *ulna_cpu_norm_of_planes(const ulna_layer *fused) {
    const ulna_layer *norm = head_of(fused, ULNA_OP_GROUP_NORM);
    return norm && is_instance_norm(norm) ? norm : NULL;
}

static bool has_good_planes(const ulna_tensor *x) {
    const ulna_shape *shape = &x->typical_shape;
    return shape->rank >= 3 && (shape->dims[shape->rank - 1] >= LEAST_WIDTH ||
                                (shape->dims[1] > 0 && shape->dims[1] < LEAST_CHANNELS));
}

static bool has_planes_like_rows(const ulna_tensor *x) {
    const ulna_shape *shape = &x->typical_shape;
    const size_t size = ulna_shape_is_known(shape) ? ulna_count_between(shape, 2, shape->rank) : 0;
    return size >= LEAST_WIDTH && size <= CPU_LONGEST_NORM_ROW;
}

void ulna_cpu_fuse_planes(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *head =
        moves_channels(layer, true) ? ulna_cpu_sole_reader(fuser, layer->outputs[0]) : NULL;
    if (!head || (head->op != ULNA_OP_POOL && head->op != ULNA_OP_GROUP_NORM)) {
        return;
    }
    const ulna_layer *layers[] = {layer, head, ulna_cpu_sole_reader(fuser, head->outputs[0])};
    const bool is_enclosed = layers[AFTER] && are_joined(layers, AFTER + 1, head->op);
    if (head->op == ULNA_OP_GROUP_NORM) {
        if (is_enclosed && is_instance_norm(head) && has_planes_like_rows(layer->inputs[0])) {
            ulna_cpu_fuse(fuser, layers, AFTER + 1, &ulna_cpu_instance_norm_planes);
        }
    } else if (is_global(head)) {
        if (ulna_cpu_reduce.supports(fuser->model, head, NULL) == ULNA_OK) {
            ulna_cpu_fuse(fuser, layers, AFTER, &ulna_cpu_reduce);
        }
    } else if (is_enclosed && has_good_planes(layer->inputs[0]) &&
               ulna_cpu_pool_separable.supports(fuser->model, head, NULL) == ULNA_OK) {
        ulna_cpu_fuse(fuser, layers, AFTER + 1, &ulna_cpu_pool_separable);
    }
}
