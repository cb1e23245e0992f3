// The services that backends call. The optimiser and the session define those of their stages.
#ifndef ULNA_MODEL_HOST_H
#define ULNA_MODEL_HOST_H

#include <ulna/backend.h>

ulna_host ulna_make_host(const ulna_runtime_options *options);

void ulna_views_mark(ulna_views *views, ulna_verdict verdict, const ulna_layer *const *layers,
                     size_t count, const char *reason);
void ulna_views_keep_rest(ulna_views *views);
void ulna_views_fuse(ulna_views *views, const ulna_layer *const *layers, size_t count,
                     const char *kind);
const ulna_subgraph *ulna_views_view(ulna_views *views, const ulna_layer *const *layers,
                                     size_t count);
ulna_network *ulna_views_scratch_network(ulna_views *views);
void ulna_views_substitute(ulna_views *views, const ulna_subgraph *old, ulna_network *replacement);
ulna_bytes ulna_views_cache_load(ulna_views *views, const ulna_subgraph *subgraph);
void ulna_views_cache_store(ulna_views *views, const ulna_subgraph *subgraph, ulna_bytes bytes);
void ulna_views_warn(ulna_views *views, const char *message);

void *ulna_reserve_prepared(ulna_prepared *prepared, size_t size);

void *ulna_reserve_step(ulna_step *step, size_t size);
ulna_status ulna_size_step_output(ulna_step *step, size_t index, const ulna_shape *shape,
                                  ulna_error *error);

#endif
