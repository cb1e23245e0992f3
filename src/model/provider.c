#include "model/provider.h"

#include "base/errors.h"

#include <string.h>

static ulna_status check_device(const ulna_device *device, ulna_error *error) {
    enum { LARGEST_ALIGNMENT = 1 << 16 };
    if ((device->alignment & (device->alignment - 1)) || device->alignment > LARGEST_ALIGNMENT) {
        return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "its alignment must be a power of two up to %d",
                         LARGEST_ALIGNMENT);
    }
    bool can_write = !device->no_host_outputs;
    for (size_t i = 0; i < device->memory_kind_count; i++) {
        const ulna_memory_kind *kind = device->memory_kinds[i];
        if (!kind->name || !kind->allocate || !kind->release ||
            (!kind->host_visible && (!kind->upload || !kind->download))) {
            return ULNA_FAIL(error, ULNA_BACKEND_ERROR,
                             "its kind of memory %zu lacks a name or a function that it needs", i);
        }
        can_write = can_write || !kind->input_only;
    }
    if (!can_write || (device->no_host_inputs && !device->memory_kind_count)) {
        return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "it has no kind of memory that it can use");
    }
    return ULNA_OK;
}

ulna_status ulna_open_provider(ulna_runtime *runtime, ulna_provider *provider, ulna_error *error) {
    const ulna_backend *table = provider->table = &provider->registered->table;
    ulna_status status = ulna_open_backend(runtime, provider->registered, ulna_blank_error(error));
    provider->context = provider->registered->context;
    if (status == ULNA_OK && table->open_model) {
        status = table->open_model(provider->registered->context, provider->values,
                                   &provider->device, &provider->context, error);
        provider->device.identity[sizeof provider->device.identity - 1] = '\0';
    }
    if (status == ULNA_OK && check_device(&provider->device, error) != ULNA_OK) {
        ulna_close_provider(provider);
        status = ULNA_BACKEND_ERROR;
    }
    return ulna_error_within(error, status, "backend '%s'", table->name);
}

void ulna_close_provider(const ulna_provider *provider) {
    if (provider->table->close_model) {
        provider->table->close_model(provider->context);
    }
}

ulna_status ulna_runtime_probe(ulna_runtime *runtime, const char *backend,
                               const ulna_option *options, size_t option_count, char *device,
                               size_t device_size, ulna_error *error) {
    ulna_error unwanted;
    error = error ? error : &unwanted;
    ulna_provider provider = {0};
    const ulna_option_list given = {options, option_count};
    ULNA_TRY(ulna_find_backend(runtime, (ulna_bytes){backend, strlen(backend)},
                               &provider.registered, error));
    ULNA_TRY(ulna_check_options(runtime, given, error));
    ulna_arena arena = {.allocator = ulna_runtime_allocator(runtime)};
    provider.values = ulna_option_values(&provider.registered->table, &given, 1, &arena);
    const ulna_status status =
        provider.values ? ulna_open_provider(runtime, &provider, error) : ulna_out_of_memory(error);
    if (status == ULNA_OK) {
        (void)snprintf(device, device_size, "%s", provider.device.identity);
        ulna_close_provider(&provider);
    }
    ulna_arena_free(&arena);
    return status;
}
