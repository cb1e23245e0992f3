// A SpaceToDepth or DepthToSpace with the Transposes around it, as one copy. A channels-first one
// has those wherever no convolution is next to it.
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"

// Either Transpose may be NULL.
typedef struct block_move {
    const ulna_layer *before, *blocks, *after;
} block_move;

static bool moves_blocks(const ulna_layer *layer) {
    return layer->op == ULNA_OP_SPACE_TO_DEPTH || layer->op == ULNA_OP_DEPTH_TO_SPACE;
}

static bool read_layers(const ulna_layer *const *layers, size_t count, block_move *read) {
    const size_t middle = count && layers[0]->op == ULNA_OP_TRANSPOSE;
    if (count < 2 || count > middle + 2 || !moves_blocks(layers[middle])) {
        return false;
    }
    bool can = !layers[0]->inputs[0]->is_constant &&
               (middle + 1 == count || layers[middle + 1]->op == ULNA_OP_TRANSPOSE);
    for (size_t i = 0; i < count; i++) {
        can = can && ulna_check_movable(layers[i], NULL) == ULNA_OK &&
              (i == 0 || layers[i]->inputs[0] == layers[i - 1]->outputs[0]);
    }
    *read = (block_move){middle ? layers[0] : NULL, layers[middle],
                         middle + 1 < count ? layers[middle + 1] : NULL};
    return can;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_subgraph *body = layer->body;
    block_move read;
    return cpu_supports_if(read_layers(body->layers, body->layer_count, &read) &&
                           cpu_gives_only_last(body));
}

static void visit_copies(const ulna_layer *layer, ulna_copy_visitor visitor) {
    block_move read;
    if (!read_layers(layer->body->layers, layer->body->layer_count, &read)) {
        return;
    }
    const ulna_tensor *x = (read.before ? read.before : read.blocks)->inputs[0];
    const ulna_tensor *y = (read.after ? read.after : read.blocks)->outputs[0];
    ulna_strided_view from = {x};
    ulna_strided_view to = {y};
    for (int32_t axis = 0; axis < 4; axis++) {
        from.strides[axis] =
            ulna_stride(&x->shape, read.before ? ulna_transpose_source(read.before, axis) : axis);
        to.strides[read.after ? ulna_transpose_source(read.after, axis) : axis] =
            ulna_stride(&y->shape, axis);
    }
    const ulna_strided_copy copy = ulna_copy_depth_blocks(read.blocks, &to, &from);
    visitor.visit(visitor.user, &copy);
}

static ulna_status plan(cpu_plan *plan) {
    return ulna_cpu_plan_visited_copies(plan, visit_copies);
}

const cpu_implementation ulna_cpu_depth_blocks = {
    .name = "depth_blocks",
    .supports = supports,
    .plan = plan,
    .run = ulna_cpu_run_copies,
};

void ulna_cpu_fuse_depth_blocks(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *layers[3] = {layer};
    size_t count = 1;
    if (layer->op != ULNA_OP_TRANSPOSE && !moves_blocks(layer)) {
        return;
    }
    block_move read;
    while (count < 3 &&
           (layers[count] = ulna_cpu_sole_reader(fuser, layers[count - 1]->outputs[0])) &&
           read_layers(layers, count + 1, &read)) {
        count++;
    }
    if (count > 1) {
        ulna_cpu_fuse(fuser, layers, count, &ulna_cpu_depth_blocks);
    }
}
