// Element-wise layers that are in no other layer's epilogue: a fused group with no head.
#include "backends/opencl/fusion/formulas.h"
#include "backends/opencl/registry.h"

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)reason;
    if (!opencl_is_elementwise(layer)) {
        return ULNA_UNSUPPORTED;
    }
    const opencl_formula formula = ulna_opencl_formula(layer);
    const bool is_exact = !formula.divides_exactly || model->device->divides_exactly;
    return formula.text && is_exact ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status plan(opencl_planner *planner) {
    const int count = (int)ulna_tensor_count(planner->step->layer->outputs[0]);
    const int lanes = ulna_opencl_lanes(planner, (size_t)count, 4);
    opencl_call call = {&ulna_opencl_elementwise_cl, .items = (size_t)(count / lanes),
                        .group_size = 256, .stores_last = true};
    ulna_opencl_set_parameters(&call, &count, sizeof count);
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

const opencl_implementation ulna_opencl_elementwise = {
    .name = "elementwise",
    .has_epilogue = true,
    .supports = supports,
    .plan = plan,
};
