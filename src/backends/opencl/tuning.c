// Choosing between several ways to make a launch: by their estimates, or by timing them.
#include "backends/opencl/cache.h"
#include "backends/opencl/implementation.h"
#include "backends/opencl/launch.h"
#include "backends/opencl/programs.h"

#include <math.h>
#include <string.h>

enum { QUICK_CHOICES = 4, REPEATS = 8 };

// The usable choices, cheapest first.
typedef struct ranking {
    size_t count;
    uint8_t order[OPENCL_MOST_CHOICES];
} ranking;

// Estimates are for GPUs. On a processor the choices differ little and each takes a second to
// compile, so they stay in their order.
static ranking rank(const opencl_choices *choices, bool is_gpu) {
    ranking result = {0};
    for (size_t choice = 0; choice < choices->count; choice++) {
        if (isfinite(choices->costs[choice])) {
            size_t at = result.count++;
            for (;
                 is_gpu && at > 0 && choices->costs[result.order[at - 1]] > choices->costs[choice];
                 at--) {
                result.order[at] = result.order[at - 1];
            }
            result.order[at] = (uint8_t)choice;
        }
    }
    return result;
}

static const opencl_call *describe(const opencl_planner *planner, const opencl_choices *choices,
                                   size_t choice, opencl_call *call) {
    memset(call, 0, sizeof *call);
    choices->describe(planner, choices->problem, choice, call);
    return call;
}

// Tensors have no memory yet, so kernels are timed on a buffer of their own, with each place apart.
typedef struct trial_memory {
    cl_mem buffer;
    ulna_storage storages[OPENCL_MOST_PLACES];
} trial_memory;

// Returns the size of the buffer.
static size_t lay_out(const opencl_call *call, trial_memory *made) {
    size_t size = 0;
    for (size_t i = 0; i < call->place_count; i++) {
        made->storages[i].offset = size;
        size = ulna_size_add(size, ulna_round_up(call->places[i].size, 256));
    }
    return size;
}

static ulna_status set_up(opencl_session *session, const opencl_call *call, trial_memory *made,
                          ulna_error *error) {
    const size_t size = lay_out(call, made);
    ULNA_TRY(ulna_opencl_need_timing(session, error));
    void *unused = NULL;
    ULNA_TRY(ulna_opencl_memory.allocate(session, size, (void **)&made->buffer, &unused, error));
    for (size_t i = 0; i < call->place_count; i++) {
        made->storages[i].buffer = made->buffer;
    }
    const cl_uint pattern = 0x2C002C00; // a small number in each type
    const cl_int code = session->cl->EnqueueFillBuffer(
        session->timing_queue, made->buffer, &pattern, sizeof pattern, 0, size, 0, NULL, NULL);
    if (code != CL_SUCCESS) {
        session->cl->ReleaseMemObject(made->buffer);
    }
    return ulna_opencl_check(code, "fill a buffer", error);
}

static ulna_status measure(opencl_session *session, const opencl_call *call, const trial_memory *on,
                           cl_ulong *least, ulna_error *error) {
    const opencl_api *cl = session->cl;
    opencl_launch launch;
    ULNA_TRY(ulna_opencl_make_launch(session, call, &launch, error));
    cl_event events[REPEATS];
    size_t count = 0;
    cl_int code = CL_SUCCESS;
    while (count < REPEATS && code == CL_SUCCESS) {
        code =
            ulna_opencl_enqueue(cl, session->timing_queue, &launch, on->storages, &events[count]);
        count += code == CL_SUCCESS;
    }
    const cl_int finished = cl->Finish(session->timing_queue);
    for (size_t i = 0; i < count; i++) {
        const opencl_interval taken = ulna_opencl_take_interval(cl, events[i]);
        *least = i == 0 || taken.end - taken.start < *least ? taken.end - taken.start : *least;
    }
    return ulna_opencl_check(code ? code : finished, "time a kernel", error);
}

