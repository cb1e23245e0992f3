// The pipeline from a network to a model, and the public calls that start it.
#include "base/clock.h"
#include "base/errors.h"
#include "graph/subgraph.h"
#include "model/saved.h"
#include "optimize/assign.h"
#include "optimize/cache.h"
#include "optimize/fold.h"

#include <ulna/formats.h>

void ulna_keep(ulna_optimizer *optimizer, ulna_list *list, const void *item) {
    if (!item || !ulna_list_append(list, ulna_graph_arena(optimizer->network), item)) {
        ulna_graph_check(optimizer->network, NULL);
    }
}

void ulna_warn(ulna_optimizer *optimizer, const char *format, ...) {
    char text[ULNA_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ulna_keep(optimizer, &optimizer->warnings,
              ulna_arena_text(ulna_graph_arena(optimizer->network), text));
    if (optimizer->options.on_message) {
        optimizer->options.on_message(optimizer->options.user, ULNA_SEVERITY_WARNING, text);
    }
}

void ulna_tell_error(ulna_optimizer *optimizer, const ulna_error *error) {
    if (ulna_optimizer_ok(optimizer)) {
        *optimizer->error = *error;
    } else {
        ulna_error_append(optimizer->error, "\n%s", error->message);
    }
    optimizer->has_told_errors = true;
    if (optimizer->options.on_message) {
        optimizer->options.on_message(optimizer->options.user, ULNA_SEVERITY_ERROR, error->message);
    }
}

bool ulna_has_plug_ins(const ulna_optimizer *optimizer) {
    const ulna_model *model = optimizer->model;
    bool has = false;
    for (size_t i = 0; i < model->provider_count; i++) {
        has = has || !model->providers[i]->registered->is_built_in;
    }
    return has;
}

// The rules know float32 layers, so with `precision` at fp16 a float16 network is widened for
// their sake, and reduced again afterwards. With no rules to serve, it stays as it is.
static void simplify(ulna_optimizer *optimizer) {
    const ulna_model_options *options = &optimizer->options;
    const bool stays_narrow = options->no_simplify && options->precision == ULNA_PRECISION_FP16;
    if (!stays_narrow && ulna_has_halves(optimizer->network)) {
        if (ulna_has_plug_ins(optimizer)) { // they judge layers with constants and layout settled
            ulna_simplify(optimizer, optimizer->network);
        }
        ulna_widen_halves(optimizer, optimizer->network);
    }
    ulna_simplify(optimizer, optimizer->network);
}

static void place(ulna_optimizer *optimizer) {
    ulna_mark_denormals(optimizer);
    ulna_place(optimizer);
    ulna_check_after_packing(optimizer);
}

static void join_edges(ulna_optimizer *optimizer) {
    ulna_join_edges(optimizer, optimizer->network);
}

static const struct {
    const char *name;
    void (*run)(ulna_optimizer *optimizer);
} phases[] = {
    {"open backends", ulna_open_providers},
    {"verify", ulna_verify},
    {"simplify", simplify},
    {"reduce precision", ulna_reduce_precision},
    {"assign, rewrite and prepare", place},
    {"join edges", join_edges},
    {"finish", ulna_finish},
};

enum { PHASES_TO_SIMPLIFY = 3, PHASES_BEFORE_PLACING = 4, PHASES_TO_PREPARE = 5 };

static void run_phases(ulna_optimizer *optimizer, size_t count) {
    for (size_t i = 0; i < count && ulna_optimizer_ok(optimizer); i++) {
        const uint64_t start = ulna_nanoseconds();
        phases[i].run(optimizer);
        if (optimizer->options.profile) {
            const ulna_phase phase = {phases[i].name, ulna_nanoseconds() - start};
            ulna_keep(optimizer, &optimizer->phases,
                      ulna_arena_copy(ulna_graph_arena(optimizer->network), &phase, sizeof phase));
        }
    }
}

// Takes over `network`, also on failure.
static ulna_status begin(ulna_optimizer *optimizer, ulna_network *network, ulna_error *error) {
    ulna_model *model = ULNA_GRAPH_NEW(network, ulna_model, 1);
    if (!model) {
        const ulna_status status = ulna_network_status(network, error);
        ulna_network_free(network);
        return status;
    }
    const ulna_model_options *options = &optimizer->options;
    ulna_family *family = network->family;
    family->options.allow_expanded_dims |= options->allow_expanded_dims;
    family->options.require_shapes |= options->require_shapes;
    *model = (ulna_model){network,
                          family->runtime,
                          1,
                          .memory_count = 1,
                          .allow_expanded_dims = family->options.allow_expanded_dims,
                          .profile = options->profile,
                          .on_layer_output = options->on_layer_output,
                          .user = options->user};
    if (options->debug_folder) {
        model->debug_folder =
            ulna_graph_check(network, ulna_arena_text(&family->arena, options->debug_folder));
    }
    ulna_set_origin(network, NULL);
    optimizer->model = model;
    optimizer->network = network;
    optimizer->error = &family->error;
    optimizer->scratch.allocator = family->arena.allocator;
    ulna_begin_folding(optimizer);
    ulna_check_before_optimizing(optimizer);
    return ULNA_OK;
}

static ulna_status end(ulna_optimizer *optimizer, ulna_model **model, ulna_error *error) {
    const ulna_model_options *options = &optimizer->options;
    if (!ulna_optimizer_ok(optimizer)) {
        ulna_check_constants(optimizer);
    }
    ulna_quota_explain(optimizer->network->family->quota, optimizer->error->status,
                       optimizer->error);
    const ulna_status status = ulna_network_status(optimizer->network, error);
    if (status != ULNA_OK && options->on_message && !optimizer->has_told_errors) {
        options->on_message(options->user, ULNA_SEVERITY_ERROR, optimizer->error->message);
    }
    ulna_report *report = &optimizer->model->report;
    report->warnings = (const char *const *)optimizer->warnings.items;
    report->warning_count = optimizer->warnings.count;
    report->phases = (const ulna_phase *const *)optimizer->phases.items;
    report->phase_count = optimizer->phases.count;
    ulna_blob_release(optimizer->zeros);
    ulna_arena_free(&optimizer->scratch);
    ulna_arena_free(&optimizer->network->family->scratch);
    if (status == ULNA_OK && model) {
        *model = optimizer->model;
    } else {
        ulna_model_free(optimizer->model);
    }
    return status;
}

static ulna_status begin_on_copy(ulna_optimizer *optimizer, const ulna_network *network,
                                 const ulna_model_options *options, size_t size,
                                 ulna_error *error) {
    ULNA_TRY(ulna_read_struct(&optimizer->options, sizeof *options, options, size, error));
    ULNA_TRY(ulna_network_status(network, error));
    ULNA_TRY(ulna_graph_check_files(network, error));
    ulna_network *copy = NULL;
    ULNA_TRY(ulna_clone(network, &copy, error));
    return begin(optimizer, copy, error);
}

ulna_status ulna_optimize_sized(const ulna_network *network, const ulna_model_options *options,
                                size_t size, ulna_model **model, ulna_error *error) {
    *model = NULL;
    ulna_optimizer optimizer = {0};
    ULNA_TRY(begin_on_copy(&optimizer, network, options, size, error));
    run_phases(&optimizer, ULNA_COUNT_OF(phases));
    return end(&optimizer, model, error);
}

ulna_status ulna_model_load_sized(ulna_runtime *runtime, const char *path,
                                  const ulna_model_options *options, size_t size,
                                  ulna_model **model, ulna_error *error) {
    *model = NULL;
    ulna_optimizer optimizer = {0};
    ULNA_TRY(ulna_read_struct(&optimizer.options, sizeof *options, options, size, error));
    ulna_network *network = NULL;
    ULNA_TRY(ulna_network_read_file(runtime, path, NULL, &network, error));
    ULNA_TRY(begin(&optimizer, network, error));
    run_phases(&optimizer, ULNA_COUNT_OF(phases));
    return end(&optimizer, model, error);
}

ulna_status ulna_check_support_sized(const ulna_network *network, const ulna_model_options *options,
                                     size_t size, ulna_refusal_handler *refuse, void *user,
                                     ulna_error *error) {
    ulna_optimizer optimizer = {0};
    ULNA_TRY(begin_on_copy(&optimizer, network, options, size, error));
    run_phases(&optimizer, PHASES_BEFORE_PLACING);
    ulna_assign(&optimizer, optimizer.network, refuse, user);
    return end(&optimizer, NULL, error);
}

// Optimises the encoded network just as loading it will, so that the entries' keys match.
static ulna_status pack(const ulna_family *source, const ulna_model_options *options,
                        const ulna_blob *encoded, const char *path, ulna_error *error) {
    ulna_network *network = NULL;
    ULNA_TRY(ulna_network_read_memory(source->runtime, (ulna_bytes){encoded->data, encoded->size},
                                      NULL, &network, error));
    network->family->options = source->options;
    network->family->options.require_shapes = false; // simplifying made layers that nobody declared
    network->family->saved.unchecked = (ulna_bytes){0}; // it has never left this process
    ulna_list entries = {0};
    ulna_optimizer optimizer = {.options = *options, .packing = &entries};
    ULNA_TRY(begin(&optimizer, network, error));
    run_phases(&optimizer, PHASES_TO_PREPARE);
    if (ulna_optimizer_ok(&optimizer)) {
        ulna_error packed_for = {0};
        ulna_error_append(&packed_for, "Ulna %s", ulna_version());
        for (size_t i = 0; i < optimizer.model->provider_count; i++) {
            const ulna_provider *provider = optimizer.model->providers[i];
            if (provider->table->prepare || provider->table->rewrite) {
                ulna_error_append(&packed_for, "; %s: %s", provider->table->name,
                                  provider->device.identity);
            }
        }
        const ulna_packing packing = {entries, packed_for.message,
                                      ulna_digest_unpacked(&optimizer)};
        ulna_write_saved(path, encoded, &packing, optimizer.error);
    }
    for (size_t i = 0; i < entries.count; i++) {
        ulna_blob_release(((ulna_packed *)entries.items[i])->blob);
    }
    return end(&optimizer, NULL, error);
}

ulna_status ulna_compile_sized(const ulna_network *network, const ulna_model_options *options,
                               size_t size, const char *path, ulna_error *error) {
    ulna_optimizer optimizer = {0};
    ULNA_TRY(begin_on_copy(&optimizer, network, options, size, error));
    ulna_check_constants(&optimizer); // even with `keep_mapped`
    run_phases(&optimizer, PHASES_TO_SIMPLIFY);
    ulna_blob *encoded = NULL;
    optimizer.network->family->is_specialized = true;
    if (ulna_optimizer_ok(&optimizer)) {
        ulna_encode_network(optimizer.network, &encoded, optimizer.error);
    }
    ulna_status status = end(&optimizer, NULL, error);
    if (status == ULNA_OK && encoded) {
        optimizer.options.require_shapes = false;
        status = pack(network->family, &optimizer.options, encoded, path, error);
    }
    ulna_blob_release(encoded);
    return status;
}
