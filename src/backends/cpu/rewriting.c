// Shows a partition's layers to the rules that fuse them.
#include "backends/cpu/conv/pipeline.h"
#include "backends/cpu/gemm/shared_input.h"
#include "backends/cpu/registry.h"
#include "backends/cpu/stages.h"

typedef void fusion_rule(cpu_fuser *fuser, const ulna_layer *layer);

// A pipeline if one starts here, or else the layer with its prologue and epilogue.
static void fuse_around_head(cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_implementation *implementation = ulna_cpu_choose(fuser->model, layer, NULL);
    if (!implementation || !implementation->fusion ||
        !ulna_cpu_packs_constants(implementation, layer)) {
        return;
    }
    const cpu_group group = ulna_cpu_grow_group(fuser, layer, implementation->fusion);
    const ulna_layer *layers[CPU_MAX_GROUP_LAYERS];
    const size_t count = ulna_cpu_list_group(&group, layers);
    if (!ulna_cpu_fuse_pipeline(fuser, implementation, &group) && count > 1) {
        ulna_cpu_fuse(fuser, layers, count, implementation);
    }
}

// Each list ends with NULL, and has a pass in which its rules are shown every layer that is still
// free, in running order. Preprocessing and then heads go first, so that they have the first claim
// on the layers around them.
enum { PASSES = 3, MOST_RULES = 8 };
static fusion_rule *const rules[PASSES][MOST_RULES] = {
    {ulna_cpu_fuse_preprocessing},
    {ulna_cpu_fuse_sharers, fuse_around_head, ulna_cpu_fuse_table, ulna_cpu_fuse_resize,
     ulna_cpu_fuse_indexes},
    {ulna_cpu_fuse_window, ulna_cpu_fuse_interleave, ulna_cpu_fuse_planes,
     ulna_cpu_fuse_depth_blocks, ulna_cpu_fuse_scatter, ulna_cpu_fuse_rotate_half},
};

ulna_status ulna_cpu_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                             ulna_error *error) {
    cpu_fuser fuser = {model, subgraph, views};
    const ulna_host *host = fuser.model->host;
    fuser.taken = ulna_allocate_zeroed(&host->allocator, subgraph->layer_count, sizeof(bool));
    ULNA_NEED_MEMORY(fuser.taken, error);
    for (size_t pass = 0; pass < PASSES; pass++) {
        for (size_t i = 0; i < subgraph->layer_count; i++) {
            for (fusion_rule *const *rule = rules[pass]; *rule && !fuser.taken[i]; rule++) {
                (*rule)(&fuser, subgraph->layers[i]);
            }
        }
    }
    for (size_t i = subgraph->layer_count; i-- > 0;) { // chains grow from their ends
        if (!fuser.taken[i]) {
            ulna_cpu_fuse_chain(&fuser, subgraph->layers[i]);
        }
    }
    host->keep_rest(views);
    ulna_release(&host->allocator, fuser.taken);
    return ULNA_OK;
}
