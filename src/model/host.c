#include "model/host.h"

#include "graph/infer.h"

static ulna_status evaluate(const ulna_host *host, const ulna_layer *layer, ulna_error *error) {
    return ulna_evaluate(layer, &host->allocator, error);
}

ulna_host ulna_make_host(const ulna_runtime_options *options) {
    return (ulna_host){
        .major = ULNA_BACKEND_MAJOR,
        .minor = ULNA_BACKEND_MINOR,
        .allocator = options->allocator,
        .on_thread_start = options->on_thread_start,
        .user = options->user,
        .max_layer_work = options->max_layer_work,
        .layer_kind = ulna_layer_kind,
        .evaluate = evaluate,
        .mark = ulna_views_mark,
        .keep_rest = ulna_views_keep_rest,
        .fuse = ulna_views_fuse,
        .view = ulna_views_view,
        .scratch_network = ulna_views_scratch_network,
        .add_input = ulna_add_input,
        .add_constant = ulna_add_constant,
        .add_layer = ulna_add_layer,
        .encode_as = ulna_encode_as,
        .add_output = ulna_add_output,
        .substitute = ulna_views_substitute,
        .cache_load = ulna_views_cache_load,
        .cache_store = ulna_views_cache_store,
        .warn = ulna_views_warn,
        .reserve_prepared = ulna_reserve_prepared,
        .reserve_step = ulna_reserve_step,
        .size_output = ulna_size_step_output,
    };
}
