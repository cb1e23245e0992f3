#include "backends/opencl/launch.h"

#include "backends/opencl/programs.h"

ulna_status ulna_opencl_make_launch(opencl_session *session, const opencl_call *call,
                                    opencl_launch *launch, ulna_error *error) {
    const opencl_kernel *kernel = NULL;
    ULNA_TRY(ulna_opencl_kernel(session, call, &kernel, error));
    // The largest power of two that the device takes, if that is less.
    const size_t allowed = (size_t)1 << (63 - __builtin_clzll(kernel->largest_group | 1));
    // NVIDIA's driver says 256 of any kernel, but runs the size that it was compiled for.
    const size_t group_size =
        call->is_for_hopper ? call->group_size : ulna_min_size(call->group_size, allowed);
    if (call->needs_whole_group && group_size < call->group_size) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "kernel %s needs groups of %zu, but the device allows %zu",
                         call->source->name, call->group_size, kernel->largest_group);
    }
    const size_t items = call->groups ? ulna_size_mul(call->groups, group_size)
                                      : ulna_round_up(call->items, group_size);
    if (items > INT32_MAX) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "kernel %s would need %zu work-items",
                         call->source->name, items);
    }
    *launch = (opencl_launch){
        .kernel = kernel->handle,
        .items = items,
        .group_size = group_size,
        .parameters = {call->parameters, call->parameters_size},
        .epilogue = {call->epilogue_words,
                     call->epilogue_word_count * sizeof *call->epilogue_words},
        .places = call->places,
        .place_count = call->place_count,
        .shares_buffers = call->shares_buffers,
    };
    return ULNA_OK;
}

// The two buffers of SHARES_BUFFERS in kernels/prelude.cl. The output is the last place written.
typedef struct shared_buffers {
    size_t output;
    void *constants;
} shared_buffers;

static shared_buffers find_shared(const opencl_launch *launch, const ulna_storage *storages) {
    shared_buffers found = {0};
    for (size_t i = 0; i < launch->place_count; i++) {
        const opencl_place *place = &launch->places[i];
        found.output = place->is_written ? i : found.output;
        found.constants = place->home == OPENCL_IN_CONSTANTS ? storages[i].buffer : found.constants;
    }
    return found;
}

cl_int ulna_opencl_enqueue(const opencl_api *cl, cl_command_queue queue,
                           const opencl_launch *launch, const ulna_storage *storages,
                           cl_event *event) {
    const shared_buffers shared = find_shared(launch, storages);
    cl_kernel kernel = launch->kernel;
    cl_uint index = 0;
    cl_int code =
        cl->SetKernelArg(kernel, index++, launch->parameters.size, launch->parameters.data);
    for (size_t i = 0; i < launch->place_count && code == CL_SUCCESS; i++) {
        cl_mem buffer = storages[i].buffer;
        cl_ulong offset = storages[i].offset;
        if (launch->shares_buffers && i != shared.output &&
            (buffer == shared.constants || buffer == storages[shared.output].buffer)) {
            offset |= (cl_ulong)(buffer == shared.constants) << 63;
            buffer = NULL;
        }
        code = cl->SetKernelArg(kernel, index++, sizeof(cl_mem), (const void *)&buffer);
        code = code ? code : cl->SetKernelArg(kernel, index++, sizeof offset, &offset);
    }
    if (launch->epilogue.size && code == CL_SUCCESS) {
        code = cl->SetKernelArg(kernel, index++, launch->epilogue.size, launch->epilogue.data);
    }
    if (launch->shares_buffers && code == CL_SUCCESS) {
        code = cl->SetKernelArg(kernel, index, sizeof(cl_mem), (const void *)&shared.constants);
    }
    return code ? code
                : cl->EnqueueNDRangeKernel(queue, kernel, 1, NULL, &launch->items,
                                           &launch->group_size, 0, NULL, event);
}

ulna_status ulna_opencl_need_timing(opencl_session *session, ulna_error *error) {
    const opencl_device *device = session->model->device;
    cl_int code = CL_SUCCESS;
    if (!session->timing_queue) {
        session->timing_queue = session->cl->CreateCommandQueue(device->context, device->id,
                                                                CL_QUEUE_PROFILING_ENABLE, &code);
    }
    return ulna_opencl_check(code, "make a queue that times kernels", error);
}

opencl_interval ulna_opencl_take_interval(const opencl_api *cl, cl_event event) {
    opencl_interval result = {0};
    cl->GetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof result.start, &result.start,
                              NULL);
    cl->GetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof result.end, &result.end,
                              NULL);
    cl->ReleaseEvent(event);
    return result;
}
