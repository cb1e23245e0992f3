// Which layers can form a pipeline, and how it is packed.
#include "backends/cpu/matrix/pipeline.h"

#include "backends/cpu/matrix/dense.h"
#include "backends/cpu/matrix/depthwise.h"
#include "backends/cpu/matrix/kinds.h"

#include <ulna/ops/pooling.h>

#define MAX_POOL_TAPS 8

static bool is_small_max_pool(const ulna_layer *layer) {
    const ulna_pool_desc *desc = layer->desc;
    return desc->function == ULNA_POOL_MAX && !desc->global && layer->inputs[0]->shape.rank == 4 &&
           layer->inputs[0]->shape.dims[3] > 0 && layer->inputs[0]->type == ULNA_FLOAT32 &&
           layer->outputs[0]->type == ULNA_FLOAT32 && desc->size[0] <= MAX_POOL_TAPS &&
           desc->size[1] <= MAX_POOL_TAPS && ulna_cpu_supports_window(layer, NULL) == ULNA_OK;
}

cpu_role ulna_cpu_role(const cpu_model *model, const ulna_layer *head) {
    if (head->op == ULNA_OP_POOL) {
        return is_small_max_pool(head) ? CPU_MAX_POOL : CPU_NO_STAGE;
    }
    if (head->op != ULNA_OP_CONV || ulna_cpu_conv.supports(model, head, NULL) != ULNA_OK ||
        head->inputs[1]->shape.rank != 4) {
        return CPU_NO_STAGE;
    }
    if (ulna_cpu_depthwise.supports(model, head, NULL) == ULNA_OK) {
        return CPU_DEPTHWISE;
    }
    if (ulna_cpu_geometry(head).groups > 1) {
        return CPU_NO_STAGE;
    }
    return ulna_cpu_is_pointwise(head) ? CPU_POINTWISE : CPU_ANY_CONV;
}

static const cpu_packer *packer_of(cpu_role role) {
    return role == CPU_DEPTHWISE ? &ulna_cpu_depthwise_packer : &ulna_cpu_dense_packer;
}

static bool can_follow(const cpu_pipeline *pipeline, const cpu_unit *unit, cpu_role role) {
    const ulna_tensor *input = unit->layers[0]->inputs[0];
    if (pipeline->count == 0) {
        return !input->is_constant && !(unit->source.layer_count && role == CPU_DEPTHWISE);
    }
    const cpu_unit *last = &pipeline->stages[pipeline->count - 1].unit;
    return pipeline->count < CPU_MAX_STAGES && role != CPU_ANY_CONV && !last->residual &&
           !unit->source.layer_count && input == last->result;
}

static bool may_broadcast(const cpu_unit *unit) {
    return unit->residual &&
           !(ulna_shape_is_known(&unit->residual->shape) &&
             ulna_shape_equal(&unit->residual->shape, &unit->layers[0]->outputs[0]->shape));
}

bool ulna_cpu_add_stage(const cpu_model *model, cpu_pipeline *pipeline, const cpu_unit *unit) {
    const cpu_role role = ulna_cpu_role(model, unit->layers[0]);
    if (role == CPU_NO_STAGE || !can_follow(pipeline, unit, role) || may_broadcast(unit)) {
        return false;
    }
    pipeline->stages[pipeline->count++] = (cpu_stage){role, *unit, pipeline->packed_count};
    if (role != CPU_MAX_POOL) {
        pipeline->packed_count += ulna_cpu_packed_count(model, unit, packer_of(role));
    }
    return true;
}

cpu_pipeline ulna_cpu_read_pipeline(const cpu_model *model, const ulna_layer *layer) {
    const ulna_subgraph *body = layer->body;
    cpu_pipeline pipeline = {0};
    size_t position = 0;
    while (position < body->layer_count) {
        const cpu_unit unit = ulna_cpu_read_unit(layer, position);
        if (!unit.layer_count || !ulna_cpu_add_stage(model, &pipeline, &unit)) {
            break;
        }
        position += cpu_unit_size(&unit);
    }
    return pipeline;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    const cpu_pipeline pipeline = ulna_cpu_read_pipeline(model, layer);
    const bool is_whole =
        pipeline.count > 0 && layer->output_count == 1 &&
        layer->body->outputs[0] == pipeline.stages[pipeline.count - 1].unit.result;
    return is_whole ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    const cpu_pipeline pipeline = ulna_cpu_read_pipeline(model, layer);
    float *to = ulna_cpu_reserve_packed(model, prepared, pipeline.packed_count * sizeof *to);
    if (!to) {
        return ulna_out_of_memory(error);
    }
    bool is_coarse = false;
    for (size_t i = 0; i < pipeline.count; i++) {
        const cpu_stage *stage = &pipeline.stages[i];
        is_coarse |= ulna_cpu_is_coarse(model, &stage->unit);
        if (stage->role != CPU_MAX_POOL) {
            ULNA_TRY(ulna_cpu_pack_unit(model, &stage->unit, packer_of(stage->role),
                                        to + stage->packed_offset, error));
        }
    }
    ulna_cpu_name_kernel(model, prepared, "pipeline_f32%s", is_coarse ? "_fast" : "");
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return packed.size == ulna_cpu_read_pipeline(model, layer).packed_count * sizeof(float);
}

const cpu_kind ulna_cpu_pipeline = {
    "pipeline",
    ULNA_OP_FUSED,
    supports,
    prepare,
    fits,
    ulna_cpu_plan_bands,
    .run = ulna_cpu_run_bands,
};
