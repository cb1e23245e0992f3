// Joins each layer with the element-wise layers after it, and with some before it, to save launches
// and trips to memory.
#include "backends/opencl/conv/prologues.h"
#include "backends/opencl/fusion/formulas.h"
#include "backends/opencl/fusion/views.h"
#include "backends/opencl/registry.h"
#include "backends/opencl/stages.h"

enum { MOST_PROLOGUE_LAYERS = 6 };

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
static void add_conversion(const fuser *fuse, const ulna_layer *conv, chain *made) {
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

// Whether the tensor goes nowhere but to the attention's queries, keys or values, as it is or with
// axes of 1 moved.
static bool is_operand_alone(const fuser *fuse, const ulna_layer *attention,
                             const ulna_tensor *tensor) {
    if (tensor->reader_count == 1 && is_free(fuse, tensor->reader) &&
        ulna_opencl_moves_unit_axes(tensor->reader)) {
        tensor = tensor->reader->outputs[0];
    }
    const ulna_tensor *const *inputs = attention->inputs;
    return tensor->reader_count == 1 &&
           (tensor == inputs[0] || tensor == inputs[1] || tensor == inputs[2]);
}

static void take(const fuser *fuse, const ulna_layer *layer, chain *made) {
    made->layers[made->count++] = layer;
    fuse->taken[layer->index] = true;
}

// Attention reads its queries, keys and values in place, as where one MatMul left all three.
static void add_views(const fuser *fuse, const ulna_layer *attention, chain *made) {
    for (size_t i = 0; i < 3; i++) {
        const ulna_layer *source = attention->inputs[i]->producer;
        if (is_free(fuse, source) && ulna_opencl_moves_unit_axes(source)) {
            source = source->inputs[0]->producer;
        }
        bool joins =
            is_free(fuse, source) && ulna_opencl_is_view(source) && !source->inputs[0]->is_constant;
        for (size_t j = 0; joins && j < source->output_count; j++) {
            joins = is_operand_alone(fuse, attention, source->outputs[j]);
        }
        if (joins) {
            take(fuse, source, made);
        }
        for (size_t j = 0; joins && j < source->output_count; j++) {
            if (source->outputs[j]->reader != attention) {
                take(fuse, source->outputs[j]->reader, made);
            }
        }
    }
}

static const ulna_layer *sole_reader(const fuser *fuse, const ulna_layer *layer, ulna_op op) {
    const ulna_tensor *result = layer->outputs[0];
    const bool is_sole = result->reader_count == 1 && is_free(fuse, result->reader) &&
                         result->reader->op == op && result->reader->inputs[0] == result;
    return is_sole ? result->reader : NULL;
}

// If the convolution is the first of a squeeze-and-excite block, adds it and its activation, and
// returns the second.
static const ulna_layer *add_excitation(const fuser *fuse, const ulna_layer *first, chain *made) {
    const ulna_layer *activation = sole_reader(fuse, first, ULNA_OP_UNARY);
    const ulna_layer *second = activation ? sole_reader(fuse, activation, ULNA_OP_CONV) : NULL;
    if (!second || !ulna_opencl_can_excite(first, activation, second)) {
        return NULL;
    }
    made->layers[made->count++] = first;
    made->layers[made->count++] = activation;
    return second;
}

static bool is_likely_to_grow(const ulna_tensor *before, const ulna_tensor *after) {
    return ulna_shape_count(&before->typical_shape) != ulna_shape_count(&after->typical_shape);
}

static void add_epilogue(const fuser *fuse, const opencl_implementation *implementation,
                         chain *made) {
    const ulna_layer *last = made->layers[made->count - 1];
    const bool has_head = !opencl_is_elementwise(last);
    size_t operands = has_head ? 0 : ulna_opencl_operand_count(last);
    for (size_t length = has_head ? 0 : 1; length < OPENCL_MOST_EPILOGUE_LAYERS; length++) {
        const ulna_tensor *result = last->outputs[0];
        last = result->reader;
        if (result->reader_count != 1 || !is_free(fuse, last) || !opencl_is_elementwise(last) ||
            (!implementation->repeats_over_pixels && is_likely_to_grow(result, last->outputs[0]))) {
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
    if (fuse->taken[layer->index]) {
        return;
    }
    const opencl_implementation *implementation = ulna_opencl_choose(fuse->model, layer, NULL);
    if (!implementation || !implementation->has_epilogue) {
        return;
    }
    chain made = {0};
    const ulna_layer *second =
        layer->op == ULNA_OP_CONV ? add_excitation(fuse, layer, &made) : NULL;
    if (second) {
        implementation = &ulna_opencl_excite;
        layer = second;
    } else if (implementation == &ulna_opencl_attention) {
        add_views(fuse, layer, &made);
    } else if (implementation == &ulna_opencl_conv &&
               ulna_opencl_conv_copies_input(fuse->model, layer)) {
        add_conversion(fuse, layer, &made);
    }
    made.layers[made.count++] = layer;
    add_epilogue(fuse, implementation, &made);
    for (size_t i = 0; i < made.count; i++) {
        fuse->taken[made.layers[i]->index] = true;
    }
    if (made.count > 1) {
        fuse->model->host->fuse(fuse->views, made.layers, made.count, implementation->name);
    }
}

ulna_status ulna_opencl_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                                ulna_error *error) {
    fuser fuse = {model, subgraph, views};
    const ulna_host *host = fuse.model->host;
    fuse.taken = ulna_allocate_zeroed(&host->allocator, subgraph->layer_count, sizeof(bool));
    ULNA_NEED_MEMORY(fuse.taken, error);
    // Element-wise layers start chains of their own only once the others have had their pick.
    for (size_t i = 0; i < subgraph->layer_count; i++) {
        if (!opencl_is_elementwise(subgraph->layers[i])) {
            fuse_from(&fuse, subgraph->layers[i]);
        }
    }
    for (size_t i = 0; i < subgraph->layer_count; i++) {
        if (opencl_is_elementwise(subgraph->layers[i])) {
            fuse_from(&fuse, subgraph->layers[i]);
        }
    }
    host->keep_rest(views);
    ulna_release(&host->allocator, fuse.taken);
    return ULNA_OK;
}
