#include "backends/opencl/ops/sharing.h"

enum {
    FEWEST_TERMS = 4,  // for a part to be worth combining with others
    MOST_TERMS = 4096, // since a longer float sum loses precision
    WARP = 32,         // adjacent work-items that a GPU loads for at once
};

sharing ulna_opencl_share(const opencl_planner *planner, opencl_call *call, size_t tasks,
                          size_t length, bool are_terms_adjacent) {
    const opencl_device *device = planner->model->device;
    size_t parts = 1;
    for (; parts < SHARING_GROUP && 2 * parts * FEWEST_TERMS <= length; parts *= 2) {
        const bool leaves_idle = device->is_gpu && tasks * parts < opencl_busy_items(device);
        const bool scatters_loads = device->is_gpu && are_terms_adjacent && parts < WARP;
        if (!leaves_idle && !scatters_loads && length <= parts * MOST_TERMS) {
            break;
        }
    }
    call->items = tasks * parts;
    call->group_size = parts > 1 ? SHARING_GROUP : SHARING_GROUP / 4;
    ulna_opencl_define(call, "SHARED", parts > 1);
    return (sharing){(int)tasks, (int)parts, are_terms_adjacent};
}

ulna_status ulna_opencl_check_runs(unsigned axes, ulna_error *reason) {
    const unsigned starts = axes & ~(axes << 1);
    return __builtin_popcount(starts) <= 2
               ? ULNA_OK
               : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its axes lie in more than two runs");
}

opencl_lines ulna_opencl_lines(const ulna_shape *shape, unsigned axes) {
    size_t sizes[] = {1, 1, 1, 1, 1};
    unsigned level = 0; // moves on wherever a run of the axes starts or ends, so it is odd in one
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] != 1) {
            level += level % 2 != (axes >> axis & 1);
            sizes[level] *= (size_t)shape->dims[axis];
        }
    }
    return (opencl_lines){sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]};
}

line_layout ulna_opencl_lay_out_lines(const opencl_lines *lines) {
    const size_t row_stride = lines->middle * lines->columns * lines->inner;
    return (line_layout){.inner = ulna_opencl_divisor(lines->inner),
                         .columns = ulna_opencl_divisor(lines->columns),
                         .middle = ulna_opencl_divisor(lines->middle),
                         .length = (int)opencl_line_length(lines),
                         .row_stride = (int)row_stride,
                         .outer_stride = (int)(lines->rows * row_stride)};
}

line_layout ulna_opencl_share_lines(const opencl_planner *planner, opencl_call *call,
                                    const opencl_lines *lines) {
    line_layout layout = ulna_opencl_lay_out_lines(lines);
    layout.sharing = ulna_opencl_share(planner, call, opencl_line_count(lines),
                                       opencl_line_length(lines), lines->inner == 1);
    ulna_opencl_define_type(call, "INPUT", planner->layer->inputs[0]->type);
    opencl_pass(call, ulna_opencl_input(planner, planner->layer, 0));
    return layout;
}
