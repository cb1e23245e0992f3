// Joins each layer with the element-wise layers after it, to save launches and trips to memory.
#include "backends/opencl/formulas.h"
#include "backends/opencl/kinds/kinds.h"
#include "backends/opencl/stages.h"

enum { MOST_PROLOGUE_LAYERS = 2 };

typedef struct fuser {
    const opencl_model *model;
    const ulna_subgraph *subgraph;
    ulna_views *views;
    bool *taken; // by the position of a layer in the subgraph
} fuser;

typedef struct chain {
    const ulna_layer *layers[MOST_PROLOGUE_LAYERS + 1 + OPENCL_MOST_EPILOGUE_LAYERS];
    size_t count;
} chain;

static bool is_free(const fuser *fuse, const ulna_layer *layer) {
    return layer && layer->index < fuse->subgraph->layer_count &&
           fuse->subgraph->layers[layer->index] == layer && !fuse->taken[layer->index];
}

// The free layer of that operator which makes the tensor for one reader alone, or NULL.
static const ulna_layer *sole_source(const fuser *fuse, const ulna_tensor *tensor, ulna_op op) {
    const ulna_layer *producer = tensor->producer;
    const bool is_sole = tensor->reader_count == 1 && is_free(fuse, producer) &&
                         producer->op == op && !producer->inputs[0]->is_constant;
    return is_sole ? producer : NULL;
}

// A convolution that copies its input anyway can convert and transpose it on the way.
static void add_prologue(const fuser *fuse, const ulna_layer *conv, chain *made) {
    const ulna_layer *transpose = sole_source(fuse, conv->inputs[0], ULNA_OP_TRANSPOSE);
    if (transpose && (!transpose->inputs[1] || !transpose->inputs[1]->is_constant)) {
        transpose = NULL;
    }
    const ulna_layer *convert =
        sole_source(fuse, (transpose ? transpose : conv)->inputs[0], ULNA_OP_CONVERT);
    if (convert && opencl_is_float(convert->inputs[0]) && opencl_is_float(convert->outputs[0])) {
        made->layers[made->count++] = convert;
    }
    if (transpose) {
        made->layers[made->count++] = transpose;
    }
}

static bool is_likely_to_grow(const ulna_tensor *before, const ulna_tensor *after) {
    return ulna_shape_count(&before->typical_shape) != ulna_shape_count(&after->typical_shape);
}

static void add_epilogue(const fuser *fuse, chain *made) {
    const ulna_layer *last = made->layers[made->count - 1];
    size_t layers = opencl_is_elementwise(last);
    size_t operands = layers ? ulna_opencl_operand_count(last) : 0;
    while (layers++ < OPENCL_MOST_EPILOGUE_LAYERS) {
        const ulna_tensor *result = last->outputs[0];
        last = result->reader;
        if (result->reader_count != 1 || !is_free(fuse, last) || !opencl_is_elementwise(last) ||
            is_likely_to_grow(result, last->outputs[0])) {
            return;
        }
        operands += ulna_opencl_operand_count(last) - 1;
        if (operands > OPENCL_MOST_EPILOGUE_OPERANDS) {
            return;
        }
        made->layers[made->count++] = last;
    }
}

static void fuse_from(const fuser *fuse, const ulna_layer *layer) {
    const opencl_kind *kind = ulna_opencl_find_kind(fuse->model, layer, NULL);
    if (!kind || !kind->has_epilogue) {
        return;
    }
    chain made = {0};
    if (kind == &ulna_opencl_conv && ulna_opencl_conv_copies_input(fuse->model, layer)) {
        add_prologue(fuse, layer, &made);
    }
    made.layers[made.count++] = layer;
    add_epilogue(fuse, &made);
    for (size_t i = 0; i < made.count; i++) {
        fuse->taken[made.layers[i]->index] = true;
    }
    if (made.count > 1) {
        fuse->model->host->fuse(fuse->views, made.layers, made.count, kind->name);
    }
}

ulna_status ulna_opencl_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                                ulna_error *error) {
    fuser fuse = {model, subgraph, views};
    const ulna_host *host = fuse.model->host;
    fuse.taken = ulna_allocate_zeroed(&host->allocator, subgraph->layer_count, sizeof(bool));
    ULNA_NEED_MEMORY(fuse.taken, error);
    // Element-wise layers start chains of their own only once the others have had their pick.
    for (int turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < subgraph->layer_count; i++) {
            if (!fuse.taken[i] && opencl_is_elementwise(subgraph->layers[i]) == turn) {
                fuse_from(&fuse, subgraph->layers[i]);
            }
        }
    }
    host->keep_rest(views);
    ulna_release(&host->allocator, fuse.taken);
    return ULNA_OK;
}
