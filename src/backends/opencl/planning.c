// Has a step's implementation describe its launches, and keeps them.
#include "backends/opencl/fusion/group.h"
#include "backends/opencl/launch.h"
#include "backends/opencl/registry.h"
#include "backends/opencl/stages.h"

#include <string.h>

opencl_place ulna_opencl_input(const opencl_planner *planner, const ulna_layer *layer,
                               size_t index) {
    const ulna_tensor *input = ulna_optional_input(layer, index);
    if (input && !input->is_constant) {
        return (opencl_place){OPENCL_IN_TENSOR, input, .size = ulna_tensor_bytes(input)};
    }
    for (opencl_piece piece = ulna_opencl_first_piece(planner->model, &planner->fused);
         ulna_opencl_next_piece(&planner->fused, &piece);) {
        if (piece.layer == layer && piece.index == index) {
            return ulna_opencl_packed(planner, piece.offset);
        }
    }
    return (opencl_place){OPENCL_NOWHERE};
}

opencl_place ulna_opencl_output(const opencl_planner *planner, size_t index) {
    const ulna_tensor *output = planner->step->layer->outputs[index];
    return (opencl_place){OPENCL_IN_TENSOR, output, .size = ulna_tensor_bytes(output)};
}

opencl_place ulna_opencl_packed(const opencl_planner *planner, size_t offset) {
    const size_t size = planner->step->prepared->bytes.size - offset;
    return (opencl_place){OPENCL_IN_CONSTANTS, NULL, offset, size};
}

opencl_place ulna_opencl_scratch(opencl_planner *planner, size_t size) {
    const size_t offset = planner->step->scratch_size;
    planner->step->scratch_size = ulna_size_add(offset, ulna_round_up(size, ULNA_CACHE_LINE));
    return (opencl_place){OPENCL_IN_SCRATCH, NULL, offset, size};
}

// Copies the bytes to `*room`, and moves that on.
static const void *keep(char **room, const void *data, size_t size) {
    const void *copy = memcpy(*room, data, size);
    *room += size;
    return copy;
}

ulna_status ulna_opencl_launch(opencl_planner *planner, const opencl_call *call) {
    if (!call->items && !call->groups) {
        return ULNA_OK;
    }
    opencl_launch made;
    ULNA_TRY(ulna_opencl_make_launch(planner->session, call, &made, planner->error));
    const size_t places_size = made.place_count * sizeof *made.places;
    opencl_launch *launch = planner->model->host->reserve_step(
        planner->step, sizeof made + places_size + made.parameters.size + made.epilogue.size);
    ULNA_NEED_MEMORY(launch, planner->error);
    char *room = (char *)(launch + 1);
    *launch = made;
    launch->places = keep(&room, made.places, places_size);
    launch->parameters.data = keep(&room, made.parameters.data, made.parameters.size);
    launch->epilogue.data = keep(&room, made.epilogue.data, made.epilogue.size);
    *planner->next_launch = launch;
    planner->next_launch = &launch->next;
    planner->step->kernel = call->source->name;
    return ULNA_OK;
}

// At these shapes an epilogue broadcasts the head's result, so the two run apart.
static ulna_status plan_apart(opencl_planner *planner) {
    const opencl_fused_group *fused = &planner->fused;
    planner->interim = ulna_opencl_scratch(planner, ulna_tensor_bytes(fused->head->outputs[0]));
    ULNA_TRY(fused->implementation->plan(planner));
    planner->layer = NULL;
    return ulna_opencl_elementwise.plan(planner);
}

static bool must_run_apart(const opencl_fused_group *fused, const ulna_tensor *result) {
    const ulna_tensor *own = fused->head ? fused->head->outputs[0] : result;
    const bool is_repeated =
        fused->implementation->repeats_over_pixels && own->shape.rank == result->shape.rank &&
        own->shape.dims[0] == result->shape.dims[0] && ulna_last_dim(own) == ulna_last_dim(result);
    return ulna_tensor_count(own) != ulna_tensor_count(result) && !is_repeated;
}

ulna_status ulna_opencl_plan(void *session, ulna_step *step, ulna_error *error) {
    opencl_session *self = session;
    const opencl_prepared *prepared = step->prepared->handle;
    opencl_launch *first = NULL;
    opencl_planner planner = {.session = self,
                              .model = self->model,
                              .step = step,
                              .fused = ulna_opencl_fused_group(&step->layer),
                              .next_launch = &first,
                              .error = error};
    planner.layer = planner.fused.head;
    planner.fused.implementation = prepared->implementation;
    ULNA_TRY(ulna_opencl_check_process(self->model->device, error));
    ULNA_TRY(ulna_opencl_check_sizes(self->model, step->layer, error));
    ULNA_TRY(must_run_apart(&planner.fused, step->layer->outputs[0])
                 ? plan_apart(&planner)
                 : prepared->implementation->plan(&planner));
    step->state = first;
    return ulna_opencl_check_fit(self->model->device, "its working memory", step->scratch_size,
                                 error);
}
