// Working out a layer's outputs outside a run: while a network is built, folded or planned.
#include "graph/infer.h"
#include "ops/ops.h"

ulna_status ulna_evaluate(const ulna_layer *layer, const ulna_allocator *allocator,
                          ulna_error *error) {
    const ulna_op_def *def = ulna_op_lookup(layer->op);
    if (!def || !def->run) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "it has no reference kernel");
    }
    bool is_empty = true;
    for (size_t i = 0; i < layer->output_count; i++) {
        if (!ulna_shape_is_known(&layer->outputs[i]->shape)) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "the shape of output %zu is unknown", i);
        }
        is_empty = is_empty && !ulna_tensor_count(layer->outputs[i]);
    }
    if (is_empty) {
        return ULNA_OK;
    }
    ulna_op_call call = ulna_layer_call(layer, error);
    const size_t size = ulna_op_scratch_size(def, &call);
    call.scratch = size ? ulna_allocate(allocator, size) : NULL;
    const ulna_status status =
        size && !call.scratch ? ulna_out_of_memory(error) : ulna_op_run(def, &call);
    ulna_release(allocator, call.scratch);
    return status;
}

bool ulna_can_evaluate_early(const ulna_layer *layer) {
    enum { LARGEST_INPUT = 32 * ULNA_SMALL_TENSOR, MOST_WORK = 16 * LARGEST_INPUT };
    const ulna_op_def *def = ulna_op_lookup(layer->op);
    bool can = def->flags & ULNA_PURE;
    for (size_t i = 0; can && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        if (input && !(def->flags & ULNA_READS_SHAPES)) {
            can = input->data && ulna_tensor_count(input) <= LARGEST_INPUT;
        } else if (input) {
            can = layer->op == ULNA_OP_RANK ? input->shape.rank >= 0
                                            : ulna_shape_is_known(&input->shape);
        }
    }
    for (size_t i = 0; can && i < layer->output_count; i++) {
        const int64_t count = ulna_shape_count(&layer->outputs[i]->shape);
        can = count >= 0 && count <= ULNA_SMALL_TENSOR;
    }
    return can && ulna_layer_work(layer) <= MOST_WORK;
}

// A fault in the data, such as a division by zero, is left for the run to report.
ulna_status ulna_evaluate_early(const ulna_node *node, ulna_error *error) {
    if (!ulna_can_evaluate_early(&node->layer)) {
        return ULNA_OK;
    }
    const ulna_op_call call = ulna_layer_call(&node->layer, NULL);
    ulna_arena *arena = ulna_graph_arena(node->network);
    bool is_constant = true;
    for (size_t i = 0; i < call.input_count; i++) {
        is_constant = is_constant && (!call.inputs[i] || call.inputs[i]->is_constant);
    }
    ulna_status status = ULNA_OK;
    for (size_t i = 0; i < call.output_count; i++) {
        call.outputs[i]->data = ULNA_NEW(arena, char, ulna_tensor_bytes(call.outputs[i]));
        status = call.outputs[i]->data ? status : ULNA_OUT_OF_MEMORY;
    }
    status = status ? status : ulna_evaluate(&node->layer, arena->allocator, NULL);
    for (size_t i = 0; i < call.output_count; i++) {
        call.outputs[i]->data = status ? NULL : call.outputs[i]->data;
        call.outputs[i]->is_constant = !status && is_constant;
    }
    return status == ULNA_OUT_OF_MEMORY ? ulna_out_of_memory(error) : ULNA_OK;
}
