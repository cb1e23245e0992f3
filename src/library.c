// The top layer. It makes a runtime, through which the layers below reach what is above them: the
// operators, the services that backends call, and the backends themselves.
#include "optimize/placement/views.h"
#include "runtime/plan.h"

extern const ulna_backend *const ulna_builtin_backends[]; // ends with NULL

static const ulna_op_table ops = {
    .lookup = ulna_op_lookup,
    .name = ulna_op_name,
    .layer_kind = ulna_layer_kind,
    .error_in_layer = ulna_error_in_layer,
    .evaluate_early = ulna_evaluate_early,
};

static ulna_status evaluate(const ulna_host *host, const ulna_layer *layer, ulna_error *error) {
    return ulna_evaluate(layer, &host->allocator, error);
}

static ulna_host make_host(const ulna_runtime_options *options) {
    return (ulna_host){
        .major = ULNA_BACKEND_MAJOR,
        .minor = ULNA_BACKEND_MINOR,
        .allocator = options->allocator,
        .on_thread_start = options->on_thread_start,
        .user = options->user,
        .max_layer_work = options->max_layer_work,
        .layer_kind = ulna_layer_kind,
        .evaluate = evaluate,
        .add_input = ulna_add_input,
        .add_constant = ulna_add_constant,
        .add_layer = ulna_add_layer,
        .encode_as = ulna_encode_as,
        .add_output = ulna_add_output,
        .reserve_prepared = ulna_reserve_prepared,
        .reserve_step = ulna_reserve_step,
        .size_output = ulna_size_step_output,
    };
}

static ulna_status fill_defaults(ulna_runtime_options *options, ulna_error *error) {
    if (!options->allocator.allocate != !options->allocator.release) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "an allocator needs both of its functions");
    }
    options->allocator = options->allocator.allocate ? options->allocator : ulna_default_allocator;
    const struct {
        uint64_t *limit, initial;
    } limits[] = {
        {&options->max_model_bytes, (uint64_t)64 << 30},
        {&options->max_session_bytes, (uint64_t)16 << 30},
        {&options->max_layers, (uint64_t)1 << 20},
        {&options->max_nesting, 16},
        {&options->max_layer_work, (uint64_t)1 << 42},
        {&options->max_loop_ms, (uint64_t)10 * 60 * 1000},
        {&options->max_fold_bytes, (uint64_t)64 << 20},
        {&options->max_fold_work, (uint64_t)1 << 32},
    };
    for (size_t i = 0; i < ULNA_COUNT_OF(limits); i++) {
        *limits[i].limit = *limits[i].limit ? *limits[i].limit : limits[i].initial;
    }
    return ULNA_OK;
}

ulna_status ulna_runtime_create_sized(const ulna_runtime_options *options, size_t size,
                                      ulna_runtime **runtime, ulna_error *error) {
    *runtime = NULL;
    ulna_runtime_options given;
    ULNA_TRY(ulna_read_struct(&given, sizeof given, options, size, error));
    ULNA_TRY(fill_defaults(&given, error));
    ulna_runtime *made = ulna_allocate_zeroed(&given.allocator, 1, sizeof *made);
    ULNA_NEED_MEMORY(made, error);
    made->context =
        (ulna_context){.options = given, .ops = &ops, .owners = 1, .destroy = ulna_destroy_runtime};
    made->host = make_host(&given);
    ulna_offer_views(&made->host);
    made->arena.allocator = &made->context.options.allocator;
    for (const ulna_backend *const *backend = ulna_builtin_backends; *backend; backend++) {
        const ulna_status status = ulna_runtime_add_backend(made, *backend, error);
        if (status != ULNA_OK) {
            ulna_runtime_free(made);
            return status;
        }
        ulna_registered *added = made->backends.items[made->backends.count - 1];
        added->is_built_in = true;
    }
    *runtime = made;
    return ULNA_OK;
}
