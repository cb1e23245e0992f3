// Finds out while the model loads whether the device can run a layer, since only then can the
// layer still go to the next backend. The programs that this builds are kept for the runs.
#include "backends/opencl/fusion/group.h"
#include "backends/opencl/programs.h"
#include "backends/opencl/stages.h"

// A session's limits do not hold yet, so a step's own memory is kept this small.
enum { MOST_STEP_BYTES = 1 << 24 };

typedef struct dry_run {
    ulna_step step; // first, since `reserve_step` is given only this
    opencl_session session;
    bool is_too_large;
} dry_run;

static void *reserve_step(ulna_step *step, size_t size) {
    dry_run *self = (dry_run *)step;
    self->is_too_large = size > MOST_STEP_BYTES;
    return self->is_too_large
               ? NULL
               : ulna_arena_allocate_aligned(&self->session.arena, size, ULNA_CACHE_LINE);
}

// Whether all that planning will read is known, and there is something to plan.
static bool can_plan(const opencl_fused_group *fused) {
    bool can = true;
    bool has_results = false;
    for (size_t position = 0; position < opencl_layer_count(fused); position++) {
        const ulna_layer *layer = fused->layers[position];
        for (size_t i = 0; i < layer->input_count; i++) {
            const ulna_tensor *input = layer->inputs[i];
            can = can &&
                  (!input || input->is_constant ||
                   (ulna_shape_is_known(&input->shape) && !opencl_is_for_host(fused, layer, i)));
        }
        has_results = false;
        for (size_t i = 0; i < layer->output_count; i++) {
            can = can && ulna_shape_is_known(&layer->outputs[i]->shape);
            has_results = has_results || ulna_tensor_count(layer->outputs[i]) > 0;
        }
    }
    return can && has_results;
}

static void end_session(opencl_session *session) {
    ulna_opencl_release_kernels(session);
    ulna_arena_free(&session->arena);
}

// An empty epilogue is the smallest program, and still has the code that all kernels share.
ulna_status ulna_opencl_try_compiler(const opencl_model *model, ulna_error *error) {
    opencl_call call = {&ulna_opencl_elementwise_cl};
    ulna_opencl_define(&call, "LANES", 1);
    ulna_opencl_define_type(&call, "OUTPUT", ULNA_FLOAT32);
    ulna_opencl_write(&call,
                      "#define EPILOGUE\n#define EACH_OPERAND(F)\n#define EPILOGUE_WORDS 1\n");
    opencl_session session;
    opencl_init_session(&session, model);
    const opencl_kernel *kernel = NULL;
    const ulna_status status = ulna_opencl_kernel(&session, &call, &kernel, error);
    end_session(&session);
    if (status == ULNA_BACKEND_ERROR) {
        return error->status = ULNA_UNSUPPORTED;
    }
    return status;
}

ulna_status ulna_opencl_dry_run(const opencl_model *model, const ulna_layer *layer,
                                const opencl_fused_group *fused, ulna_bytes bytes,
                                ulna_error *error) {
    if (!can_plan(fused)) {
        return ULNA_OK;
    }
    ulna_host host = *model->host;
    host.reserve_step = reserve_step;
    opencl_model untuned = *model;
    untuned.host = &host;
    untuned.tuning = OPENCL_TUNE_NONE;
    const ulna_prepared prepared = {bytes, .handle = &(opencl_prepared){fused->implementation}};
    dry_run self = {.step = {layer, &prepared}};
    opencl_init_session(&self.session, &untuned);
    const ulna_status status = ulna_opencl_plan(&self.session, &self.step, error);
    end_session(&self.session);
    return self.is_too_large ? ULNA_OK : status; // the first run will then tell
}
