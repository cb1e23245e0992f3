// Element-wise layers that follow no other kind.
#include "backends/opencl/formulas.h"

static ulna_status plan(opencl_planner *planner) {
    const int count = (int)ulna_tensor_count(planner->step->layer->outputs[0]);
    const int lanes = ulna_opencl_lanes(planner, (size_t)count, 4);
    opencl_call call = {&ulna_opencl_elementwise_cl, .items = (size_t)(count / lanes),
                        .group_size = 256, .stores_last = true};
    ulna_opencl_set_parameters(&call, &count, sizeof count);
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

const opencl_kind ulna_opencl_elementwise = {
    .name = "elementwise", .has_epilogue = true, .plan = plan};
