// A provider: one backend, opened for one model with that model's options.
#ifndef ULNA_MODEL_PROVIDER_H
#define ULNA_MODEL_PROVIDER_H

#include "model/registry.h"

typedef struct ulna_provider {
    ulna_registered *registered;
    const ulna_backend *table;
    size_t index;              // in the model's order of preference
    const ulna_option *values; // one for each of its options
    ulna_device device;
    void *context;
} ulna_provider;

typedef struct ulna_option_list {
    const ulna_option *items;
    size_t count;
} ulna_option_list;

// Checks that each option is one of a registered backend's, and has a value that it can take.
ulna_status ulna_check_options(const ulna_runtime *runtime, ulna_option_list options,
                               ulna_error *error);

// The backend's own values out of checked lists, of which later ones win, in `arena`.
const ulna_option *ulna_option_values(const ulna_backend *backend, const ulna_option_list *lists,
                                      size_t list_count, ulna_arena *arena);

// `provider` has its `registered` and `values`. The message names the backend.
ulna_status ulna_open_provider(ulna_runtime *runtime, ulna_provider *provider, ulna_error *error);
void ulna_close_provider(const ulna_provider *provider);

// Plug-ins may leave the message alone, so `error` is given one before each call.
static inline ulna_error *ulna_blank_error(ulna_error *error) {
    static const char blank[] = "it gave no reason";
    __builtin_memcpy(error->message, blank, sizeof blank);
    return error;
}

#endif
