// Enqueues all the steps that it is given, and waits once.
#include "backends/opencl/launch.h"
#include "backends/opencl/stages.h"

// So that a mobile GPU works while the rest is enqueued. Each flush is a call to its kernel driver.
enum { STEPS_IN_A_FLUSH = 16 };

typedef struct runner {
    opencl_session *session;
    cl_command_queue queue;
    bool is_timed;
    bool may_fault; // a kernel so far checks indexes
} runner;

// Reading or writing an import at its own address copies nothing. It tells the driver whose turn it
// is, so that caches are flushed.
static cl_int hand_over(const runner *run, const opencl_place *place, cl_mem buffer) {
    for (opencl_import *import = run->session->imports; import; import = import->next) {
        if (import->buffer != buffer) {
            continue;
        }
        const bool is_new = !import->is_used;
        import->is_used = true;
        import->is_written |= place->is_written;
        if (is_new) {
            return run->session->cl->EnqueueWriteBuffer(run->queue, buffer, CL_FALSE, 0,
                                                        import->size, import->data, 0, NULL, NULL);
        }
    }
    return CL_SUCCESS;
}

static cl_int take_back(const runner *run) {
    cl_int code = CL_SUCCESS;
    for (opencl_import *import = run->session->imports; import; import = import->next) {
        if (import->is_written && code == CL_SUCCESS) {
            code = run->session->cl->EnqueueReadBuffer(run->queue, import->buffer, CL_FALSE, 0,
                                                       import->size, import->data, 0, NULL, NULL);
        }
        import->is_used = import->is_written = false;
    }
    return code;
}

static cl_int clear_fault(runner *run) {
    opencl_session *session = run->session;
    const cl_int none = 0;
    cl_int code = CL_SUCCESS;
    if (!session->fault) {
        session->fault = session->cl->CreateBuffer(session->model->device->context,
                                                   CL_MEM_READ_WRITE, sizeof none, NULL, &code);
    }
    run->may_fault = code == CL_SUCCESS;
    return code ? code
                : session->cl->EnqueueFillBuffer(run->queue, session->fault, &none, sizeof none, 0,
                                                 sizeof none, 0, NULL, NULL);
}

static cl_int locate(runner *run, const ulna_step *step, const opencl_place *place,
                     ulna_storage *storage) {
    cl_int code = CL_SUCCESS;
    *storage = (ulna_storage){0};
    switch (place->home) {
    case OPENCL_IN_TENSOR:
        *storage = place->tensor->storage;
        code = hand_over(run, place, storage->buffer);
        break;
    case OPENCL_IN_CONSTANTS:
        storage->buffer = ((const opencl_prepared *)step->prepared->handle)->constants;
        break;
    case OPENCL_IN_SCRATCH:
        *storage = step->scratch->storage;
        if (place->contents) {
            code = run->session->cl->EnqueueWriteBuffer(
                run->queue, storage->buffer, CL_FALSE, storage->offset + place->offset, place->size,
                place->contents, 0, NULL, NULL);
        }
        break;
    case OPENCL_IN_FAULT:
        code = run->may_fault ? CL_SUCCESS : clear_fault(run);
        storage->buffer = run->session->fault;
        break;
    case OPENCL_NOWHERE:
        break;
    }
    storage->offset += place->offset;
    return code;
}

static cl_int enqueue_step(runner *run, const ulna_step *step) {
    cl_int code = CL_SUCCESS;
    for (opencl_launch *launch = step->state; launch && code == CL_SUCCESS; launch = launch->next) {
        ulna_storage storages[OPENCL_MOST_PLACES];
        for (size_t i = 0; i < launch->place_count && code == CL_SUCCESS; i++) {
            code = locate(run, step, &launch->places[i], &storages[i]);
        }
        code = code ? code
                    : ulna_opencl_enqueue(run->session->cl, run->queue, launch, storages,
                                          run->is_timed ? &launch->event : NULL);
    }
    return code;
}

static void collect_times(const opencl_api *cl, const ulna_run *run) {
    cl_ulong origin = 0;
    for (size_t i = 0; i < run->step_count; i++) {
        ulna_step *step = run->steps[i];
        step->start = step->nanoseconds = 0;
        for (opencl_launch *launch = step->state; launch && launch->event; launch = launch->next) {
            const opencl_interval taken = ulna_opencl_take_interval(cl, launch->event);
            launch->event = NULL;
            origin = origin ? origin : taken.start;
            step->start = launch == step->state ? taken.start - origin : step->start;
            step->nanoseconds += taken.end - taken.start;
        }
    }
}

ulna_status ulna_opencl_run(void *session, ulna_run *run, ulna_error *error) {
    opencl_session *self = session;
    ULNA_TRY(ulna_opencl_check_process(self->model->device, error));
    ULNA_TRY(run->timed ? ulna_opencl_need_timing(self, error) : ULNA_OK);
    runner state = {self, run->timed ? self->timing_queue : self->queue, run->timed};
    cl_int code = CL_SUCCESS;
    for (size_t i = 0; i < run->step_count && code == CL_SUCCESS; i++) {
        code = enqueue_step(&state, run->steps[i]);
        if (self->model->device->is_mobile && i % STEPS_IN_A_FLUSH == 0 && code == CL_SUCCESS) {
            code = self->cl->Flush(state.queue);
        }
        run->failed_step = code == CL_SUCCESS ? SIZE_MAX : i;
    }
    const cl_int taken_back = take_back(&state);
    code = code ? code : taken_back;
    cl_int fault = 0;
    if (state.may_fault && code == CL_SUCCESS) {
        code = self->cl->EnqueueReadBuffer(state.queue, self->fault, CL_FALSE, 0, sizeof fault,
                                           &fault, 0, NULL, NULL);
    }
    // Even after a failure, since what was enqueued may be using the caller's memory.
    const cl_int finished = self->cl->Finish(state.queue);
    if (run->timed) {
        collect_times(self->cl, run);
    }
    ULNA_TRY(ulna_opencl_check(code ? code : finished, "run kernels", error));
    return fault ? ULNA_FAIL(error, ULNA_INVALID_DATA, "an index is out of range") : ULNA_OK;
}
