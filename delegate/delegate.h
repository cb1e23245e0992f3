// The delegate: its options and a runtime. It never changes once it is made, so any number of
// interpreters and threads may share it.
#ifndef ULNA_DELEGATE_DELEGATE_H
#define ULNA_DELEGATE_DELEGATE_H

#include "adapters/settings.h"
#include "partition.h"

#include <stdatomic.h>

typedef enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR, LOG_NOTHING } log_level;

typedef struct delegate {
    litert_delegate base;
    atomic_size_t owners; // the program and each kernel, which it may free in any order
    settings settings;
    ulna_runtime *runtime;
    log_level log_level;
    bool forbids_fallback; // a node that Ulna does not take is an error
    // The interpreter's number of threads is followed from this many up; 0 never follows it.
    int least_threads_followed;
    char *drawing_path; // each model is appended to this Graphviz file; or NULL
} delegate;

// ---- delegate.c

void delegate_release(delegate *self);

// Writes a line to standard error, if the level is high enough.
ULNA_PRINTF(3, 4)
void delegate_log(const delegate *self, log_level level, const char *format, ...);

// Hands the error to the interpreter's reporter.
litert_status delegate_report(litert_context *context, const ulna_error *error);

// ---- options.c

// Fills in all but `base` and `owners`.
ulna_status delegate_configure(delegate *self, const char *const *keys, const char *const *values,
                               size_t count, ulna_error *error);

bool delegate_has_backend(const delegate *self, const char *name);

// ---- compile.c

ulna_status compile(delegate *owner, const litert_context *context, const ulna_network *network,
                    ulna_model **model, ulna_error *error);

// ---- reports.c

// Empties the file, and makes it the `drawing_path`.
ulna_status start_drawing(delegate *self, const char *path, ulna_error *error);

// Logs where each layer runs, and adds the model to the drawing if there is one.
void show_model(const delegate *owner, const ulna_model *model);

// Writes each layer's time in the last run to standard output.
void print_profile(const ulna_session *session);

// ---- claim.c

// Replaces the nodes of a subgraph that Ulna takes with kernels.
ulna_status delegate_claim(delegate *self, litert_context *context, ulna_error *error);

// ---- kernel.c

extern const litert_registration kernel_registration;

// Makes the `user_data` of a node that has that registration. It takes the partition's lists, and
// leaves it empty.
ulna_status kernel_create(delegate *owner, partition *part, void **user_data, ulna_error *error);

#endif
