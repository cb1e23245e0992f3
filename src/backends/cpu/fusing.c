// Shows a partition's layers to each family's fusion rules.
#include "backends/cpu/fusing.h"

#include "backends/cpu/stages.h"

bool ulna_cpu_is_free(const cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_subgraph *subgraph = fuser->subgraph;
    return layer && layer->index < subgraph->layer_count &&
           subgraph->layers[layer->index] == layer && !fuser->taken[layer->index];
}

const ulna_layer *ulna_cpu_sole_reader(const cpu_fuser *fuser, const ulna_tensor *tensor) {
    const bool sole = tensor->reader_count == 1 && ulna_cpu_is_free(fuser, tensor->reader);
    return sole ? tensor->reader : NULL;
}

void ulna_cpu_fuse(cpu_fuser *fuser, const ulna_layer *const *layers, size_t count,
                   const cpu_kind *kind) {
    for (size_t i = 0; i < count; i++) {
        fuser->taken[layers[i]->index] = true;
    }
    fuser->model->host->fuse(fuser->views, layers, count, kind->name);
}

ulna_status ulna_cpu_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                             ulna_error *error) {
    void (*const rules[])(cpu_fuser *, const ulna_layer *) = {
        ulna_cpu_fuse_integer, ulna_cpu_fuse_matrix, ulna_cpu_fuse_general};
    cpu_fuser fuser = {model, subgraph, views};
    const ulna_host *host = fuser.model->host;
    fuser.taken = ulna_allocate_zeroed(&host->allocator, subgraph->layer_count, sizeof(bool));
    if (!fuser.taken) {
        return ulna_out_of_memory(error);
    }
    for (size_t rule = 0; rule < ULNA_COUNT_OF(rules); rule++) {
        for (size_t i = 0; i < subgraph->layer_count; i++) {
            if (!fuser.taken[i]) {
                rules[rule](&fuser, subgraph->layers[i]);
            }
        }
    }
    host->keep_rest(views);
    ulna_release(&host->allocator, fuser.taken);
    return ULNA_OK;
}
