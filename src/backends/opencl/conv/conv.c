// Convolutions, grouped or transposed too, as GEMMs.
#include "backends/opencl/conv/prologues.h"
#include "backends/opencl/gemm/gemm.h"
#include "backends/opencl/gemm/repack.h"
#include "backends/opencl/registry.h"
#include "base/half.h"
#include "semantics/dynamic.h"

#include <math.h>
#include <ulna/ops/matrix.h>

// The two descriptors start alike.
_Static_assert(offsetof(ulna_conv_desc, window) == offsetof(ulna_conv_transpose_desc, window) &&
                   offsetof(ulna_conv_desc, groups) == offsetof(ulna_conv_transpose_desc, groups),
               "a transposed convolution is read as a convolution");

static opencl_weights weights_of(const opencl_model *model, const ulna_layer *layer) {
    const ulna_conv_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[OPENCL_WEIGHTS]->shape;
    opencl_weights weights = {
        .groups = (size_t)desc->groups,
        .columns = (size_t)(shape->dims[0] / desc->groups),
        .taps = ulna_count_between(shape, 1, shape->rank - 1),
        .channels = (size_t)shape->dims[shape->rank - 1],
        .channel_stride = 1,
    };
    weights.column_stride = weights.taps * weights.channels;
    ulna_opencl_lay_out_gemm(model, layer, &weights);
    return weights;
}

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_conv_desc *desc = layer->desc;
    const ulna_tensor *w = layer->inputs[OPENCL_WEIGHTS];
    ULNA_TRY(ulna_opencl_check_encodings(layer, 0, reason));
    if (ulna_dynamic_scope_of(layer)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it quantises its input in each run");
    }
    if (!w->is_constant) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its weights are not constant");
    }
    return ulna_opencl_check_window(&desc->window, w->shape.rank, w->shape.dims + 1, reason);
}

static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    const opencl_weights weights = weights_of(model, layer);
    return ulna_opencl_packed_weights_size(layer, &weights);
}

static bool are_finite(const void *values, ulna_type type, size_t count) {
    bool all = true;
    for (size_t i = 0; all && i < count; i++) {
        all = isfinite(type == ULNA_FLOAT16 ? ulna_float16_to_float(((const uint16_t *)values)[i])
                                            : ((const float *)values)[i]);
    }
    return all;
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    const opencl_weights weights = weights_of(model, layer);
    ULNA_TRY(ulna_opencl_pack_weights(model, layer, &weights, packed, error));
    // A tap that falls between two inputs is multiplied by 0, which must then give 0.
    const ulna_tensor *x = layer->inputs[OPENCL_INPUT];
    const bool has_gaps = layer->op == ULNA_OP_CONV_TRANSPOSE && opencl_is_float(x);
    return has_gaps &&
                   !are_finite(packed, x->type, weights.groups * opencl_group_elements(&weights))
               ? ULNA_FAIL(error, ULNA_UNSUPPORTED, "some of its weights are not finite")
               : ULNA_OK;
}

bool ulna_opencl_conv_copies_input(const opencl_model *model, const ulna_layer *layer) {
    const opencl_weights weights = weights_of(model, layer);
    return weights.channels % weights.pack != 0;
}

// For each axis of the convolution's input, its stride in the tensor that the fused group reads.
static void find_strides(const opencl_fused_group *fused, size_t strides[ULNA_MAX_RANK]) {
    const ulna_shape *shape = &fused->layers[0]->inputs[0]->shape;
    const ulna_layer *before =
        fused->prologue_count ? fused->layers[fused->prologue_count - 1] : NULL;
    const ulna_tensor *order = before && before->op == ULNA_OP_TRANSPOSE ? before->inputs[1] : NULL;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t source = order ? ulna_parameter_at(order, (size_t)axis) : axis;
        strides[axis] = 1;
        for (int64_t inner = (source < 0 ? source + shape->rank : source) + 1; inner < shape->rank;
             inner++) {
            strides[axis] *= (size_t)shape->dims[inner];
        }
    }
}

static ulna_status copy_input(opencl_planner *planner, const opencl_weights *weights,
                              opencl_place *copy) {
    const ulna_layer *first = planner->fused.layers[0];
    const ulna_tensor *x = planner->layer->inputs[OPENCL_INPUT];
    const int32_t channel_axis = x->shape.rank - 1;
    size_t strides[ULNA_MAX_RANK] = {0};
    find_strides(&planner->fused, strides);
    opencl_repack repack = {first->inputs[0], ulna_opencl_input(planner, first, 0), x->type,
                            weights->pack};
    ulna_opencl_repack_axis(&repack, weights->channels, opencl_tap_depth(weights),
                            strides[channel_axis]);
    ulna_opencl_repack_axis(&repack, weights->groups, weights->groups,
                            weights->channels * strides[channel_axis]);
    for (int32_t axis = channel_axis - 1; axis >= 0; axis--) {
        const size_t size = (size_t)x->shape.dims[axis];
        ulna_opencl_repack_axis(&repack, size, size, strides[axis]);
    }
    return ulna_opencl_repack(planner, &repack, copy);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_conv_desc *desc = layer->desc;
    const ulna_tensor *y = layer->outputs[0];
    opencl_gemm gemm = {
        .weights = weights_of(planner->model, layer),
        .window =
            ulna_opencl_window(layer, &desc->window, layer->inputs[OPENCL_WEIGHTS]->shape.dims + 1),
        .rows = ulna_tensor_count(y) / ulna_row_length(y),
        .input = ulna_opencl_input(planner, layer, OPENCL_INPUT),
        .packed_weights = ulna_opencl_packed(planner, 0),
    };
    if (ulna_opencl_conv_copies_input(planner->model, layer)) {
        ULNA_TRY(copy_input(planner, &gemm.weights, &gemm.input));
    }
    return ulna_opencl_launch_gemm(planner, &gemm);
}

#define CONVOLUTION_STAGES                                                                         \
    .has_epilogue = true, .host_inputs = ulna_opencl_packed_inputs, .supports = supports,          \
    .packed_size = packed_size, .pack = pack, .plan = plan

const opencl_implementation ulna_opencl_conv = {
    .name = "conv",
    .op = ULNA_OP_CONV,
    CONVOLUTION_STAGES,
};
const opencl_implementation ulna_opencl_conv_transpose = {
    .name = "conv_transpose",
    .op = ULNA_OP_CONV_TRANSPOSE,
    CONVOLUTION_STAGES,
};
