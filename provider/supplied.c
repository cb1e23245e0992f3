// No call lists the supplied names, but AddInitializer() refuses a name that the options have.
#include "provider/supplied.h"

ulna_status supplied_names_read(supplied_names *self, const ort_api *api,
                                const OrtSessionOptions *options, ulna_error *error) {
    OrtMemoryInfo *memory = NULL;
    self->api = api;
    ORT_TRY(api, CloneSessionOptions(options, &self->options), error);
    ORT_TRY(api, CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory), error);
    const int64_t size = 1;
    OrtStatus *status = api->CreateTensorWithDataAsOrtValue(
        memory, &self->probe_data, sizeof self->probe_data, &size, 1,
        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &self->probe);
    api->ReleaseMemoryInfo(memory);
    return ort_check(api, status, error);
}

void supplied_names_free(supplied_names *self) {
    if (self->api) {
        self->api->ReleaseSessionOptions(self->options);
        self->api->ReleaseValue(self->probe);
    }
}

static bool is_accepted(const supplied_names *self, OrtSessionOptions *options, const char *name) {
    const ort_api *api = self->api;
    return ort_check(api, api->AddInitializer(options, name, self->probe), NULL) == ULNA_OK;
}

ulna_status supplied_names_find(const supplied_names *self, const char *name, bool *is_supplied,
                                ulna_error *error) {
    OrtSessionOptions *scratch = NULL;
    ORT_TRY(self->api, CloneSessionOptions(self->options, &scratch), error);
    const bool was_absent = is_accepted(self, scratch, name);
    // The refusal is not documented. A version that takes a name twice tells nothing, and then the
    // safe answer is yes, which costs only memory and time.
    *is_supplied = !was_absent || is_accepted(self, scratch, name);
    self->api->ReleaseSessionOptions(scratch);
    return ULNA_OK;
}
