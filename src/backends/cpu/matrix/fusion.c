// Joins each float32 matrix layer with the element-wise layers that its kernel can apply.
#include "backends/cpu/fusing.h"
#include "backends/cpu/matrix/kinds.h"
#include "backends/cpu/matrix/unit.h"

// The kind that would run the layer by itself, if it is one that runs units.
static const cpu_kind *kind_of(const cpu_fuser *fuser, const ulna_layer *layer) {
    for (const cpu_kind *const *kind = ulna_cpu_matrix_kinds; *kind; kind++) {
        if ((*kind)->op == layer->op && (*kind)->supports(fuser->model, layer, NULL) == ULNA_OK) {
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

void ulna_cpu_fuse_matrix(cpu_fuser *fuser, const ulna_layer *layer) {
    const cpu_kind *kind = kind_of(fuser, layer);
    if (!kind) {
        return;
    }
    const cpu_unit unit = longest_unit(fuser, layer);
    if (unit.layer_count > 1) {
        ulna_cpu_fuse(fuser, unit.layers, unit.layer_count, kind);
    }
}
