#include "model/registry.h"

#include "base/errors.h"
#include "base/sizes.h"
#include "os/library.h"

#include <string.h>
#include <ulna/report.h>

void ulna_destroy_runtime(ulna_runtime *runtime) {
    for (size_t i = runtime->backends.count; i-- > 0;) {
        ulna_registered *backend = runtime->backends.items[i];
        if (backend->is_open && backend->table.close_runtime) {
            backend->table.close_runtime(backend->context);
        }
        ulna_mutex_destroy(&backend->lock);
        if (backend->library) {
            ulna_library_close(backend->library);
        }
    }
    ulna_arena_free(&runtime->arena);
    const ulna_allocator allocator = runtime->context.options.allocator;
    ulna_release(&allocator, runtime);
}

ulna_status ulna_find_backend(const ulna_runtime *runtime, ulna_bytes name,
                              ulna_registered **backend, ulna_error *error) {
    for (size_t i = 0; i < runtime->backends.count; i++) {
        *backend = runtime->backends.items[i];
        const char *own = (*backend)->table.name;
        if (strlen(own) == name.size && memcmp(own, name.data, name.size) == 0) {
            return ULNA_OK;
        }
    }
    ulna_error_set(error, ULNA_INVALID_ARGUMENT, "there is no backend '%.*s'; the backends are",
                   (int)ulna_min_size(name.size, 200), (const char *)name.data);
    for (size_t i = 0; i < runtime->backends.count; i++) {
        ulna_error_append(error, "%s %s", i ? "," : "", ulna_runtime_backend(runtime, i)->name);
    }
    return ULNA_INVALID_ARGUMENT;
}

static ulna_status check_table(const ulna_runtime *runtime, const ulna_backend *table,
                               ulna_error *error) {
    const char *name = table->name ? table->name : "";
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] ||
        strcmp(name, ULNA_ENGINE) == 0) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "'%s' cannot name a backend: use lower-case letters, digits and '_'",
                         name);
    }
    if (!table->supports || !table->run) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "backend '%s' lacks `supports` or `run`",
                         name);
    }
    ulna_registered *other = NULL;
    if (ulna_find_backend(runtime, (ulna_bytes){name, strlen(name)}, &other, NULL) == ULNA_OK) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "there is already a backend named '%s'",
                         name);
    }
    return ULNA_OK;
}

static ulna_status add(ulna_runtime *runtime, const ulna_backend *backend, void *library,
                       ulna_error *error) {
    if (!backend) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the backend's table is NULL");
    }
    if (backend->major != ULNA_BACKEND_MAJOR || backend->minor > ULNA_BACKEND_MINOR) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "it was built for backend interface %u.%u, but this library has %d.%d",
                         backend->major, backend->minor, ULNA_BACKEND_MAJOR, ULNA_BACKEND_MINOR);
    }
    ulna_backend table = {0};
    memcpy(&table, backend, ulna_min_size(backend->size, sizeof table));
    table.description = table.description ? table.description : "";
    ULNA_TRY(check_table(runtime, &table, error));
    ulna_registered *entry = ULNA_NEW(&runtime->arena, ulna_registered, 1);
    ULNA_NEED_MEMORY(entry && ulna_list_append(&runtime->backends, &runtime->arena, entry), error);
    *entry = (ulna_registered){table, library};
    ulna_mutex_init(&entry->lock);
    return ULNA_OK;
}

ulna_status ulna_runtime_add_backend(ulna_runtime *runtime, const ulna_backend *backend,
                                     ulna_error *error) {
    return add(runtime, backend, NULL, error);
}

ulna_status ulna_runtime_load_plugin(ulna_runtime *runtime, const char *path, ulna_error *error) {
    void *library = ulna_library_open(path);
    if (!library) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot load plug-in '%s': %s", path,
                         ulna_library_failure());
    }
    const ulna_backend *(*entry)(void) = NULL;
    *(void **)&entry = ulna_library_symbol(library, "ulna_plugin");
    const ulna_status status =
        entry ? add(runtime, entry(), library, error)
              : ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "it does not define ulna_plugin()");
    if (status != ULNA_OK) {
        ulna_library_close(library);
    }
    return ulna_error_within(error, status, "plug-in '%s'", path);
}

const ulna_backend *ulna_runtime_backend(const ulna_runtime *runtime, size_t index) {
    return ulna_list_at(&runtime->backends, index);
}

ulna_status ulna_open_backend(ulna_runtime *runtime, ulna_registered *backend, ulna_error *error) {
    ulna_status status = ULNA_OK;
    ulna_mutex_lock(&backend->lock);
    if (!backend->is_open) {
        backend->context = &runtime->host;
        if (backend->table.open_runtime) {
            status = backend->table.open_runtime(&runtime->host, &backend->context, error);
        }
        backend->is_open = status == ULNA_OK;
    }
    ulna_mutex_unlock(&backend->lock);
    return status;
}
