// Joins each float32 matrix layer with the element-wise layers that its kernel can apply, and
// layers on large images into pipelines.
#include "backends/cpu/fusing.h"
#include "backends/cpu/matrix/kinds.h"
#include "backends/cpu/matrix/pipeline.h"

// Each one makes a thread recompute more rows where it takes up a band.
#define MOST_LATER_WINDOWS 2

// The kind that would run the layer by itself, if it is one that runs units.
static const cpu_kind *kind_of(const cpu_fuser *fuser, const ulna_layer *layer) {
    for (const cpu_kind *const *kind = ulna_cpu_matrix_kinds; *kind; kind++) {
        if ((*kind)->op == layer->op && layer->op != ULNA_OP_FUSED &&
            (*kind)->supports(fuser->model, layer, NULL) == ULNA_OK) {
            const bool is_narrow =
                layer->op == ULNA_OP_MATMUL && layer->inputs[1]->type != ULNA_FLOAT32;
            const bool runs_units = *kind != &ulna_cpu_matmul && !layer->inputs[0]->is_constant;
            return runs_units && !is_narrow ? *kind : NULL;
        }
    }
    return NULL;
}

static bool is_likely_to_match(const cpu_unit *unit) {
    return !unit->residual ||
           ulna_shape_equal(&unit->residual->shape, &unit->layers[0]->outputs[0]->shape);
}

static cpu_unit longest_unit(const cpu_fuser *fuser, const ulna_layer *head) {
    cpu_unit unit = ulna_cpu_begin_unit(head);
    for (cpu_unit longer = unit;; unit = longer) {
        const ulna_layer *next = ulna_cpu_sole_reader(fuser, unit.result);
        if (!next || !ulna_cpu_extend_unit(&longer, next) || !is_likely_to_match(&longer)) {
            return unit;
        }
    }
}

static void take_source(const cpu_fuser *fuser, cpu_source *source) {
    for (const ulna_tensor *x = source->parts[0]; x->reader_count == 1 &&
                                                  ulna_cpu_is_free(fuser, x->producer) &&
                                                  ulna_cpu_extend_source(source, x->producer);) {
        x = source->parts[0];
    }
}

// Returns how many there are.
static size_t list_layers(const cpu_unit *unit, const ulna_layer **layers) {
    const size_t before = unit->source.layer_count;
    for (size_t i = 0; i < cpu_unit_size(unit); i++) {
        layers[i] = i < before ? unit->source.layers[i] : unit->layers[i - before];
    }
    return cpu_unit_size(unit);
}

static bool is_window(cpu_role role) {
    return role == CPU_DEPTHWISE || role == CPU_MAX_POOL;
}

// An image of unknown size counts as large.
static bool reads_more_than(size_t bytes, const ulna_layer *head) {
    const cpu_geometry g = ulna_cpu_geometry(head);
    const size_t floats = ulna_size_mul(g.y.input * g.x.input, g.channels);
    return floats == 0 || floats > bytes / sizeof(float);
}

// A layer joins if its input would crowd the cache, which takes less beside a window, whose kernel
// cannot hide the wait. So does the 1x1 convolution after a depthwise one that has joined, since
// that costs no rows computed twice.
static bool is_worth_joining(const cpu_model *model, const cpu_pipeline *pipeline,
                             const ulna_layer *next) {
    const cpu_role role = ulna_cpu_role(model, next);
    size_t windows = is_window(role);
    for (size_t i = 1; i < pipeline->count; i++) {
        windows += is_window(pipeline->stages[i].role);
    }
    const bool after_window = is_window(pipeline->stages[pipeline->count - 1].role);
    const bool projects = role == CPU_POINTWISE && pipeline->count > 1 && after_window;
    const size_t crowding = model->cache_size / (after_window || is_window(role) ? 4 : 1);
    return role != CPU_NO_STAGE && windows <= MOST_LATER_WINDOWS &&
           (projects || reads_more_than(crowding, next));
}

// A 1x1 convolution that widens a tensor for a window does better in that window's pipeline.
static bool ends_badly(const cpu_fuser *fuser, const cpu_pipeline *pipeline) {
    const cpu_stage *last = &pipeline->stages[pipeline->count - 1];
    const ulna_layer *next = ulna_cpu_sole_reader(fuser, last->unit.result);
    const cpu_geometry g = ulna_cpu_geometry(last->unit.layers[0]);
    return last->role == CPU_POINTWISE && g.outputs > g.channels && !last->unit.residual && next &&
           is_window(ulna_cpu_role(fuser->model, next)) &&
           reads_more_than(fuser->model->cache_size / 4, next);
}

static cpu_pipeline longest_pipeline(const cpu_fuser *fuser, const cpu_unit *first) {
    const cpu_model *model = fuser->model;
    cpu_pipeline best = {0};
    cpu_pipeline pipeline = {0};
    for (cpu_unit unit = *first; ulna_cpu_add_stage(model, &pipeline, &unit);) {
        if (pipeline.packed_count * sizeof(float) > model->cache_size / 3) {
            break;
        }
        best = ends_badly(fuser, &pipeline) ? best : pipeline;
        const ulna_layer *next = ulna_cpu_sole_reader(fuser, unit.result);
        if (!next || !is_worth_joining(model, &pipeline, next)) {
            break;
        }
        unit = longest_unit(fuser, next);
    }
    return best;
}

static bool fuse_pipeline(cpu_fuser *fuser, const cpu_unit *first) {
    const cpu_pipeline pipeline = longest_pipeline(fuser, first);
    if (pipeline.count < 2) {
        return false;
    }
    const ulna_layer *layers[CPU_SOURCE_MAX_LAYERS + (CPU_MAX_STAGES * CPU_UNIT_MAX_LAYERS)];
    size_t count = 0;
    for (size_t stage = 0; stage < pipeline.count; stage++) {
        count += list_layers(&pipeline.stages[stage].unit, layers + count);
    }
    ulna_cpu_fuse(fuser, layers, count, &ulna_cpu_pipeline);
    return true;
}

void ulna_cpu_fuse_matrix(cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_kind *kind = kind_of(fuser, layer);
    if (!kind) {
        return;
    }
    cpu_unit unit = longest_unit(fuser, layer);
    if (kind == &ulna_cpu_conv && ulna_cpu_geometry(layer).groups == 1) {
        take_source(fuser, &unit.source);
    }
    const bool may_start_pipeline = kind == &ulna_cpu_conv || kind == &ulna_cpu_depthwise;
    if (!(may_start_pipeline && fuse_pipeline(fuser, &unit)) && cpu_unit_size(&unit) > 1) {
        const ulna_layer *layers[CPU_SOURCE_MAX_LAYERS + CPU_UNIT_MAX_LAYERS];
        ulna_cpu_fuse(fuser, layers, list_layers(&unit, layers), kind);
    }
}
