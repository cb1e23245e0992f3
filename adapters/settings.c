// Ulna's options from pairs of text.
#include "adapters/settings.h"

#include "adapters/macros.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct settings_text {
    settings_text *next;
    char text[];
};

static char *keep(settings *self, const char *text) {
    const size_t size = strlen(text) + 1;
    settings_text *kept = malloc(sizeof *kept + size);
    if (!kept) {
        return NULL;
    }
    kept->next = self->texts;
    self->texts = kept;
    return memcpy(kept->text, text, size);
}

bool settings_is_word(const char *text, const char *lower_case) {
    while (*lower_case && tolower((unsigned char)*text) == *lower_case) {
        text++;
        lower_case++;
    }
    return !*text && !*lower_case;
}

ulna_status settings_parse_flag(const char *key, const char *value, bool *flag, ulna_error *error) {
    static const char *const words[] = {"false", "true", "off", "on", "no", "yes", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (settings_is_word(value, words[i])) {
            *flag = i % 2;
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "option '%s' takes true or false, not '%s'", key,
                     value);
}

// Cuts `text` at its commas, and adds the pieces to the list.
static ulna_status append_words(const char ***list, size_t *count, char *text, ulna_error *error) {
    for (char *word = text; *word;) {
        const char **longer = (const char **)realloc((void *)*list, (*count + 1) * sizeof *longer);
        if (!longer) {
            return OUT_OF_MEMORY(error);
        }
        *list = longer;
        longer[(*count)++] = word + strspn(word, " ");
        word += strcspn(word, ",");
        if (*word) {
            *word++ = '\0';
        }
    }
    return ULNA_OK;
}

static ulna_status set_backend_option(settings *self, const char *key, const char *value,
                                      ulna_error *error) {
    ulna_model_options *model = &self->model;
    const char *name = keep(self, key);
    const size_t size = (model->backend_option_count + 1) * sizeof(ulna_option);
    ulna_option *longer = name ? realloc((void *)model->backend_options, size) : NULL;
    if (!longer) {
        return OUT_OF_MEMORY(error);
    }
    model->backend_options = longer;
    // Python writes its flags with capitals.
    const char *text = settings_is_word(value, "true") ? "true" : value;
    text = settings_is_word(value, "false") ? "false" : text;
    longer[model->backend_option_count++] = (ulna_option){name, ULNA_OPTION_TEXT, {.text = text}};
    return ULNA_OK;
}

static ulna_status set_precision(settings *self, const char *value, ulna_error *error) {
    static const char *const names[] = {[ULNA_PRECISION_FP32] = "fp32",
                                        [ULNA_PRECISION_FP16] = "fp16",
                                        [ULNA_PRECISION_BF16] = "bf16"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (settings_is_word(value, names[i])) {
            self->model.precision = (ulna_precision)i;
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                     "option 'precision' takes fp32, fp16 or bf16, not '%s'", value);
}

static uint64_t *find_limit(ulna_runtime_options *runtime, const char *key) {
    const struct {
        const char *name;
        uint64_t *value;
    } limits[] = {
        {"max_model_bytes", &runtime->max_model_bytes},
        {"max_session_bytes", &runtime->max_session_bytes},
        {"max_layers", &runtime->max_layers},
        {"max_nesting", &runtime->max_nesting},
        {"max_layer_work", &runtime->max_layer_work},
        {"max_loop_ms", &runtime->max_loop_ms},
        {"max_fold_bytes", &runtime->max_fold_bytes},
        {"max_fold_work", &runtime->max_fold_work},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (strcmp(key, limits[i].name) == 0) {
            return limits[i].value;
        }
    }
    return NULL;
}

static ulna_status set_limit(uint64_t *limit, const char *key, const char *value,
                             ulna_error *error) {
    char *end = NULL;
    errno = 0;
    const uint64_t number = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || errno || !number) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "option '%s' takes a whole number from 1, not '%s'", key, value);
    }
    *limit = number;
    return ULNA_OK;
}

ulna_status settings_set(settings *self, const char *key, const char *value, ulna_error *error) {
    ulna_model_options *model = &self->model;
    uint64_t *limit = find_limit(&self->runtime, key);
    char *text = keep(self, value);
    if (!text) {
        return OUT_OF_MEMORY(error);
    }
    if (strcmp(key, "backends") == 0) {
        model->backends = text;
    } else if (strcmp(key, "cache") == 0) {
        model->cache_folder = *text ? text : NULL;
    } else if (strcmp(key, "debug_dir") == 0) {
        model->debug_folder = *text ? text : NULL;
    } else if (strcmp(key, "simplify") == 0) {
        bool simplify = true;
        ULNA_TRY(settings_parse_flag(key, text, &simplify, error));
        model->no_simplify = !simplify;
    } else if (strcmp(key, "precision") == 0) {
        return set_precision(self, text, error);
    } else if (strcmp(key, "plugin") == 0) {
        return append_words(&self->plugins, &self->plugin_count, text, error);
    } else if (strcmp(key, "exclude") == 0) {
        return append_words((const char ***)&model->exclusions, &model->exclusion_count, text,
                            error);
    } else if (strcmp(key, "threads") == 0) {
        return set_backend_option(self, "cpu.threads", text, error);
    } else if (strchr(key, '.')) {
        return set_backend_option(self, key, text, error);
    } else if (limit) {
        return set_limit(limit, key, text, error);
    } else {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "there is no option '%s'; Ulna's are backends, threads, precision, "
            "plugin, exclude, cache, simplify, debug_dir, BACKEND.KEY and the limits, such as "
            "max_session_bytes",
            key);
    }
    return ULNA_OK;
}

static void ignore_refusal(void *user, const ulna_layer *layer, const char *reasons) {
    (void)user;
    (void)layer;
    (void)reasons;
}

// Asks about a network that does nothing, so that only the options can be at fault.
ulna_status settings_check(const settings *self, ulna_runtime *runtime, ulna_error *error) {
    const ulna_tensor_info scalar = {.type = ULNA_FLOAT32};
    ulna_network *network = NULL;
    ULNA_TRY(ulna_network_create(runtime, NULL, &network, error));
    ulna_add_output(network, 0, "y", ulna_add_input(network, 0, "x", &scalar));
    const ulna_status status =
        ulna_check_support(network, &self->model, ignore_refusal, NULL, error);
    ulna_network_free(network);
    return status;
}

ulna_status settings_create_runtime(const settings *self, ulna_runtime **runtime,
                                    ulna_error *error) {
    ulna_status status = ulna_runtime_create(&self->runtime, runtime, error);
    for (size_t i = 0; status == ULNA_OK && i < self->plugin_count; i++) {
        status = ulna_runtime_load_plugin(*runtime, self->plugins[i], error);
    }
    if (status == ULNA_OK) {
        status = settings_check(self, *runtime, error);
    }
    if (status != ULNA_OK) {
        ulna_runtime_free(*runtime);
        *runtime = NULL;
    }
    return status;
}

void settings_free(settings *self) {
    while (self->texts) {
        settings_text *next = self->texts->next;
        free(self->texts);
        self->texts = next;
    }
    free((void *)self->plugins);
    free((void *)self->model.exclusions);
    free((void *)self->model.backend_options);
    *self = (settings){0};
}
