#include "spy.h"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

spy opencl_spy;
static cl_icd_dispatch driver;

// Counts the call, and gives the code that it is to fail with, or CL_SUCCESS.
static cl_int note(spied_call call) {
    const size_t count = ++opencl_spy.counts[call];
    const bool fails = call == opencl_spy.failing_call && count == opencl_spy.failing_count;
    return fails ? opencl_spy.failure : CL_SUCCESS;
}

static cl_int answer(const void *value, size_t size, size_t room, void *to, size_t *used) {
    if (to) {
        memcpy(to, value, size < room ? size : room);
    }
    if (used) {
        *used = size;
    }
    return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info what, size_t room, void *to,
                              size_t *used) {
    const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_TYPE && opencl_spy.gpu_units) {
        return answer(&gpu, sizeof gpu, room, to, used);
    }
    if (what == CL_DEVICE_MAX_COMPUTE_UNITS && opencl_spy.gpu_units) {
        return answer(&opencl_spy.gpu_units, sizeof(cl_uint), room, to, used);
    }
    if (what == CL_DRIVER_VERSION && opencl_spy.version) {
        return answer(opencl_spy.version, strlen(opencl_spy.version) + 1, room, to, used);
    }
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE && opencl_spy.largest_buffer) {
        return answer(&(cl_ulong){opencl_spy.largest_buffer}, sizeof(cl_ulong), room, to, used);
    }
    if (what == opencl_spy.posed_query) {
        return answer(opencl_spy.posed_answer, opencl_spy.posed_size, room, to, used);
    }
    return driver.clGetDeviceInfo(device, what, room, to, used);
}

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what,
                             size_t room, void *to, size_t *used) {
    return what == CL_KERNEL_WORK_GROUP_SIZE && opencl_spy.largest_group
               ? answer(&opencl_spy.largest_group, sizeof(size_t), room, to, used)
               : driver.clGetKernelWorkGroupInfo(kernel, device, what, room, to, used);
}

// Few compilers hold programs to OpenCL C's reserved names, so here any use of one is an error.
static cl_program compile(cl_context context, cl_uint count, const char **texts,
                          const size_t *lengths, cl_int *code) {
    enum { MOST_TEXTS = 30 };
#define VECTORS_OF(name) BAN(name "2") BAN(name "3") BAN(name "4") BAN(name "8") BAN(name "16")
#define BAN(name) "#define " name " @\n"
    const char *all[2 + MOST_TEXTS] = {BAN("quad") BAN("complex") BAN("imaginary") BAN("uniform")
                                           BAN("pipe") VECTORS_OF("quad") VECTORS_OF("bool")
                                               BAN("float1") BAN("int1"),
                                       ""};
    note(SPY_COMPILE);
    if (lengths || count > MOST_TEXTS) {
        *code = CL_INVALID_VALUE;
        return NULL;
    }
    for (cl_uint i = 0; i < count; i++) {
        const bool is_refused =
            opencl_spy.refused_text && strstr(texts[i], opencl_spy.refused_text);
        all[1] = is_refused ? "#error refused\n" : all[1];
        all[2 + i] = texts[i];
    }
    return driver.clCreateProgramWithSource(context, 2 + count, all, NULL, code);
}

static cl_program load_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                              const size_t *sizes, const unsigned char **binaries, cl_int *codes,
                              cl_int *code) {
    note(SPY_LOAD_BINARY);
    return driver.clCreateProgramWithBinary(context, count, devices, sizes, binaries, codes, code);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *user) {
    const cl_int failure = note(SPY_BUILD);
    return failure ? failure
                   : driver.clBuildProgram(program, count, devices, options, notify, user);
}

static cl_kernel make_kernel(cl_program program, const char *name, cl_int *code) {
    const char *path = getenv("SPY_KERNELS");
    FILE *list = path ? fopen(path, "a") : NULL;
    if (list) {
        (void)fprintf(list, "%s\n", name);
        (void)fclose(list);
    }
    return driver.clCreateKernel(program, name, code);
}

// A buffer that comes with no contents is filled with NaN, so that a stray read shows.
static cl_mem make_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data,
                          cl_int *code) {
    *code = note(flags & CL_MEM_USE_HOST_PTR ? SPY_IMPORT : SPY_MAKE_BUFFER);
    if (opencl_spy.largest_buffer && size > opencl_spy.largest_buffer) {
        *code = CL_INVALID_BUFFER_SIZE;
    }
    void *poison = data ? NULL : malloc(size);
    if (poison) {
        data = memset(poison, 0xFF, size);
        flags |= CL_MEM_COPY_HOST_PTR;
    }
    cl_mem buffer = *code ? NULL : driver.clCreateBuffer(context, flags, size, data, code);
    free(poison);
    opencl_spy.live_buffers += buffer != NULL;
    return buffer;
}

static cl_int release_buffer(cl_mem buffer) {
    opencl_spy.live_buffers--;
    return driver.clReleaseMemObject(buffer);
}

static cl_int note_copy(cl_mem buffer, size_t offset, const void *data) {
    char *own = NULL;
    driver.clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof own, (void *)&own, NULL);
    return own && own + offset == data ? CL_SUCCESS : note(SPY_COPY);
}

