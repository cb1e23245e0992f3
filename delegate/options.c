// The delegate's options: Ulna's own, and those of Arm NN's delegate.
#include "delegate.h"

#include <string.h>
#include <ulna/backend.h>

#define MAX_PATH_SIZE 4096
#define MAX_LIST_SIZE 512

typedef struct option {
    const char *key, *value;
} option;

bool delegate_has_backend(const delegate *self, const char *name) {
    const ulna_backend *backend = NULL;
    for (size_t i = 0; (backend = ulna_runtime_backend(self->runtime, i)); i++) {
        if (strcmp(backend->name, name) == 0) {
            return true;
        }
    }
    return false;
}

// A build may leave a backend out, and its options then have no one to go to.
static ulna_status set_for(delegate *self, const char *backend, const char *key, const char *value,
                           ulna_error *error) {
    char name[64];
    (void)snprintf(name, sizeof name, "%s.%s", backend, key);
    return delegate_has_backend(self, backend) ? settings_set(&self->settings, name, value, error)
                                               : ULNA_OK;
}

// ---- Arm NN's options

static ulna_status set_severity(delegate *self, option given, ulna_error *error) {
    static const struct {
        const char *name;
        log_level level;
    } levels[] = {{"trace", LOG_DEBUG},     {"debug", LOG_DEBUG}, {"info", LOG_INFO},
                  {"warning", LOG_WARNING}, {"error", LOG_ERROR}, {"fatal", LOG_NOTHING}};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (settings_is_word(given.value, levels[i].name)) {
            self->log_level = levels[i].level;
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                     "option '%s' takes trace, debug, info, warning, error or fatal, not '%s'",
                     given.key, given.value);
}

static ulna_status set_threads(delegate *self, option given, ulna_error *error) {
    return set_for(self, "cpu", "threads", given.value, error);
}

static ulna_status set_fast_math(delegate *self, option given, ulna_error *error) {
    bool is_on = false;
    ULNA_TRY(settings_parse_flag(given.key, given.value, &is_on, error));
    ULNA_TRY(set_for(self, "cpu", "fast_math", is_on ? "true" : "false", error));
    return set_for(self, "opencl", "fast_math", is_on ? "true" : "false", error);
}

static ulna_status reduce_to(ulna_precision precision, delegate *self, option given,
                             ulna_error *error) {
    bool is_on = false;
    ULNA_TRY(settings_parse_flag(given.key, given.value, &is_on, error));
    if (is_on) {
        self->settings.model.precision = precision;
    }
    return ULNA_OK;
}

static ulna_status set_fp16(delegate *self, option given, ulna_error *error) {
    return reduce_to(ULNA_PRECISION_FP16, self, given, error);
}

static ulna_status set_bf16(delegate *self, option given, ulna_error *error) {
    return reduce_to(ULNA_PRECISION_BF16, self, given, error);
}

static ulna_status set_tuning_level(delegate *self, option given, ulna_error *error) {
    static const char *const tunings[] = {"none", "quick", "quick", "full"};
    const size_t level = (size_t)(given.value[0] - '0');
    if (level >= COUNT_OF(tunings) || given.value[1]) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "option '%s' takes 0 to 3, not '%s'",
                         given.key, given.value);
    }
    return set_for(self, "opencl", "tuning", tunings[level], error);
}

// Arm NN's file stays as it is, and the cache is a folder beside it.
static ulna_status set_gpu_cache(delegate *self, option given, ulna_error *error) {
    char folder[MAX_PATH_SIZE];
    if (snprintf(folder, sizeof folder, "%s.ulna-cache", given.value) >= (int)sizeof folder) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "option '%s' is too long", given.key);
    }
    return *given.value ? set_for(self, "opencl", "cache", folder, error) : ULNA_OK;
}

static ulna_status set_profiling(delegate *self, option given, ulna_error *error) {
    return settings_parse_flag(given.key, given.value, &self->settings.model.profile, error);
}

static ulna_status set_fallback(delegate *self, option given, ulna_error *error) {
    return settings_parse_flag(given.key, given.value, &self->forbids_fallback, error);
}

static ulna_status set_drawing(delegate *self, option given, ulna_error *error) {
    return *given.value ? start_drawing(self, given.value, error) : ULNA_OK;
}

typedef struct armnn_option {
    const char *key;
    ulna_status (*set)(delegate *self, option given, ulna_error *error);
    const char *why_not; // it has no effect, if there is no `set`
    log_level level;     // at which that is said
} armnn_option;

#define NO_TIMELINE NULL, "enable-internal-profiling gives each layer's time", LOG_WARNING

static const armnn_option armnn_options[] = {
    {"logging-severity", set_severity},
    {"number-of-threads", set_threads},
    {"enable-fast-math", set_fast_math},
    {"reduce-fp32-to-fp16", set_fp16},
    {"reduce-fp32-to-bf16", set_bf16},
    {"gpu-tuning-level", set_tuning_level},
    {"gpu-tuning-file", set_gpu_cache},
    {"cached-network-filepath", set_gpu_cache},
    {"enable-internal-profiling", set_profiling},
    {"serialize-to-dot", set_drawing},
    {"disable-tflite-runtime-fallback", set_fallback},
    {"save-cached-network", NULL, "a cache is always kept up to date", LOG_INFO},
    {"infer-output-shape", NULL, "shapes are always inferred", LOG_INFO},
    {"allow-expanded-dims", NULL, "the file's shapes are only hints", LOG_INFO},
    {"memory-import", NULL, "tensors are always used where they lie", LOG_INFO},
    {"gpu-mlgo-tuning-file", NULL, "gpu-tuning-level tunes Ulna's kernels", LOG_WARNING},
    {"dynamic-backends-path", NULL, "plugin loads a backend that is built for Ulna", LOG_WARNING},
    {"debug-data", NULL, "debug_dir saves each layer's outputs", LOG_WARNING},
    {"internal-profiling-detail", NO_TIMELINE},
    {"gpu-enable-profiling", NO_TIMELINE},
    {"gpu-kernel-profiling-enabled", NO_TIMELINE},
    {"enable-external-profiling", NO_TIMELINE},
    {"timeline-profiling", NO_TIMELINE},
    {"outgoing-capture-file", NO_TIMELINE},
    {"incoming-capture-file", NO_TIMELINE},
    {"file-only-external-profiling", NO_TIMELINE},
    {"counter-capture-period", NO_TIMELINE},
    {"profiling-file-format", NO_TIMELINE},
};

