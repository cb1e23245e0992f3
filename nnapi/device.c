// The runtime and its devices. The API has no object for a runtime, so the process has one.
#include "objects.h"

#include <ulna/backend.h>

enum { MOST_DEVICES = 8 };

struct ANeuralNetworksDevice {
    const char *backend;
    char name[32];
};

static ulna_runtime *runtime;
static ANeuralNetworksDevice devices[MOST_DEVICES];
static uint32_t device_count;

static void create_runtime(void) {
    (void)ulna_runtime_create(NULL, &runtime, NULL);
}

ulna_runtime *nn_runtime(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_runtime);
    return runtime;
}

static void probe_backends(void) {
    for (size_t i = 0; nn_runtime() && i < MOST_DEVICES && ulna_runtime_backend(runtime, i); i++) {
        const char *backend = ulna_runtime_backend(runtime, i)->name;
        char hardware[128];
        if (ulna_runtime_probe(runtime, backend, NULL, 0, hardware, sizeof hardware, NULL) ==
            ULNA_OK) {
            ANeuralNetworksDevice *device = &devices[device_count++];
            device->backend = backend;
            (void)snprintf(device->name, sizeof device->name, "ulna-%s", backend);
        }
    }
}

// Only a caller that asks about devices opens every backend.
static uint32_t count_devices(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, probe_backends);
    return device_count;
}

int nn_backends_of(const ANeuralNetworksDevice *const *chosen, uint32_t count,
                   nn_backends *backends) {
    REQUIRE(chosen, UNEXPECTED_NULL);
    REQUIRE(count && count <= MOST_DEVICES, BAD_DATA);
    size_t length = 0;
    for (uint32_t i = 0; i < count; i++) {
        REQUIRE(chosen[i], UNEXPECTED_NULL);
        for (uint32_t earlier = 0; earlier < i; earlier++) {
            REQUIRE(chosen[earlier] != chosen[i], BAD_DATA);
        }
        length += (size_t)snprintf(backends->text + length, sizeof backends->text - length,
                                   "%s%.30s", i ? "," : "", chosen[i]->backend);
    }
    return ANEURALNETWORKS_NO_ERROR;
}

void nn_log(const char *heading, const char *message) {
    if (getenv("ULNA_NNAPI_LOG")) {
        (void)fprintf(stderr, "ulna: %s%s\n", heading, message);
    }
}

int nn_result(ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK) {
        nn_log("", error->message);
    }
    switch (status) {
    case ULNA_OK:
        return ANEURALNETWORKS_NO_ERROR;
    case ULNA_INVALID_ARGUMENT:
    case ULNA_INVALID_MODEL:
    case ULNA_UNSUPPORTED:
        return ANEURALNETWORKS_BAD_DATA;
    case ULNA_OUT_OF_MEMORY:
        return ANEURALNETWORKS_OUT_OF_MEMORY;
    case ULNA_LIMIT_EXCEEDED:
        return ANEURALNETWORKS_RESOURCE_EXHAUSTED_PERSISTENT;
    case ULNA_TIMED_OUT:
        return ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT;
    case ULNA_BUFFER_TOO_SMALL:
        return ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE;
    default:
        return ANEURALNETWORKS_OP_FAILED;
    }
}

int64_t ANeuralNetworks_getRuntimeFeatureLevel(void) {
    return ANEURALNETWORKS_FEATURE_LEVEL_8;
}

int ANeuralNetworks_getDeviceCount(uint32_t *count) {
    REQUIRE(count, UNEXPECTED_NULL);
    *count = count_devices();
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice **device) {
    REQUIRE(device, UNEXPECTED_NULL);
    REQUIRE(index < count_devices(), BAD_DATA);
    *device = &devices[index];
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice *device, const char **name) {
    REQUIRE(device && name, UNEXPECTED_NULL);
    *name = device->name;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice *device, int32_t *type) {
    REQUIRE(device && type, UNEXPECTED_NULL);
    *type = strcmp(device->backend, "opencl") == 0 ? ANEURALNETWORKS_DEVICE_GPU
                                                   : ANEURALNETWORKS_DEVICE_CPU;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice *device, const char **version) {
    REQUIRE(device && version, UNEXPECTED_NULL);
    *version = ulna_version();
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice *device, int64_t *level) {
    REQUIRE(device && level, UNEXPECTED_NULL);
    *level = ANeuralNetworks_getRuntimeFeatureLevel();
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice *device) {
    return device ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_UNEXPECTED_NULL;
}
