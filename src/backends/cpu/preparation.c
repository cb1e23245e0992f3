// What an implementation's `prepare` can ask for: memory, and constants as float32.
#include "backends/cpu/implementation.h"

ulna_status ulna_cpu_reserve_packed(cpu_preparation *job, size_t size) {
    const size_t total = ulna_size_add(job->prefix_size, size);
    char *bytes = job->model->host->reserve_prepared(job->prepared, total);
    ULNA_NEED_MEMORY(bytes, job->error);
    job->prepared->bytes = (ulna_bytes){bytes, total};
    job->packed = bytes + job->prefix_size;
    return ULNA_OK;
}

void *ulna_cpu_temporary(cpu_preparation *job, size_t size) {
    void **link = ulna_allocate(&job->model->host->allocator, ulna_size_add(ULNA_CACHE_LINE, size));
    if (!link) {
        return NULL;
    }
    *link = job->temporaries;
    job->temporaries = link;
    return (char *)link + ULNA_CACHE_LINE;
}

void ulna_cpu_release_temporaries(cpu_preparation *job) {
    while (job->temporaries) {
        void **link = job->temporaries;
        job->temporaries = *link;
        ulna_release(&job->model->host->allocator, link);
    }
}

ulna_status ulna_cpu_widen(const cpu_preparation *job, const ulna_tensor *from, float *to) {
    if (!from) {
        return ULNA_OK;
    }
    const ulna_tensor wide = {.name = "", .type = ULNA_FLOAT32, .shape = from->shape, .data = to};
    const ulna_layer convert = {.op = ULNA_OP_CONVERT,
                                .name = from->name,
                                .input_count = 1,
                                .inputs = &from,
                                .output_count = 1,
                                .outputs = (const ulna_tensor *[]){&wide}};
    return job->model->host->evaluate(job->model->host, &convert, job->error);
}

ulna_status ulna_cpu_as_floats(cpu_preparation *job, const ulna_tensor *from,
                               const float **floats) {
    if (from->type == ULNA_FLOAT32) {
        *floats = from->data;
        return ULNA_OK;
    }
    float *wide = ulna_cpu_temporary(job, ulna_size_mul(ulna_tensor_count(from), sizeof *wide));
    *floats = wide;
    if (wide && from->type == ULNA_FLOAT16) { // the commonest by far, and quicker than `ref`
        job->model->kernels.to_floats(
            &(cpu_cast){wide, from->data, ulna_tensor_count(from), from->type});
        return ULNA_OK;
    }
    return wide ? ulna_cpu_widen(job, from, wide) : ulna_out_of_memory(job->error);
}

void ulna_cpu_name_kernel(cpu_preparation *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(job->kernel, sizeof job->kernel, format, arguments);
    va_end(arguments);
}