static const armnn_option *find_armnn_option(const char *key) {
    for (size_t i = 0; i < COUNT_OF(armnn_options); i++) {
        if (strcmp(armnn_options[i].key, key) == 0) {
            return &armnn_options[i];
        }
    }
    return NULL;
}

static ulna_status set_armnn_option(delegate *self, const armnn_option *known, option given,
                                    ulna_error *error) {
    if (known->set) {
        return known->set(self, given, error);
    }
    delegate_log(self, known->level, "option '%s' has no effect: %s", given.key, known->why_not);
    return ULNA_OK;
}

// ---- The list of backends

typedef struct backend_list {
    char text[MAX_LIST_SIZE];
    ulna_error absence; // why the last that was left out cannot be used
} backend_list;

static const char *own_name(const char *name) {
    static const char *const pairs[][2] = {
        {"CpuAcc", "cpu"}, {"GpuAcc", "opencl"}, {"GpuFsa", "opencl"}, {"CpuRef", "ref"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (strcmp(pairs[i][0], name) == 0) {
            return pairs[i][1];
        }
    }
    return name;
}

// As in Arm NN, one that is unknown or has no device here is left out. A name may come twice.
static void add_backend(const delegate *self, backend_list *list, const char *name) {
    const ulna_model_options *model = &self->settings.model;
    char device[256];
    if (ulna_runtime_probe(self->runtime, own_name(name), model->backend_options,
                           model->backend_option_count, device, sizeof device,
                           &list->absence) != ULNA_OK) {
        delegate_log(self, LOG_WARNING, "%s is left out: %s", name, list->absence.message);
        return;
    }
    delegate_log(self, LOG_INFO, "%s runs on %s", own_name(name), device);
    const size_t length = strlen(list->text);
    (void)snprintf(list->text + length, sizeof list->text - length, "%s%s", length ? "," : "",
                   own_name(name));
}

static ulna_status set_backends(delegate *self, const char *names, bool *names_cpu_acc,
                                ulna_error *error) {
    static const char separators[] = ", \t";
    backend_list list = {.absence.message = "the list is empty"};
    bool names_ref = false;
    for (names += strspn(names, separators); *names; names += strspn(names, separators)) {
        char name[64];
        const size_t length = strcspn(names, separators);
        (void)snprintf(name, sizeof name, "%.*s", (int)length, names);
        names += length;
        add_backend(self, &list, name);
        *names_cpu_acc |= strcmp(name, "CpuAcc") == 0;
        names_ref |= strcmp(own_name(name), "ref") == 0;
    }
    if (*names_cpu_acc && !names_ref) { // `cpu` leaves some of CpuAcc's small layers to it
        add_backend(self, &list, "ref");
    }
    if (!*list.text) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "no backend in the list can be used: %.1900s",
                         list.absence.message);
    }
    return settings_set(&self->settings, "backends", list.text, error);
}

// An option decides. Failing that the interpreter does, but CpuAcc uses every core, and Python's
// interpreter says 1 when it was told nothing.
static int least_threads_followed(const delegate *self, bool names_cpu_acc) {
    const ulna_model_options *model = &self->settings.model;
    for (size_t i = 0; i < model->backend_option_count; i++) {
        if (strcmp(model->backend_options[i].name, "cpu.threads") == 0) {
            return 0;
        }
    }
    if (!delegate_has_backend(self, "cpu")) {
        return 0;
    }
    return names_cpu_acc ? 2 : 1;
}

// Ulna's options make the runtime, which Arm NN's options and the list of backends then ask.
ulna_status delegate_configure(delegate *self, const char *const *keys, const char *const *values,
                               size_t count, ulna_error *error) {
    const char *backends = NULL;
    self->log_level = LOG_WARNING;
    for (size_t i = 0; i < count; i++) {
        const armnn_option *known = find_armnn_option(keys[i]);
        if (strcmp(keys[i], "backends") == 0) {
            backends = values[i];
        } else if (!known) {
            ULNA_TRY(settings_set(&self->settings, keys[i], values[i], error));
        } else if (known->set == set_severity) {
            ULNA_TRY(set_severity(self, (option){keys[i], values[i]}, error));
        }
    }
    ULNA_TRY(settings_create_runtime(&self->settings, &self->runtime, error));
    for (size_t i = 0; i < count; i++) {
        const armnn_option *known = find_armnn_option(keys[i]);
        if (known) {
            ULNA_TRY(set_armnn_option(self, known, (option){keys[i], values[i]}, error));
        }
    }
    ULNA_TRY(settings_check(&self->settings, self->runtime, error));
    bool names_cpu_acc = false;
    if (backends) {
        ULNA_TRY(set_backends(self, backends, &names_cpu_acc, error));
    }
    self->least_threads_followed = least_threads_followed(self, names_cpu_acc);
    return ULNA_OK;
}
