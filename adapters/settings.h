// Ulna's options from pairs of text, which is how other engines configure their plug-ins.
// The keys are the names of the command's flags:
//
//   backends   cpu,ref        plugin     a path             threads   a number
//   precision  fp32|fp16|bf16 exclude    cpu:softmax        cache     a folder
//   simplify   true|false     BACKEND.KEY  as for --option  max_...   a limit of the runtime
//   debug_dir  a folder
//
// `plugin` and `exclude` take lists with commas, and add up. Otherwise the later value holds.
#ifndef ULNA_ADAPTERS_SETTINGS_H
#define ULNA_ADAPTERS_SETTINGS_H

#include <ulna/ulna.h>

typedef struct settings_text settings_text;

// Starts as zeros. All that it points to is its own, until settings_free().
typedef struct settings {
    ulna_runtime_options runtime;
    ulna_model_options model; // a copy of it may be given callbacks and shapes
    const char **plugins;
    size_t plugin_count;
    settings_text *texts;
} settings;

// An unknown key is an error that lists the known ones. Both texts are copied.
ulna_status settings_set(settings *self, const char *key, const char *value, ulna_error *error);

// Makes a runtime with the plug-ins. It fails if a backend, or an option of one, is unknown.
ulna_status settings_create_runtime(const settings *self, ulna_runtime **runtime,
                                    ulna_error *error);

// The same check, for settings that have changed since.
ulna_status settings_check(const settings *self, ulna_runtime *runtime, ulna_error *error);

void settings_free(settings *self);

// Whether `text` is that word, in either case of letters.
bool settings_is_word(const char *text, const char *lower_case);

// True, on, yes or 1; false, off, no or 0; in either case of letters.
ulna_status settings_parse_flag(const char *key, const char *value, bool *flag, ulna_error *error);

#endif