// `call` comes describing the first choice. `*best`, a position in the ranking, is left as it was
// if the device takes none.
static ulna_status find_fastest(const opencl_planner *planner, const opencl_choices *choices,
                                const ranking *ranked, opencl_call *call, uint8_t *best) {
    trial_memory on;
    ULNA_TRY(set_up(planner->session, call, &on, planner->error));
    ulna_status status = ULNA_OK;
    cl_ulong least = CL_ULONG_MAX;
    for (size_t i = 0; i < ranked->count && (status == ULNA_OK || status == ULNA_UNSUPPORTED);
         i++) {
        cl_ulong time = 0;
        status = measure(planner->session, describe(planner, choices, ranked->order[i], call), &on,
                         &time, planner->error);
        if (status == ULNA_OK && time < least) {
            least = time;
            *best = (uint8_t)i;
        }
    }
    planner->session->cl->ReleaseMemObject(on.buffer);
    return status == ULNA_UNSUPPORTED ? ULNA_OK : status;
}

static ulna_hash key_of(const opencl_model *model, const opencl_call *first,
                        const ranking *ranked) {
    ulna_hash key = ulna_opencl_program_key(model, first);
    ulna_hash_bytes(&key, first->parameters, first->parameters_size);
    ulna_hash_bytes(&key, ranked->order, ranked->count);
    return key;
}

static bool load_result(const opencl_model *model, ulna_hash key, uint8_t *best) {
    ulna_mutex_lock(&model->device->lock);
    const uint8_t *known = ulna_map_get(&model->device->tunings, (ulna_bytes){&key, sizeof key});
    ulna_mutex_unlock(&model->device->lock);
    ulna_bytes stored = {known};
    ulna_blob *file = known ? NULL : ulna_opencl_cache_load(model, key, &stored);
    if (known || file) {
        *best = *(const uint8_t *)stored.data;
    }
    ulna_blob_release(file);
    return known || file;
}

// A result that cannot be stored is only timed again, so no failure is reported.
static void store_result(const opencl_model *model, ulna_hash key, uint8_t best) {
    opencl_device *device = model->device;
    const struct entry {
        ulna_hash key;
        uint8_t best;
    } made = {key, best};
    ulna_mutex_lock(&device->lock);
    const struct entry *kept = ulna_arena_copy(&device->arena, &made, sizeof made);
    if (kept) {
        ulna_map_set(&device->tunings, (ulna_bytes){&kept->key, sizeof key}, &kept->best);
    }
    ulna_mutex_unlock(&device->lock);
    ulna_opencl_cache_store(model, key, (ulna_bytes){&best, sizeof best});
}

static ulna_status tune(const opencl_planner *planner, const opencl_choices *choices,
                        ranking ranked, opencl_call *call, uint8_t *best) {
    const opencl_model *model = planner->model;
    if (model->tuning == OPENCL_TUNE_QUICK) {
        ranked.count = ulna_min_size(ranked.count, QUICK_CHOICES);
    }
    const ulna_hash key = key_of(model, describe(planner, choices, ranked.order[0], call), &ranked);
    if (lay_out(call, &(trial_memory){0}) > model->device->largest_buffer) {
        return ULNA_OK; // it cannot be timed, so the estimates decide
    }
    if (!load_result(model, key, best) || *best >= ranked.count) {
        *best = 0;
        ULNA_TRY(find_fastest(planner, choices, &ranked, call, best));
        store_result(model, key, *best);
    }
    return ULNA_OK;
}

ulna_status ulna_opencl_launch_best(opencl_planner *planner, const opencl_choices *choices) {
    const ranking ranked = rank(choices, planner->model->device->is_gpu);
    opencl_call call;
    uint8_t best = 0;
    if (planner->model->tuning != OPENCL_TUNE_NONE && ranked.count > 1) {
        ULNA_TRY(tune(planner, choices, ranked, &call, &best));
    }
    ulna_status status = ULNA_UNSUPPORTED;
    for (size_t i = best; i < ranked.count && status == ULNA_UNSUPPORTED; i++) {
        status = ulna_opencl_launch(planner, describe(planner, choices, ranked.order[i], &call));
    }
    return status;
}
