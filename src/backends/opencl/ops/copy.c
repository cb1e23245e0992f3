// Layers that are strided copies, such as Transpose, Slice and Tile, with a launch for each copy.
#include "backends/opencl/ops/words.h"
#include "backends/opencl/registry.h"

#include <string.h>

enum { FEW_AXES = 4 };

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const bool has_own_kernel = layer->op == ULNA_OP_CONCAT || layer->op == ULNA_OP_PAD;
    return ulna_is_strided_copy(layer) && !has_own_kernel ? ulna_check_movable(layer, reason)
                                                          : ULNA_UNSUPPORTED;
}

static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    (void)model;
    return layer->op == ULNA_OP_SPACE_TO_BATCH ? OPENCL_WIDEST_WORD : 0;
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    return packed_size(model, layer) ? ulna_opencl_pack_filler(model, layer, NULL, packed, error)
                                     : ULNA_OK;
}

// A copy in bytes, with its axes innermost first and merged where they can be. The first is a run
// that is dense on both sides, if only of one element.
typedef struct loop_nest {
    size_t rank;
    struct loop {
        int64_t length, to, from;
    } axes[ULNA_COPY_AXES + 1];
    int64_t to, from;
} loop_nest;

static loop_nest loops_of(const ulna_strided_copy *copy) {
    const int64_t size = (int64_t)opencl_element_size(copy->to.tensor);
    loop_nest made = {.rank = 1,
                      .axes = {{.length = size, .to = 1, .from = 1}},
                      .to = copy->to.start * size,
                      .from = copy->from.start * size};
    for (int32_t axis = copy->rank - 1; axis >= 0; axis--) {
        const struct loop next = {copy->lengths[axis], copy->to.strides[axis] * size,
                                  copy->from.strides[axis] * size};
        struct loop *inner = &made.axes[made.rank - 1];
        if (next.to == inner->to * inner->length && next.from == inner->from * inner->length) {
            inner->length *= next.length;
        } else if (next.length > 1) {
            made.axes[made.rank++] = next;
        }
    }
    return made;
}

// Defines WORD, and counts the nest in words. A run of only one is dropped.
static void count_in_words(loop_nest *loops, opencl_call *call) {
    uint64_t bytes = (uint64_t)loops->axes[0].length | (uint64_t)loops->to | (uint64_t)loops->from;
    for (size_t axis = 1; axis < loops->rank; axis++) {
        bytes |= (uint64_t)loops->axes[axis].to | (uint64_t)loops->axes[axis].from;
    }
    const int64_t word = (int64_t)ulna_opencl_define_word(call, (size_t)bytes);
    loops->axes[0].length /= word;
    loops->to /= word;
    loops->from /= word;
    for (size_t axis = 1; axis < loops->rank; axis++) {
        loops->axes[axis].to /= word;
        loops->axes[axis].from /= word;
    }
    if (loops->axes[0].length == 1) {
        memmove(loops->axes, loops->axes + 1, --loops->rank * sizeof *loops->axes);
    }
}

// If the input is dense along another axis than the first, and both fill much of a tile, makes that
// axis the second.
static bool arrange_tiles(loop_nest *loops) {
    const struct loop first = loops->axes[0];
    for (size_t axis = 1; axis < loops->rank && first.from > 1; axis++) {
        const struct loop dense = loops->axes[axis];
        if (dense.from == 1 && ulna_min_int(first.length, dense.length) >= TRANSPOSE_SIDE / 2) {
            loops->axes[axis] = loops->axes[1];
            loops->axes[1] = dense;
            return true;
        }
    }
    return false;
}

static void describe(const opencl_planner *planner, const ulna_strided_copy *copy,
                     opencl_call *call) {
    loop_nest loops = loops_of(copy);
    count_in_words(&loops, call);
    const bool is_tiled = planner->model->device->has_fast_local_memory && arrange_tiles(&loops);
    const size_t rank = loops.rank <= FEW_AXES ? FEW_AXES : COPY_AXES;
    copy_parameters p = {.count = 1,
                         .to = (int)loops.to,
                         .from = (int)loops.from,
                         .columns = (int)loops.axes[0].length,
                         .rows = (int)loops.axes[1].length};
    for (size_t axis = 0; axis < rank; axis++) {
        const struct loop next = axis < loops.rank ? loops.axes[axis] : (struct loop){1};
        const size_t length =
            ulna_divide_up((size_t)next.length, is_tiled && axis < 2 ? TRANSPOSE_SIDE : 1);
        p.axes[axis] = (copy_axis){ulna_opencl_divisor(length), (int)next.to, (int)next.from};
        p.count *= (int)length;
    }
    call->source = is_tiled ? &ulna_opencl_transpose_cl : &ulna_opencl_copy_cl;
    if (is_tiled) {
        call->groups = (size_t)p.count;
    } else {
        call->items = (size_t)p.count;
    }
    call->group_size = 256;
    ulna_opencl_define(call, "AXES", (int64_t)rank);
    ulna_opencl_set_parameters(call, &p, sizeof p);
}

typedef struct copier {
    opencl_planner *planner;
    size_t output; // copies come in the order of the outputs
    ulna_status status;
} copier;

static void launch_copy(void *user, const ulna_strided_copy *copy) {
    copier *self = user;
    opencl_planner *planner = self->planner;
    if (self->status != ULNA_OK) {
        return;
    }
    while (planner->layer->outputs[self->output] != copy->to.tensor) {
        self->output++;
    }
    opencl_call call = {0};
    describe(planner, copy, &call);
    opencl_pass(&call, copy->from.tensor ? ulna_opencl_input(planner, planner->layer, 0)
                                         : ulna_opencl_packed(planner, 0));
    opencl_pass_output(&call, ulna_opencl_output(planner, self->output));
    self->status = ulna_opencl_launch(planner, &call);
}

static ulna_status plan(opencl_planner *planner) {
    copier self = {planner};
    ulna_visit_copies(planner->layer, (ulna_copy_visitor){launch_copy, &self});
    return self.status;
}

const opencl_implementation ulna_opencl_copy = {
    .name = "copy",
    .host_inputs = ulna_opencl_all_but_first,
    .supports = supports,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan,
};
