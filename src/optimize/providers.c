// Turning the options' list of backends into the model's providers.
#include "base/errors.h"
#include "base/sizes.h"
#include "optimize/optimizer.h"

#include <string.h>

static void add_memories(ulna_optimizer *optimizer, const ulna_provider *provider) {
    ulna_model *model = optimizer->model;
    const ulna_device *device = &provider->device;
    model->alignment = ulna_max_size(model->alignment, device->alignment);
    if (device->memory_kind_count > ULNA_MAX_MEMORIES - model->memory_count) {
        ulna_graph_fail(optimizer->network, ULNA_LIMIT_EXCEEDED,
                        "the backends have more than %d kinds of memory", ULNA_MAX_MEMORIES);
        return;
    }
    for (size_t i = 0; i < device->memory_kind_count; i++) {
        model->memories[model->memory_count++] = (ulna_memory){device->memory_kinds[i], provider};
    }
}

static void share_cache_folder(const ulna_backend *table, const char *folder, ulna_option *values) {
    for (size_t i = 0; folder && i < table->option_count; i++) {
        if (strcmp(values[i].name, "cache") == 0 && values[i].type == ULNA_OPTION_TEXT &&
            !*values[i].value.text) {
            values[i].value.text = folder;
        }
    }
}

// What the model's own options imply, the network's, and the model's. Later ones win.
enum { OPTION_LISTS = 3 };

// Returns why the backend is unavailable here, or NULL.
static const char *open_provider(ulna_optimizer *optimizer, ulna_registered *backend,
                                 const ulna_option_list options[OPTION_LISTS]) {
    ulna_model *model = optimizer->model;
    ulna_network *network = optimizer->network;
    for (size_t i = 0; i < model->provider_count; i++) {
        if (model->providers[i]->registered == backend) {
            return NULL;
        }
    }
    if (model->provider_count == ULNA_MAX_PROVIDERS) {
        ulna_graph_fail(network, ULNA_LIMIT_EXCEEDED, "a model takes at most %d backends",
                        ULNA_MAX_PROVIDERS);
    }
    ulna_provider *provider = ULNA_GRAPH_NEW(network, ulna_provider, 1);
    const ulna_option *values =
        ulna_option_values(&backend->table, options, OPTION_LISTS, ulna_graph_arena(network));
    if (!ulna_graph_check(network, (void *)values) || !ulna_graph_ok(network)) {
        return NULL;
    }
    share_cache_folder(&backend->table, ulna_graph_text(network, optimizer->options.cache_folder),
                       (ulna_option *)values);
    *provider = (ulna_provider){backend, .index = model->provider_count, .values = values};
    ulna_error why;
    const ulna_status status = ulna_open_provider(model->runtime, provider, &why);
    if (status == ULNA_OK) {
        model->providers[model->provider_count++] = provider;
        add_memories(optimizer, provider);
    } else if (status == ULNA_UNSUPPORTED) {
        return ulna_graph_check(network, ulna_arena_text(&optimizer->scratch, why.message));
    } else {
        *optimizer->error = why;
    }
    return NULL;
}

static void read_exclusions(ulna_optimizer *optimizer) {
    const ulna_model_options *options = &optimizer->options;
    optimizer->exclusions = ULNA_SCRATCH_NEW(optimizer, ulna_exclusion, options->exclusion_count);
    for (size_t i = 0; i < options->exclusion_count && ulna_optimizer_ok(optimizer); i++) {
        const char *text = options->exclusions[i];
        const char *colon = strchr(text, ':');
        ulna_registered *backend = NULL;
        if (!colon || !colon[1]) {
            ulna_graph_fail(optimizer->network, ULNA_INVALID_ARGUMENT,
                            "exclusion '%s' must be written as backend:operator or backend:layer",
                            text);
        } else if (!ulna_find_backend(optimizer->model->runtime,
                                      (ulna_bytes){text, (size_t)(colon - text)}, &backend,
                                      optimizer->error)) {
            optimizer->exclusions[i] = (ulna_exclusion){backend, colon + 1};
        }
    }
}

static const char *default_backends(const ulna_runtime *runtime) {
    ulna_registered *cpu = NULL;
    return ulna_find_backend(runtime, (ulna_bytes){"cpu", 3}, &cpu, NULL) ? "ref" : "cpu,ref";
}

static void borrow_providers(ulna_optimizer *optimizer) {
    ulna_model *model = optimizer->model;
    for (; model->provider_count < model->first->provider_count; model->provider_count++) {
        model->providers[model->provider_count] = model->first->providers[model->provider_count];
        add_memories(optimizer, model->providers[model->provider_count]);
    }
}

void ulna_open_providers(ulna_optimizer *optimizer) {
    static const char separators[] = ", \t";
    if (optimizer->first) {
        borrow_providers(optimizer);
        return;
    }
    ulna_runtime *runtime = optimizer->model->runtime;
    const ulna_network_options *early = &optimizer->network->family->options;
    const ulna_model_options *late = &optimizer->options;
    const ulna_option rounds = {"cpu.bf16", ULNA_OPTION_FLAG, {.flag = true}};
    const ulna_option_list options[] = {{&rounds, late->precision == ULNA_PRECISION_BF16},
                                        {early->backend_options, early->backend_option_count},
                                        {late->backend_options, late->backend_option_count}};
    if (ulna_check_options(runtime, options[1], optimizer->error) ||
        ulna_check_options(runtime, options[2], optimizer->error)) {
        return;
    }
    read_exclusions(optimizer);
    ulna_list absent = {0};
    const char *list = late->backends ? late->backends : default_backends(runtime);
    for (list += strspn(list, separators); *list && ulna_optimizer_ok(optimizer);
         list += strspn(list, separators)) {
        const ulna_bytes name = {list, strcspn(list, separators)};
        list += name.size;
        ulna_registered *backend = NULL;
        if (ulna_find_backend(runtime, name, &backend, optimizer->error) == ULNA_OK) {
            const char *why = open_provider(optimizer, backend, options);
            if (why) {
                ulna_graph_append(optimizer->network, &absent, why);
            }
        }
    }
    if (!optimizer->model->provider_count && ulna_optimizer_ok(optimizer)) {
        ulna_graph_fail(optimizer->network, absent.count ? ULNA_UNSUPPORTED : ULNA_INVALID_ARGUMENT,
                        absent.count ? "no backend in the list can be used"
                                     : "the list of backends is empty");
        for (size_t i = 0; i < absent.count; i++) {
            ulna_error_append(optimizer->error, "%s %s", i ? ";" : ":",
                              (const char *)absent.items[i]);
        }
    }
    for (size_t i = 0; i < absent.count && ulna_optimizer_ok(optimizer); i++) {
        ulna_warn(optimizer, "%s; it is left out", (const char *)absent.items[i]);
    }
}
