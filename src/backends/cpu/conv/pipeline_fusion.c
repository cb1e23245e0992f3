// Decides which layers are worth joining into a pipeline.
#include "backends/cpu/conv/pipeline.h"
#include "backends/cpu/registry.h"

// Each one makes a thread recompute more rows where it takes up a band.
#define MOST_LATER_WINDOWS 2

// An image of unknown size counts as large.
static bool reads_more_than(size_t bytes, const ulna_layer *head) {
    const cpu_geometry g = ulna_cpu_geometry(head);
    return cpu_image_elements(&g) == 0 || cpu_image_elements(&g) > bytes / sizeof(float);
}

// A GEMM prefetches its input, so only one that overflows the cache slows it. A window's kernel
// cannot hide the wait, which starts at about a quarter of that.
static size_t crowding_size(const cpu_model *model, bool beside_window) {
    return beside_window ? model->cache_size / 4 : model->cache_size;
}

// A layer joins if its input would crowd the cache. So does the 1x1 convolution after a window that
// has joined, since that costs no rows computed twice.
static bool is_worth_joining(const cpu_model *model, const cpu_pipeline *pipeline,
                             const ulna_layer *next, cpu_role role) {
    size_t windows = cpu_role_is_window(role);
    for (size_t i = 1; i < pipeline->count; i++) {
        windows += cpu_role_is_window(pipeline->stages[i].role);
    }
    const bool after_window = cpu_role_is_window(pipeline->stages[pipeline->count - 1].role);
    const bool projects = role == CPU_POINTWISE && pipeline->count > 1 && after_window;
    return role != CPU_NO_STAGE && windows <= MOST_LATER_WINDOWS &&
           (projects ||
            reads_more_than(crowding_size(model, after_window || cpu_role_is_window(role)), next));
}

// A 1x1 convolution that widens a tensor for a window does better in that window's pipeline.
static bool ends_badly(const cpu_model *model, const cpu_stage *last, const ulna_layer *next,
                       cpu_role role) {
    const cpu_geometry g = ulna_cpu_geometry(last->group.head);
    return last->role == CPU_POINTWISE && g.outputs > g.channels &&
           !last->group.epilogue.residual && cpu_role_is_window(role) &&
           reads_more_than(crowding_size(model, true), next);
}

// Returns how many of its stages are best. Their weights may take a third of the cache.
static size_t grow(const cpu_fuser *fuser, cpu_group group, cpu_pipeline *pipeline) {
    const cpu_model *model = fuser->model;
    size_t best = 0;
    while (ulna_cpu_add_stage(model, pipeline, &group) &&
           pipeline->packed_size <= model->cache_size / 3) {
        const ulna_layer *next = ulna_cpu_sole_reader(fuser, group.epilogue.result);
        const cpu_role role = next ? ulna_cpu_role(model, next) : CPU_NO_STAGE;
        best = ends_badly(model, &pipeline->stages[pipeline->count - 1], next, role)
                   ? best
                   : pipeline->count;
        if (!is_worth_joining(model, pipeline, next, role)) {
            break;
        }
        group = ulna_cpu_grow_group(fuser, next,
                                    ulna_cpu_role_fusion(role) & ~(unsigned)CPU_FUSES_PROLOGUE);
    }
    return best;
}

bool ulna_cpu_fuse_pipeline(cpu_fuser *fuser, const cpu_implementation *implementation,
                            const cpu_group *first) {
    if (implementation != &ulna_cpu_gemm && implementation != &ulna_cpu_depthwise_f32) {
        return false;
    }
    cpu_pipeline pipeline;
    pipeline.count = pipeline.packed_size = 0;
    const size_t stages = grow(fuser, *first, &pipeline);
    if (stages < 2) {
        return false;
    }
    const ulna_layer *layers[CPU_MAX_STAGES * CPU_MAX_GROUP_LAYERS];
    size_t count = 0;
    for (size_t i = 0; i < stages; i++) {
        count += ulna_cpu_list_group(&pipeline.stages[i].group, layers + count);
    }
    ulna_cpu_fuse(fuser, layers, count, &ulna_cpu_pipeline);
    return true;
}