// NOLINTBEGIN(readability-function-size): these have OpenCL's nine parameters
static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset,
                          size_t size, void *data, cl_uint count, const cl_event *after,
                          cl_event *event) {
    const cl_int failure = note_copy(buffer, offset, data);
    return failure ? failure
                   : driver.clEnqueueReadBuffer(queue, buffer, waits, offset, size, data, count,
                                                after, event);
}

// Oclgrind loses track of what is initialised in a buffer when the host writes only a part of it.
static cl_int rewrite_buffer(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size,
                             const void *data) {
    size_t whole = 0;
    driver.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof whole, &whole, NULL);
    char *copy = malloc(whole);
    cl_int code =
        copy ? driver.clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, whole, copy, 0, NULL, NULL)
             : CL_OUT_OF_HOST_MEMORY;
    if (code == CL_SUCCESS) {
        memcpy(copy + offset, data, size);
        code = driver.clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, whole, copy, 0, NULL, NULL);
    }
    free(copy);
    return code;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset,
                           size_t size, const void *data, cl_uint count, const cl_event *after,
                           cl_event *event) {
    const cl_int failure = note_copy(buffer, offset, data);
    if (!failure && getenv("OCLGRIND_UNINITIALIZED")) {
        return rewrite_buffer(queue, buffer, offset, size, data);
    }
    return failure ? failure
                   : driver.clEnqueueWriteBuffer(queue, buffer, waits, offset, size, data, count,
                                                 after, event);
}

// As a device of OpenCL 1.2 does, it refuses a grid that is no whole number of groups.
static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offsets,
                     const size_t *items, const size_t *group, cl_uint count, const cl_event *after,
                     cl_event *event) {
    if (*items % *group || (opencl_spy.largest_group && *group > opencl_spy.largest_group)) {
        return CL_INVALID_WORK_GROUP_SIZE;
    }
    opencl_spy.counts[SPY_TIMED_LAUNCH] += event != NULL;
    if (event && opencl_spy.quickest_finish) {
        return driver.clEnqueueMarkerWithWaitList(queue, count, after, event);
    }
    driver.clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program),
                           (void *)&opencl_spy.last_program, NULL);
    const cl_int failure = note(SPY_LAUNCH);
    return failure ? failure
                   : driver.clEnqueueNDRangeKernel(queue, kernel, rank, offsets, items, group,
                                                   count, after, event);
}

// NOLINTEND(readability-function-size)

static cl_int finish(cl_command_queue queue) {
    const cl_int code = driver.clFinish(queue);
    const cl_int failure = note(SPY_FINISH);
    return failure ? failure : code;
}

static cl_int get_time(cl_event event, cl_profiling_info what, size_t room, void *to,
                       size_t *used) {
    if (!opencl_spy.quickest_finish) {
        return driver.clGetEventProfilingInfo(event, what, room, to, used);
    }
    const bool is_quickest = opencl_spy.counts[SPY_FINISH] == opencl_spy.quickest_finish;
    const cl_ulong time = what == CL_PROFILING_COMMAND_START ? 0 : 2 - is_quickest;
    return answer(&time, sizeof time, room, to, used);
}

__attribute__((destructor)) static void write_counts(void) {
    const char *path = getenv("SPY_COUNTS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        (void)fprintf(file, "compiled %zu\nloaded %zu\ntimed %zu\n", opencl_spy.counts[SPY_COMPILE],
                      opencl_spy.counts[SPY_LOAD_BINARY], opencl_spy.counts[SPY_TIMED_LAUNCH]);
        (void)fclose(file);
    }
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    return param_name == CL_LAYER_API_VERSION ? answer(&version, sizeof version, param_value_size,
                                                       param_value, param_value_size_ret)
                                              : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret) {
    static const cl_icd_dispatch replaced = {
        .clGetDeviceInfo = get_device_info,
        .clGetKernelWorkGroupInfo = get_group_info,
        .clCreateProgramWithSource = compile,
        .clCreateProgramWithBinary = load_binary,
        .clBuildProgram = build,
        .clCreateKernel = make_kernel,
        .clCreateBuffer = make_buffer,
        .clReleaseMemObject = release_buffer,
        .clEnqueueReadBuffer = read_buffer,
        .clEnqueueWriteBuffer = write_buffer,
        .clEnqueueNDRangeKernel = launch,
        .clFinish = finish,
        .clGetEventProfilingInfo = get_time,
    };
    const size_t size = num_entries * sizeof(void *);
    memcpy(&driver, target_dispatch, size < sizeof driver ? size : sizeof driver);
    const char *units = getenv("SPY_GPU_UNITS");
    opencl_spy.gpu_units = units ? (unsigned)strtoul(units, NULL, 10) : opencl_spy.gpu_units;
    opencl_spy.version = getenv("SPY_VERSION");
    *num_entries_ret = sizeof replaced / sizeof(void *);
    *layer_dispatch_ret = &replaced;
    return CL_SUCCESS;
}
