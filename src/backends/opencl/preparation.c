// Packs a layer's constants, and takes them to the device.
#include "backends/opencl/fusion/formulas.h"
#include "backends/opencl/fusion/group.h"
#include "backends/opencl/registry.h"
#include "backends/opencl/stages.h"

#include <string.h>

static ulna_status fused_group_of(const opencl_model *model, const ulna_layer *const *layer,
                                  opencl_fused_group *fused, ulna_error *error) {
    *fused = ulna_opencl_fused_group(layer);
    fused->implementation = ulna_opencl_choose(model, *layer, error);
    return fused->implementation ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t prepared_size(const opencl_model *model, const opencl_fused_group *fused) {
    opencl_piece piece = ulna_opencl_first_piece(model, fused);
    while (ulna_opencl_next_piece(fused, &piece)) {
    }
    return piece.offset;
}

ulna_status ulna_opencl_prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                                ulna_error *error) {
    const opencl_model *self = model;
    opencl_fused_group fused;
    ULNA_TRY(fused_group_of(self, &layer, &fused, error));
    const size_t size = prepared_size(self, &fused);
    ULNA_TRY(ulna_opencl_check_fit(self->device, "its weights", size, error));
    char *bytes = self->host->reserve_prepared(prepared, size);
    ULNA_NEED_MEMORY(bytes, error);
    if (fused.implementation->pack) {
        ULNA_TRY(fused.implementation->pack(self, fused.head, bytes, error));
    }
    for (opencl_piece piece = ulna_opencl_first_piece(self, &fused);
         ulna_opencl_next_piece(&fused, &piece);) {
        if (piece.index == piece.layer->input_count) {
            ULNA_TRY(ulna_opencl_fill_table(self, piece.layer, bytes + piece.offset, error));
        } else {
            memcpy(bytes + piece.offset, piece.layer->inputs[piece.index]->data, piece.size);
        }
    }
    prepared->packed_inputs = UINT64_MAX;
    (void)snprintf(prepared->kernel, sizeof prepared->kernel, "%s", fused.implementation->name);
    return ULNA_OK;
}

// No size or unchecked index is taken from the bytes, so any of the right length are safe.
ulna_status ulna_opencl_adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                              ulna_error *error) {
    const opencl_model *self = model;
    const ulna_bytes bytes = prepared->bytes;
    opencl_fused_group fused;
    ULNA_TRY(fused_group_of(self, &layer, &fused, error));
    if (bytes.size != prepared_size(self, &fused)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the packed weights do not fit the layer");
    }
    ULNA_TRY(ulna_opencl_dry_run(self, layer, &fused, bytes, error));
    opencl_prepared *handle = ulna_allocate(&self->host->allocator, sizeof *handle);
    ULNA_NEED_MEMORY(handle, error);
    *handle = (opencl_prepared){fused.implementation};
    cl_int code = CL_SUCCESS;
    if (bytes.size) {
        handle->constants = self->device->cl->CreateBuffer(self->device->context,
                                                           CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                                           bytes.size, (void *)bytes.data, &code);
    }
    if (ulna_opencl_check(code, "take its weights to the device", error) != ULNA_OK) {
        ulna_release(&self->host->allocator, handle);
        return ULNA_BACKEND_ERROR; // even if the device is full, the next backend can have it
    }
    prepared->handle = handle;
    return ULNA_OK;
}

void ulna_opencl_release(void *model, void *handle) {
    const opencl_model *self = model;
    const opencl_prepared *prepared = handle;
    if (prepared->constants && !ulna_opencl_is_inherited(self->device)) {
        self->device->cl->ReleaseMemObject(prepared->constants);
    }
    ulna_release(&self->host->allocator, handle);
}
