// The library's entry points: a factory, which makes a provider for each session.
#include "provider/claim.h"
#include "provider/partition.h"

#include <stdlib.h>
#include <string.h>

#define PROVIDER_NAME "UlnaExecutionProvider"

// ---- A session's provider

static const char *provider_name(const OrtEp *ep) {
    (void)ep;
    return PROVIDER_NAME;
}

// The models are made here and not in compile(), since only here can a node still be refused.
static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *offered,
                                 OrtEpGraphSupportInfo *claims) {
    provider *self = (provider *)ep;
    ulna_error error;
    partition_free(self->offered);
    self->offered = NULL;
    return ort_status(self->api, claim_nodes(self, offered, claims, &error), &error);
}

static ulna_status hand_over(provider *self, const OrtNode *fused, OrtNodeComputeInfo **info,
                             ulna_error *error) {
    for (partition **link = &self->offered; *link; link = &(*link)->next) {
        partition *found = *link;
        bool is_its_node = false;
        ULNA_TRY(partition_connect(found, fused, &is_its_node, error));
        if (is_its_node) {
            *link = found->next;
            found->next = self->compiled;
            self->compiled = found;
            *info = &found->compute;
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "ONNX Runtime fused nodes that Ulna did not claim");
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **context_nodes) {
    (void)graphs;
    (void)context_nodes;
    provider *self = (provider *)ep;
    ulna_error error;
    ulna_status status = ULNA_OK;
    for (size_t i = 0; status == ULNA_OK && i < count; i++) {
        status = hand_over(self, fused[i], &infos[i], &error);
    }
    return ort_status(self->api, status, &error);
}

// They go with the provider, which is released next.
static void release_compute_infos(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count) {
    (void)ep;
    (void)infos;
    (void)count;
}

// ONNX Runtime keeps provider options among the session's entries, behind the provider's name. It
// hides what SetIntraOpNumThreads() set, so the equivalent entry is the default for `threads`.
static ulna_status apply_entries(provider *self, const OrtKeyValuePairs *entries,
                                 ulna_error *error) {
    static const char prefix[] = "ep.ulnaexecutionprovider.";
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    self->api->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(keys[i], "session.intra_op_num_threads") == 0) {
            ULNA_TRY(settings_set(&self->settings, "threads", values[i], error));
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], prefix, strlen(prefix)) == 0) {
            ULNA_TRY(settings_set(&self->settings, keys[i] + strlen(prefix), values[i], error));
        }
    }
    return ULNA_OK;
}

static ulna_status configure(provider *self, const OrtSessionOptions *options, ulna_error *error) {
    OrtKeyValuePairs *entries = NULL;
    ORT_TRY(self->api, GetSessionOptionsConfigEntries(options, &entries), error);
    const ulna_status status = apply_entries(self, entries, error);
    self->api->ReleaseKeyValuePairs(entries);
    ULNA_TRY(status);
    ULNA_TRY(supplied_names_read(&self->supplied, self->api, options, error));
    return settings_create_runtime(&self->settings, &self->runtime, error);
}

// ---- The factory

typedef struct factory {
    OrtEpFactory table;
    ort_api api;
} factory;

static void release_provider(OrtEpFactory *table, OrtEp *ep) {
    (void)table;
    provider *self = (provider *)ep;
    partition_free(self->offered);
    partition_free(self->compiled);
    ulna_runtime_free(self->runtime);
    supplied_names_free(&self->supplied);
    settings_free(&self->settings);
    free(self);
}

static OrtStatus *create_provider(OrtEpFactory *table, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **ep) {
    (void)devices;
    (void)metadata;
    (void)device_count;
    const ort_api *api = &((factory *)table)->api;
    ulna_error error;
    provider *self = malloc(sizeof *self);
    if (!self) {
        return ort_status(api, OUT_OF_MEMORY(&error), &error);
    }
    *self = (provider){.ep = {.ort_version_supported = ORT_OLDEST_VERSION,
                              .GetName = provider_name,
                              .GetCapability = get_capability,
                              .Compile = compile,
                              .ReleaseNodeComputeInfos = release_compute_infos},
                       .api = api,
                       .logger = logger};
    const ulna_status status = configure(self, options, &error);
    if (status != ULNA_OK) {
        release_provider(table, &self->ep);
        return ort_status(api, status, &error);
    }
    *ep = &self->ep;
    return NULL;
}

// Whatever the backends are, inputs and outputs are in the host's memory, so the device is the CPU.
static OrtStatus *list_devices(OrtEpFactory *table, const OrtHardwareDevice *const *devices,
                               size_t device_count, OrtEpDevice **listed, size_t room,
                               size_t *count) {
    const ort_api *api = &((factory *)table)->api;
    *count = 0;
    for (size_t i = 0; room && i < device_count; i++) {
        if (api->HardwareDevice_Type(devices[i]) == OrtHardwareDeviceType_CPU) {
            OrtStatus *status = api->CreateEpDevice(table, devices[i], NULL, NULL, listed);
            *count = !status;
            return status;
        }
    }
    return NULL;
}

static const char *factory_name(const OrtEpFactory *table) {
    (void)table;
    return PROVIDER_NAME;
}

static const char *vendor(const OrtEpFactory *table) {
    (void)table;
    return "Ulna";
}

static uint32_t vendor_id(const OrtEpFactory *table) {
    (void)table;
    return 0; // no maker of hardware
}

static const char *version(const OrtEpFactory *table) {
    (void)table;
    return ulna_version();
}

static OrtStatus *create_data_transfer(OrtEpFactory *table, OrtDataTransferImpl **transfer) {
    (void)table;
    *transfer = NULL;
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *table) {
    (void)table;
    return false;
}

ULNA_EXPORT ORT_CREATE_FACTORIES(CreateEpFactories);
ULNA_EXPORT ORT_RELEASE_FACTORY(ReleaseEpFactory);

OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                             const OrtLogger *logger, OrtEpFactory **factories, size_t room,
                             size_t *count) {
    (void)registered_name;
    (void)logger;
    ort_api api;
    OrtStatus *status = ort_load(base, &api);
    if (status) {
        return status;
    }
    factory *self = room ? malloc(sizeof *self) : NULL;
    if (!self) {
        return api.CreateStatus(ORT_FAIL, "there is no room for Ulna's factory");
    }
    *self = (factory){.table = {.ort_version_supported = ORT_OLDEST_VERSION,
                                .GetName = factory_name,
                                .GetVendor = vendor,
                                .GetSupportedDevices = list_devices,
                                .CreateEp = create_provider,
                                .ReleaseEp = release_provider,
                                .GetVendorId = vendor_id,
                                .GetVersion = version,
                                .CreateDataTransfer = create_data_transfer,
                                .IsStreamAware = is_stream_aware},
                      .api = api};
    factories[0] = &self->table;
    *count = 1;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *table) {
    free(table);
    return NULL;
}
