// Which layers can form a pipeline, and how it is packed.
#include "backends/cpu/conv/pipeline.h"

#include "backends/cpu/registry.h"

#include <ulna/ops/pooling.h>

#define MAX_POOL_TAPS 8 // along an axis

static bool is_small_max_pool(const ulna_layer *layer) {
    const ulna_pool_desc *desc = layer->desc;
    return desc->function == ULNA_POOL_MAX && !desc->global && layer->inputs[0]->shape.rank == 4 &&
           layer->inputs[0]->shape.dims[3] > 0 && cpu_is_float32(layer, 1) &&
           desc->size[0] <= MAX_POOL_TAPS && desc->size[1] <= MAX_POOL_TAPS &&
           ulna_cpu_supports_window(layer, NULL) == ULNA_OK;
}

cpu_role ulna_cpu_role(const cpu_model *model, const ulna_layer *head) {
    if (head->op == ULNA_OP_POOL) {
        return is_small_max_pool(head) ? CPU_MAX_POOL : CPU_NO_STAGE;
    }
    cpu_linear linear;
    if (head->op != ULNA_OP_CONV || !cpu_is_float32(head, 1) || head->inputs[1]->shape.rank != 4 ||
        ulna_cpu_supports_linear(head, &linear, NULL) != ULNA_OK) {
        return CPU_NO_STAGE;
    }
    if (ulna_cpu_depthwise_f32.supports(model, head, NULL) == ULNA_OK) {
        return CPU_DEPTHWISE;
    }
    if (linear.geometry.groups > 1) {
        return CPU_NO_STAGE;
    }
    return ulna_cpu_is_pointwise(head) ? CPU_POINTWISE : CPU_ANY_CONV;
}

unsigned ulna_cpu_role_fusion(cpu_role role) {
    if (role == CPU_DEPTHWISE) {
        return ulna_cpu_depthwise_f32.fusion;
    }
    return cpu_role_is_gemm(role) ? ulna_cpu_gemm.fusion : 0;
}

// Float32 weights have no data yet. The microkernel is not stored, and so cannot depend on the
// size of the image.
static cpu_packing stage_packing(const cpu_model *model, const cpu_linear *linear) {
    cpu_packing packing = ulna_cpu_float_packing(linear, NULL);
    ulna_cpu_rounds_rows(model, linear, &packing);
    packing.problem.rows = 0;
    return packing;
}

cpu_panels ulna_cpu_stage_panels(const cpu_model *model, const ulna_layer *head) {
    const cpu_linear linear = ulna_cpu_linear(head);
    const cpu_packing packing = stage_packing(model, &linear);
    return ulna_cpu_plain_panels(model, &packing);
}

static size_t own_size(const cpu_model *model, cpu_role role, const ulna_layer *head) {
    if (cpu_role_is_gemm(role)) {
        const cpu_panels panels = ulna_cpu_stage_panels(model, head);
        return ulna_size_add(cpu_columns_size(cpu_float_columns(panels.columns)), panels.size);
    }
    return role == CPU_DEPTHWISE ? ulna_cpu_depthwise_f32.packed_size(model, head) : 0;
}

// A residual is read by the rows of the whole output, so only the last stage can have one. There is
// no phase for one that broadcasts.
static bool can_follow(const cpu_pipeline *pipeline, const cpu_group *group, cpu_role role) {
    const cpu_epilogue *epilogue = &group->epilogue;
    const ulna_tensor *input = group->head->inputs[0];
    if (epilogue->residual &&
        !(ulna_shape_is_known(&epilogue->residual->shape) &&
          ulna_shape_equal(&epilogue->residual->shape, &epilogue->source->shape))) {
        return false;
    }
    if (pipeline->count == 0) {
        return !input->is_constant;
    }
    const cpu_epilogue *last = &pipeline->stages[pipeline->count - 1].group.epilogue;
    return pipeline->count < CPU_MAX_STAGES && role != CPU_ANY_CONV && !last->residual &&
           !group->prologue.layer_count && input == last->result;
}

bool ulna_cpu_add_stage(const cpu_model *model, cpu_pipeline *pipeline, const cpu_group *group) {
    const cpu_role role = ulna_cpu_role(model, group->head);
    if (role == CPU_NO_STAGE || !can_follow(pipeline, group, role)) {
        return false;
    }
    const size_t own_start = ulna_size_add(pipeline->packed_size, ulna_cpu_group_size(group));
    pipeline->stages[pipeline->count++] =
        (cpu_stage){role, *group, pipeline->packed_size, own_start};
    pipeline->packed_size = ulna_size_add(
        own_start, ulna_round_up(own_size(model, role, group->head), ULNA_CACHE_LINE));
    return true;
}

bool ulna_cpu_read_pipeline(const cpu_model *model, const ulna_layer *layer,
                            cpu_pipeline *pipeline) {
    const ulna_subgraph *body = layer->body;
    pipeline->count = pipeline->packed_size = 0;
    cpu_group group = {0};
    for (size_t position = 0; position < body->layer_count;) {
        const unsigned fusion =
            ulna_cpu_role_fusion(ulna_cpu_role(model, ulna_cpu_find_head(body, position)));
        if (!ulna_cpu_read_next_group(model, body, &position, fusion, &group) ||
            !ulna_cpu_add_stage(model, pipeline, &group)) {
            return false;
        }
    }
    return layer->output_count == 1 && body->outputs[0] == group.epilogue.result;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    cpu_pipeline pipeline;
    return cpu_supports_if(ulna_cpu_read_pipeline(model, layer, &pipeline));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    cpu_pipeline pipeline;
    ulna_cpu_read_pipeline(model, layer, &pipeline);
    return pipeline.packed_size;
}

// `job` is for the stage's head, and its own packed bytes.
static ulna_status pack_gemm(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_columns columns = cpu_float_columns(linear.columns);
    cpu_packing packing = stage_packing(job->model, &linear);
    if (!packing.problem.may_round) {
        const float *floats = NULL;
        ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &floats));
        packing.problem.weights.data = floats;
    }
    const cpu_panels panels = ulna_cpu_plain_panels(job->model, &packing);
    ULNA_TRY(ulna_cpu_pack_panels(job, &panels, &packing.problem.weights,
                                  (char *)job->packed + cpu_columns_size(columns)));
    return ulna_cpu_pack_columns(job, &linear, columns, job->packed);
}

static ulna_status prepare(cpu_preparation *job) {
    cpu_pipeline pipeline;
    ulna_cpu_read_pipeline(job->model, job->layer, &pipeline);
    char *packed = job->packed;
    bool is_coarse = false;
    for (const cpu_stage *stage = pipeline.stages; stage < pipeline.stages + pipeline.count;
         stage++) {
        is_coarse |= ulna_cpu_is_coarse(job->model, &stage->group.epilogue);
        job->layer = stage->group.head;
        job->packed = packed + stage->own_start;
        ULNA_TRY(ulna_cpu_pack_group(job, &stage->group, packed + stage->group_start));
        if (stage->role != CPU_MAX_POOL) {
            ULNA_TRY(stage->role == CPU_DEPTHWISE ? ulna_cpu_depthwise_f32.prepare(job)
                                                  : pack_gemm(job));
        }
    }
    ulna_cpu_name_kernel(job, "pipeline_f32%s", is_coarse ? "_fast" : "");
    return ULNA_OK;
}

const cpu_implementation ulna_cpu_pipeline = {
    .name = "pipeline",
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = ulna_cpu_plan_pipeline,
    .run = ulna_cpu_run_pipeline,
};
