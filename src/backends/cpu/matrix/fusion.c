// Joins each float32 matrix layer with the element-wise layers that its kernel can apply.
#include "backends/cpu/fusing.h"
#include "backends/cpu/matrix/bottleneck.h"
#include "backends/cpu/matrix/kinds.h"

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

// The unit of that kind which alone reads another's result; it has no layers if there is none.
static cpu_unit unit_after(const cpu_fuser *fuser, const cpu_unit *unit, const cpu_kind *kind) {
    const ulna_layer *next = ulna_cpu_sole_reader(fuser, unit->result);
    return next && kind_of(fuser, next) == kind ? longest_unit(fuser, next) : (cpu_unit){0};
}

// A convolution between two depthwise ones goes with the later if it widens the tensor.
static bool expands_next(const cpu_fuser *fuser, const cpu_unit *unit) {
    const ulna_shape *weights = &unit->layers[0]->inputs[1]->shape;
    return (int64_t)unit->columns > weights->dims[weights->rank - 1] &&
           unit_after(fuser, unit, &ulna_cpu_depthwise).layer_count;
}

static bool fuse_bottleneck(cpu_fuser *fuser, const cpu_unit *first, const cpu_kind *kind) {
    cpu_bottleneck units = {.depthwise = *first};
    if (kind == &ulna_cpu_conv) {
        units = (cpu_bottleneck){*first, unit_after(fuser, first, &ulna_cpu_depthwise)};
        if (!units.depthwise.layer_count ||
            !ulna_cpu_can_expand(fuser->model, first, &units.depthwise)) {
            return false;
        }
    }
    const cpu_unit next = unit_after(fuser, &units.depthwise, &ulna_cpu_conv);
    if (next.layer_count && ulna_cpu_can_project(fuser->model, &units.depthwise, &next) &&
        !expands_next(fuser, &next)) {
        units.project = next;
    }
    if ((!units.expand.layer_count && !units.project.layer_count) || units.depthwise.residual ||
        !ulna_cpu_bottleneck_pays(fuser->model, &units)) {
        return false;
    }
    const cpu_unit *parts[] = {&units.expand, &units.depthwise, &units.project};
    const ulna_layer *layers[3 * CPU_UNIT_MAX_LAYERS];
    size_t count = 0;
    for (size_t part = 0; part < ULNA_COUNT_OF(parts); part++) {
        for (size_t i = 0; i < parts[part]->layer_count; i++) {
            layers[count++] = parts[part]->layers[i];
        }
    }
    ulna_cpu_fuse(fuser, layers, count, &ulna_cpu_bottleneck);
    return true;
}

void ulna_cpu_fuse_matrix(cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_kind *kind = kind_of(fuser, layer);
    if (!kind) {
        return;
    }
    const cpu_unit unit = longest_unit(fuser, layer);
    const bool may_start_bottleneck = kind == &ulna_cpu_conv || kind == &ulna_cpu_depthwise;
    if (!(may_start_bottleneck && fuse_bottleneck(fuser, &unit, kind)) && unit.layer_count > 1) {
        ulna_cpu_fuse(fuser, unit.layers, unit.layer_count, kind);
    }
}
