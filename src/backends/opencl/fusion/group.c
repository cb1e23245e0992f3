#include "backends/opencl/fusion/group.h"

#include "backends/opencl/fusion/formulas.h"

opencl_fused_group ulna_opencl_fused_group(const ulna_layer *const *layer) {
    const ulna_subgraph *body = (*layer)->body;
    const ulna_layer *const *layers = body ? body->layers : layer;
    const size_t count = body ? body->layer_count : 1;
    size_t head_end = count;
    while (head_end > 0 && opencl_is_elementwise(layers[head_end - 1])) {
        head_end--;
    }
    return (opencl_fused_group){.layers = layers,
                                .head = head_end ? layers[head_end - 1] : NULL,
                                .epilogue = layers + head_end,
                                .prologue_count = head_end ? head_end - 1 : 0,
                                .epilogue_count = count - head_end};
}

opencl_piece ulna_opencl_first_piece(const opencl_model *model, const opencl_fused_group *fused) {
    const opencl_implementation *implementation = fused->implementation;
    return (opencl_piece){
        .size = implementation->packed_size ? implementation->packed_size(model, fused->head) : 0};
}

static size_t size_of(const opencl_fused_group *fused, const opencl_piece *piece) {
    const ulna_layer *layer = piece->layer;
    // The other layers of a prologue have only parameters.
    if (piece->position < fused->prologue_count && layer->op != ULNA_OP_CONV &&
        layer->op != ULNA_OP_GATHER) {
        return 0;
    }
    if (piece->index == layer->input_count) {
        return ulna_opencl_needs_table(layer) ? OPENCL_TABLE_SIZE : 0;
    }
    const ulna_tensor *input = layer->inputs[piece->index];
    const bool is_for_host = opencl_is_for_host(fused, layer, piece->index);
    return input && input->is_constant && !is_for_host ? ulna_tensor_bytes(input) : 0;
}

bool ulna_opencl_next_piece(const opencl_fused_group *fused, opencl_piece *piece) {
    piece->offset = ulna_size_add(piece->offset, ulna_round_up(piece->size, ULNA_CACHE_LINE));
    piece->size = 0;
    while (!piece->size) {
        if (piece->layer && piece->index < piece->layer->input_count) {
            piece->index++;
        } else {
            piece->position += piece->layer != NULL;
            if (piece->position == opencl_layer_count(fused)) {
                return false;
            }
            piece->layer = fused->layers[piece->position];
            piece->index = 0;
        }
        piece->size = size_of(fused, piece);
    }
    return true;
}
