// What the provider keeps for one session of ONNX Runtime.
#ifndef ULNA_PROVIDER_PROVIDER_H
#define ULNA_PROVIDER_PROVIDER_H

#include "adapters/settings.h"
#include "provider/supplied.h"

typedef struct partition partition;

typedef struct provider {
    OrtEp ep;
    const ort_api *api;
    const OrtLogger *logger;
    settings settings;
    supplied_names supplied;
    ulna_runtime *runtime;
    partition *offered;  // of the graph last seen; ONNX Runtime has yet to ask for them
    partition *compiled; // those that it has asked for
} provider;

// Writes to the session's log.
ULNA_PRINTF(3, 4)
void provider_log(const provider *self, OrtLoggingLevel level, const char *format, ...);
void provider_log_warnings(const provider *self, const ulna_model *model);

#endif
