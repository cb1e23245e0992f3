// The device's buffers, as a kind of memory.
#include "backends/opencl/contexts.h"

static ulna_status create(const opencl_session *session, cl_mem_flags flags, void *data,
                          size_t size, void **buffer, ulna_error *error) {
    const opencl_device *device = session->model->device;
    ULNA_TRY(ulna_opencl_check_process(device, error));
    cl_int code = CL_SUCCESS;
    *buffer = session->cl->CreateBuffer(device->context, flags, size, data, &code);
    return ulna_opencl_check(code, "make a buffer", error);
}

static ulna_status allocate(void *session, size_t size, void **buffer, void **host_address,
                            ulna_error *error) {
    *host_address = NULL;
    return create(session, CL_MEM_READ_WRITE, NULL, size, buffer, error);
}

static ulna_status import_host(void *session, void *data, size_t size, void **buffer,
                               ulna_error *error) {
    opencl_session *self = session;
    const size_t alignment = self->model->device->host_alignment;
    if (!alignment || (uintptr_t)data % alignment) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "the device cannot work at this address");
    }
    if (!self->spare_imports && !(self->spare_imports = ULNA_NEW(&self->arena, opencl_import, 1))) {
        return ulna_out_of_memory(error);
    }
    ULNA_TRY(create(self, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, data, size, buffer, error));
    opencl_import *import = self->spare_imports;
    self->spare_imports = import->next;
    *import = (opencl_import){*buffer, data, size, .next = self->imports};
    self->imports = import;
    return ULNA_OK;
}

static void release(void *session, void *buffer) {
    opencl_session *self = session;
    for (opencl_import **link = &self->imports; *link; link = &(*link)->next) {
        opencl_import *import = *link;
        if (import->buffer == buffer) {
            *link = import->next;
            import->next = self->spare_imports;
            self->spare_imports = import;
            break;
        }
    }
    if (!ulna_opencl_is_inherited(self->model->device)) {
        self->cl->ReleaseMemObject(buffer);
    }
}

static ulna_status upload(void *session, const ulna_storage *to, const void *data, size_t size,
                          ulna_error *error) {
    const opencl_session *self = session;
    ULNA_TRY(ulna_opencl_check_process(self->model->device, error));
    return ulna_opencl_check(self->cl->EnqueueWriteBuffer(self->queue, to->buffer, CL_TRUE,
                                                          to->offset, size, data, 0, NULL, NULL),
                             "copy to the device", error);
}

static ulna_status download(void *session, const ulna_storage *from, void *data, size_t size,
                            ulna_error *error) {
    const opencl_session *self = session;
    ULNA_TRY(ulna_opencl_check_process(self->model->device, error));
    return ulna_opencl_check(self->cl->EnqueueReadBuffer(self->queue, from->buffer, CL_TRUE,
                                                         from->offset, size, data, 0, NULL, NULL),
                             "copy from the device", error);
}

const ulna_memory_kind ulna_opencl_memory = {
    .name = "opencl",
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .import_host = import_host,
};
