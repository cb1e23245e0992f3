// The runtime: an allocator, limits and a set of backends. The library has no global state.
//
// Runtimes, networks, models and sessions may be freed in any order: each keeps what it needs.
// Every `*_free` takes NULL. A struct that may grow is passed with its size, by an inline function
// over an exported `*_sized` one; NULL, or a zero field, asks for the default. Structs that callers
// pass without a size, in arrays or inside others never change.
#ifndef ULNA_RUNTIME_H
#define ULNA_RUNTIME_H

#include <ulna/options.h>

ULNA_BEGIN_DECLS

#define ULNA_VERSION_MAJOR 0
#define ULNA_VERSION_MINOR 2
#define ULNA_VERSION_PATCH 0

// The version of the library that is running, as "0.2.0".
ULNA_API const char *ulna_version(void);

typedef struct ulna_runtime ulna_runtime;
typedef struct ulna_backend ulna_backend;

// Both functions may be called from any thread that calls the library.
typedef struct ulna_allocator {
    // `size` is not 0 and `alignment` is a power of two. Returns NULL on failure.
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*release)(void *user, void *pointer);
    void *user;
} ulna_allocator;

typedef struct ulna_runtime_options {
    ulna_allocator allocator;
    // Called first on each worker thread, numbered from 1: the place to set affinity or priority.
    void (*on_thread_start)(void *user, size_t worker);
    void *user;

    // Limits, with their defaults. Past one, a call fails with ULNA_LIMIT_EXCEEDED and names it.
    // Work is counted in multiply-adds, or in elements visited.
    uint64_t max_model_bytes;   // that one network or model allocates; 64 GiB
    uint64_t max_session_bytes; // that one session allocates, on devices too; 16 GiB
    uint64_t max_layers;        // in a network and its bodies; 2^20
    uint64_t max_nesting;       // of bodies within bodies, and of a file's functions; 16
    uint64_t max_layer_work;    // of one layer in one run; 2^42
    uint64_t max_loop_ms;       // for all the iterations of one While layer; 10 minutes
    // Past these two, layers with constant inputs are left to run instead of being folded.
    uint64_t max_fold_bytes; // by which folding may grow a model; 64 MiB
    uint64_t max_fold_work;  // of all folding in a model; 2^32
} ulna_runtime_options;

// The new runtime has the built-in backends. It is safe to share between threads, once no more
// backends are being added.
ULNA_API ulna_status ulna_runtime_create_sized(const ulna_runtime_options *options, size_t size,
                                               ulna_runtime **runtime, ulna_error *error);

static inline ulna_status ulna_runtime_create(const ulna_runtime_options *options,
                                              ulna_runtime **runtime, ulna_error *error) {
    return ulna_runtime_create_sized(options, sizeof *options, runtime, error);
}

ULNA_API void ulna_runtime_free(ulna_runtime *runtime);

// Adds a backend that is linked into the program. What the table points to must outlive the
// runtime.
ULNA_API ulna_status ulna_runtime_add_backend(ulna_runtime *runtime, const ulna_backend *backend,
                                              ulna_error *error);

// Adds the backend in a shared library. `path` names a file; no folders are searched.
ULNA_API ulna_status ulna_runtime_load_plugin(ulna_runtime *runtime, const char *path,
                                              ulna_error *error);

// Backends in the order added; NULL past the last. <ulna/backend.h> has the fields.
ULNA_API const ulna_backend *ulna_runtime_backend(const ulna_runtime *runtime, size_t index);

// Opens the backend with `options` and writes what it would run on, or fails with the reason why
// it cannot be used on this machine.
ULNA_API ulna_status ulna_runtime_probe(ulna_runtime *runtime, const char *backend,
                                        const ulna_option *options, size_t option_count,
                                        char *device, size_t device_size, ulna_error *error);

ULNA_END_DECLS

#endif
