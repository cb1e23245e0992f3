// Tells which initialisers the program has supplied through AddInitializer().
//
// The graph that ONNX Runtime offers has the file's values for those. The program's take their
// place only after partitioning, so a provider first sees them among the inputs of a run.
#ifndef ULNA_PROVIDER_SUPPLIED_H
#define ULNA_PROVIDER_SUPPLIED_H

#include "provider/ort.h"

// Starts as zeros, and must not move.
typedef struct supplied_names {
    const ort_api *api;
    OrtSessionOptions *options; // a copy of the session's
    OrtValue *probe;            // a tensor to offer them
    float probe_data;
} supplied_names;

// Free it even after a failure.
ulna_status supplied_names_read(supplied_names *self, const ort_api *api,
                                const OrtSessionOptions *options, ulna_error *error);
void supplied_names_free(supplied_names *self);

ulna_status supplied_names_find(const supplied_names *self, const char *name, bool *is_supplied,
                                ulna_error *error);

#endif
