// The pipeline from a network to a model, and the public calls that start it.
#include "graph/subgraph.h"
#include "optimize/fold.h"
#include "optimize/placement/cache.h"
#include "optimize/placement/placement.h"
#include "os/clock.h"
#include "os/float_mode.h"

void ulna_tell(ulna_optimizer *optimizer, ulna_severity severity, const char *message) {
    optimizer->has_told_errors |= severity == ULNA_SEVERITY_ERROR;
    const ulna_model_options *options = &optimizer->options;
    if (options->on_message && !optimizer->signature) {
        options->on_message(options->user, severity, message);
    } else if (options->on_message && severity == ULNA_SEVERITY_WARNING) { // errors come on use
        char text[ULNA_MESSAGE_SIZE];
        (void)snprintf(text, sizeof text, "signature '%s': %s", optimizer->signature, message);
        options->on_message(options->user, severity, text);
    }
}

const char *ulna_warn(ulna_optimizer *optimizer, const char *format, ...) {
    char text[ULNA_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *kept = ulna_graph_text(optimizer->network, text);
    ulna_graph_append(optimizer->network, &optimizer->warnings, kept);
    ulna_tell(optimizer, ULNA_SEVERITY_WARNING, text);
    return kept;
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

// Shapes come first, since a backend that needs them static says nothing of types without them.
static void adapt_to_backends(ulna_optimizer *optimizer) {
    ulna_branch_on_usual_shapes(optimizer);
    ulna_reduce_precision(optimizer);
    if (ulna_has_plug_ins(optimizer)) {
        ulna_reencode_bytes(optimizer, optimizer->network);
    }
}

static void place(ulna_optimizer *optimizer) {
    ulna_mark_denormals(optimizer);
    ulna_drop_idle_branch(optimizer);
    ulna_place(optimizer);
    ulna_warn_of_slow_path(optimizer);
}

static void join_edges(ulna_optimizer *optimizer) {
    ulna_join_edges(optimizer, optimizer->network);
}

static const struct {
    const char *name;
    void (*run)(ulna_optimizer *optimizer);
} phases[] = {
    [ULNA_PHASE_OPEN] = {"open backends", ulna_open_providers},
    [ULNA_PHASE_VERIFY] = {"verify", ulna_verify},
    [ULNA_PHASE_SIMPLIFY] = {"simplify", simplify},
    [ULNA_PHASE_PRECISION] = {"reduce precision", adapt_to_backends},
    [ULNA_PHASE_PLACE] = {"assign, rewrite and prepare", place},
    [ULNA_PHASE_JOIN] = {"join edges", join_edges},
    [ULNA_PHASE_FINISH] = {"finish", ulna_finish},
};

void ulna_run_phases(ulna_optimizer *optimizer, ulna_phase_id from, ulna_phase_id last) {
    for (size_t i = from; i <= last && ulna_optimizer_ok(optimizer); i++) {
        const uint64_t start = ulna_nanoseconds();
        phases[i].run(optimizer);
        if (optimizer->options.profile) {
            const ulna_phase phase = {phases[i].name, ulna_nanoseconds() - start};
            ulna_graph_append(optimizer->network, &optimizer->phases,
                              ulna_graph_copy(optimizer->network, &phase, sizeof phase));
        }
    }
}

bool ulna_make_model(ulna_optimizer *optimizer, ulna_network *network) {
    ulna_model *model = ULNA_GRAPH_NEW(network, ulna_model, 1);
    if (!model) {
        return false;
    }
    const ulna_model_options *options = &optimizer->options;
    ulna_family *family = network->family;
    family->options.allow_expanded_dims |= options->allow_expanded_dims;
    family->options.require_shapes |= options->require_shapes;
    *model = (ulna_model){.network = network,
                          .runtime = family->runtime,
                          .first = optimizer->first ? optimizer->first->model : model,
                          .owners = 1,
                          .store.shared.arena = &family->arena,
                          .memory_count = 1,
                          .allow_expanded_dims = family->options.allow_expanded_dims,
                          .profile = options->profile,
                          .shows_outputs = options->on_layer_output || options->debug_folder,
                          .on_layer_output = options->on_layer_output,
                          .user = options->user};
    if (options->debug_folder) {
        model->debug_folder = ulna_graph_text(network, options->debug_folder);
    }
    ulna_set_origin(network, NULL);
    optimizer->model = model;
    optimizer->network = network;
    optimizer->error = &family->error;
    optimizer->scratch.allocator = family->arena.allocator;
    optimizer->saved = ulna_saved_of(network);
    ulna_begin_folding(optimizer);
    ulna_check_before_optimizing(optimizer);
    return true;
}

ulna_status ulna_begin_optimizing(ulna_optimizer *optimizer, ulna_network *network,
                                  ulna_error *error) {
    if (ulna_make_model(optimizer, network)) {
        optimizer->callers_float_mode = ulna_swap_float_mode(ULNA_IEEE_FLOAT_MODE);
        return ULNA_OK;
    }
    const ulna_status status = ulna_network_status(network, error);
    ulna_network_free(network);
    return status;
}

void ulna_close_optimizer(ulna_optimizer *optimizer) {
    if (!ulna_optimizer_ok(optimizer)) {
        ulna_check_constants(optimizer);
    }
    for (size_t i = 0; i < optimizer->other_count; i++) {
        if (optimizer->others[i].model) {
            ulna_close_optimizer(&optimizer->others[i]);
        }
    }
    for (size_t i = 0; i < optimizer->compiled.count; i++) {
        ulna_store_release(optimizer->compiled.items[i]);
    }
    if (optimizer->pool && !optimizer->first) {
        ulna_release_blobs(&optimizer->pool->blobs);
    }
    ulna_report *report = &optimizer->model->report;
    report->warnings = (const char *const *)optimizer->warnings.items;
    report->warning_count = optimizer->warnings.count;
    report->phases = (const ulna_phase *const *)optimizer->phases.items;
    report->phase_count = optimizer->phases.count;
    ulna_blob_release(optimizer->zeros);
    ulna_arena_free(&optimizer->scratch);
    ulna_arena_free(&optimizer->network->family->scratch);
}

ulna_status ulna_end_optimizing(ulna_optimizer *optimizer, ulna_model **model, ulna_error *error) {
    ulna_close_optimizer(optimizer);
    ulna_swap_float_mode(optimizer->callers_float_mode);
    ulna_quota_explain(optimizer->network->family->quota, optimizer->error->status,
                       optimizer->error);
    const ulna_status status = ulna_network_status(optimizer->network, error);
    if (status != ULNA_OK && !optimizer->has_told_errors) {
        ulna_tell(optimizer, ULNA_SEVERITY_ERROR, optimizer->error->message);
    }
    if (status == ULNA_OK && model) {
        *model = optimizer->model;
    } else {
        ulna_model_free(optimizer->model);
    }
    return status;
}

ulna_status ulna_begin_on_copy(ulna_optimizer *optimizer, const ulna_network *network,
                               const ulna_model_options *options, size_t size, ulna_error *error) {
    ULNA_TRY(ulna_read_struct(&optimizer->options, sizeof *options, options, size, error));
    ULNA_TRY(ulna_network_status(network, error));
    ULNA_TRY(ulna_graph_check_files(network, error));
    ulna_network *copy = NULL;
    const uint64_t callers_float_mode = ulna_swap_float_mode(ULNA_IEEE_FLOAT_MODE);
    const ulna_status status = ulna_clone(network, &copy, error); // which checks scales again
    ulna_swap_float_mode(callers_float_mode);
    ULNA_TRY(status);
    return ulna_begin_optimizing(optimizer, copy, error);
}

ulna_status ulna_optimize_sized(const ulna_network *network, const ulna_model_options *options,
                                size_t size, ulna_model **model, ulna_error *error) {
    *model = NULL;
    ulna_optimizer optimizer = {0};
    ULNA_TRY(ulna_begin_on_copy(&optimizer, network, options, size, error));
    ulna_optimize_signatures(&optimizer, ULNA_PHASE_FINISH);
    return ulna_end_optimizing(&optimizer, model, error);
}

ulna_status ulna_check_support_sized(const ulna_network *network, const ulna_model_options *options,
                                     size_t size, ulna_refusal_handler *refuse, void *user,
                                     ulna_error *error) {
    ulna_optimizer optimizer = {0};
    ULNA_TRY(ulna_begin_on_copy(&optimizer, network, options, size, error));
    ulna_run_phases(&optimizer, ULNA_PHASE_OPEN, ULNA_PHASE_PRECISION);
    ulna_drop_idle_branch(&optimizer);
    ulna_assign(&optimizer, optimizer.network, refuse, user);
    ulna_warn_of_slow_path(&optimizer);
    return ulna_end_optimizing(&optimizer, NULL, error);
}
