// Softmax and its logarithm along any axis.
#include "backends/opencl/kernels/statistics.h"
#include "backends/opencl/ops/sharing.h"
#include "backends/opencl/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/normalizing.h>

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_softmax_desc *desc = layer->desc;
    if (opencl_maps_bytes(layer) && (desc->log || desc->beta < 0)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "in 8 bits it takes no logarithm, and no negative beta");
    }
    return opencl_maps_bytes(layer) || opencl_maps_floats(layer) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    (void)model;
    return opencl_maps_bytes(layer) ? 256 * sizeof(uint32_t) : 0;
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    (void)error;
    const ulna_softmax_desc *desc = layer->desc;
    if (packed_size(model, layer)) {
        ulna_softmax_table(layer->inputs[0]->quantization.scale, desc->beta, packed);
    }
    return ULNA_OK;
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_softmax_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const bool by_table = opencl_maps_bytes(layer);
    const opencl_lines lines = ulna_opencl_lines(shape, 1U << ulna_axis_index(shape, desc->axis));
    opencl_call call = {&ulna_opencl_softmax_cl};
    const softmax_parameters p = {.lines = ulna_opencl_share_lines(planner, &call, &lines),
                                  .beta = by_table ? 1 : desc->beta,
                                  .output_scale = layer->outputs[0]->quantization.scale,
                                  .is_logarithm = desc->log};
    ulna_opencl_define(&call, "BY_TABLE", by_table);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, ulna_opencl_packed(planner, 0));
    ulna_opencl_add_epilogue(planner, &call, 1);
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_softmax = {
    .name = "softmax",
    .op = ULNA_OP_SOFTMAX,
    .has_epilogue = true,
    .supports = supports,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan,
};
