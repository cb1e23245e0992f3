// Finds the products that share an input. The step reads nothing else, so it can take the place of
// the first, and no cycle can come of it.
#include "backends/cpu/gemm/linear.h"
#include "backends/cpu/gemm/shared_input.h"
#include "backends/cpu/registry.h"

// Layers. An export may put the reshapes, norm and rotation of the queries before the keys.
#define LOOK_AHEAD 64

static bool can_share(const cpu_model *model, const ulna_layer *layer) {
    return layer->op == ULNA_OP_MATMUL && ulna_cpu_gemm.supports(model, layer, NULL) == ULNA_OK &&
           ulna_cpu_linear(layer).rounds_spans && ulna_cpu_packs_constants(&ulna_cpu_gemm, layer);
}

// A rounded row has the length of its spans and the weights' zero point worked in.
static bool round_alike(const ulna_layer *a, const ulna_layer *b) {
    const ulna_quantization *p = &a->inputs[1]->quantization;
    const ulna_quantization *q = &b->inputs[1]->quantization;
    return a->inputs[0] == b->inputs[0] && a->inputs[1]->type == b->inputs[1]->type &&
           p->block_size == q->block_size && !p->zero_points == !q->zero_points &&
           p->zero_point == q->zero_point;
}

static bool take_product(const cpu_model *model, cpu_sharers *sharers, const ulna_layer *layer) {
    if (sharers->count == CPU_MAX_SHARERS || !can_share(model, layer) ||
        (sharers->count && !round_alike(sharers->products[0].group.head, layer))) {
        return false;
    }
    const unsigned fusion = ulna_cpu_gemm.fusion & ~(unsigned)CPU_FUSES_PROLOGUE;
    return ulna_cpu_read_group(model, layer, fusion, &sharers->products[sharers->count++].group);
}

static bool has_one_reader(const cpu_sharer *product) {
    return product->group.epilogue.result->reader_count == 1 && !product->is_gate;
}

// Whether the product's new residual is the result of another, which then becomes its gate.
static bool take_gate(cpu_sharers *sharers, cpu_sharer *product, const ulna_tensor *residual) {
    for (size_t i = 0; i < sharers->count; i++) {
        cpu_sharer *gate = &sharers->products[i];
        if (gate->group.epilogue.result == residual && !gate->group.epilogue.residual &&
            has_one_reader(gate)) {
            gate->is_gate = true;
            product->gate = i;
            return true;
        }
    }
    return false;
}

static bool take_post_op(const cpu_model *model, cpu_sharers *sharers, const ulna_layer *layer) {
    for (cpu_sharer *product = sharers->products; product < sharers->products + sharers->count;
         product++) {
        cpu_epilogue longer = product->group.epilogue;
        if (has_one_reader(product) && ulna_cpu_extend_epilogue(model, &longer, layer) &&
            (longer.residual == product->group.epilogue.residual ||
             take_gate(sharers, product, longer.residual))) {
            product->group.epilogue = longer;
            return true;
        }
    }
    return false;
}

// Layers are offered in running order.
static bool take(const cpu_model *model, cpu_sharers *sharers, const ulna_layer *layer) {
    if (layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY) {
        return take_post_op(model, sharers, layer);
    }
    return take_product(model, sharers, layer);
}

bool ulna_cpu_read_sharers(const cpu_model *model, const ulna_layer *layer, cpu_sharers *sharers) {
    *sharers = (cpu_sharers){0};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < layer->body->layer_count; i++) {
        is_whole = take(model, sharers, layer->body->layers[i]);
    }
    size_t results = 0;
    for (size_t i = 0; i < sharers->count; i++) {
        results += !sharers->products[i].is_gate;
    }
    return is_whole && results == layer->output_count;
}

void ulna_cpu_fuse_sharers(cpu_fuser *fuser, const ulna_layer *layer) {
    if (layer->op != ULNA_OP_MATMUL || layer->inputs[0]->reader_count == 1) {
        return;
    }
    cpu_sharers sharers = {0};
    const ulna_layer *layers[LOOK_AHEAD];
    size_t count = 0;
    const size_t end = ulna_min_size(layer->index + LOOK_AHEAD, fuser->subgraph->layer_count);
    for (size_t i = layer->index; i < end && (i == layer->index || count); i++) {
        layers[count] = fuser->subgraph->layers[i];
        count += !fuser->taken[i] && take(fuser->model, &sharers, layers[count]);
    }
    if (sharers.count > 1) {
        ulna_cpu_fuse(fuser, layers, count, &ulna_cpu_gemm_shared);
    }
}
