// Products whose right side is computed or batched, in float32 or 8 bits. A first phase packs each
// right side into scratch, and turns each transposed left side.
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/matrix.h>

enum { PACK, MULTIPLY };

typedef struct operand {
    ulna_shape batch; // its leading axes
    size_t count;     // of matrices
    size_t rows, columns;
    bool is_transposed; // it is stored as [columns][rows]
} operand;

// The shared scratch has the panels, and then the turned left sides.
typedef struct batched_step {
    operand a, b;
    cpu_weights weights; // of the first matrix, but for its data
    cpu_gemm_batch batch;
    cpu_gemm gemm;
    float scales[]; // of 8-bit sums, for each column
} batched_step;

static float scale_of(const ulna_layer *layer) {
    return ulna_product_factor(cpu_scale(layer->inputs[0]), cpu_scale(layer->inputs[1]),
                               cpu_scale(layer->outputs[0]));
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (cpu_is_float32(layer, 3)) {
        return ULNA_OK;
    }
    if (!cpu_is_quantized_bytes(layer->inputs[0]) || !cpu_is_quantized_bytes(layer->inputs[1]) ||
        !cpu_is_quantized_bytes(layer->outputs[0])) {
        return ULNA_UNSUPPORTED;
    }
    if (((const ulna_matmul_desc *)layer->desc)->transpose_a || ulna_optional_input(layer, 2)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has a transposed left side or a bias");
    }
    const int64_t depth = ulna_last_dim(layer->inputs[0]);
    if (depth < 1 || depth > CPU_MOST_BYTE_DEPTH ||
        !cpu_can_round(255.0 * 255 * (double)depth * fabsf(scale_of(layer)))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its depth is unknown, or its sums too large");
    }
    return ULNA_OK;
}

static operand read_operand(const ulna_shape *shape, bool is_transposed, bool is_left) {
    if (shape->rank == 1) {
        const size_t length = (size_t)shape->dims[0];
        return (operand){.count = 1, .rows = is_left ? 1 : length, .columns = is_left ? length : 1};
    }
    operand side = {.batch = *shape,
                    .rows = (size_t)ulna_dim_from_end(shape, is_transposed ? 1 : 2),
                    .columns = (size_t)ulna_dim_from_end(shape, is_transposed ? 2 : 1),
                    .is_transposed = is_transposed};
    side.batch.rank -= 2;
    side.count = (size_t)ulna_shape_count(&side.batch);
    return side;
}

static ulna_status plan_step(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_tensor *right = layer->inputs[1];
    const operand a = read_operand(&layer->inputs[0]->shape, desc->transpose_a, true);
    const operand b = read_operand(&right->shape, desc->transpose_b, false);
    const size_t scales = cpu_is_8_bits(right) ? b.columns + CPU_MAX_NR : 0;
    batched_step *self = ulna_cpu_reserve_state(
        plan, ulna_size_add(sizeof *self, ulna_size_mul(scales, sizeof(float))));
    ULNA_NEED_MEMORY(self, plan->error);
    self->a = a;
    self->b = b;
    self->weights = cpu_plain_weights(right->type, NULL, b.rows, b.columns, !b.is_transposed);
    self->weights.quantization = &right->quantization;
    for (size_t i = 0; i < scales; i++) {
        self->scales[i] = scale_of(layer);
    }
    const size_t products = ulna_tensor_count(layer->outputs[0]) / (a.rows * b.columns);
    const cpu_packing packing = {
        .problem = {.input = scales ? ULNA_UINT8 : ULNA_FLOAT32, .weights = self->weights},
        .groups = b.count,
        .slices = 1};
    self->batch = (cpu_gemm_batch){a.batch, b.batch, products, a.rows};
    cpu_gemm *gemm = &self->gemm;
    gemm->panels = ulna_cpu_plain_panels(plan->model, &packing);
    gemm->geometry = cpu_product_geometry(a.count * a.rows, a.columns, b.columns, 1);
    gemm->batch = b.count > 1 ? &self->batch : NULL; // else all the left sides are one matrix
    ULNA_TRY(ulna_cpu_plan_gemm(plan, gemm, MULTIPLY));

    const size_t turned = a.is_transposed ? ulna_tensor_bytes(layer->inputs[0]) : 0;
    const size_t size = ulna_size_add(gemm->panels.size, turned);
    plan->phases[PACK] =
        (cpu_phase){size ? (b.count * gemm->panels.count) + (turned ? a.count : 0) : 0, size / 8};
    plan->shared_scratch = ulna_max_size(size, 1);
    plan->thread_scratch =
        ulna_max_size(plan->thread_scratch,
                      ulna_cpu_microkernel_scratch(&gemm->panels, gemm->panels.microkernel->nr));
    return ULNA_OK;
}

static void pack_panel(const cpu_tasks *tasks, size_t matrix, size_t panel) {
    const batched_step *self = tasks->state;
    const cpu_panels *panels = &self->gemm.panels;
    cpu_weights weights = self->weights;
    weights.data = tasks->layer->inputs[1]->data;
    weights.first = matrix * weights.depth * weights.columns;
    char *to = (char *)tasks->shared_scratch + (matrix * panels->matrix_size) +
               (panel * panels->panel_size);
    ulna_cpu_pack_panel(panels, &weights, 0, panel, to, tasks->thread_scratch);
}

static void turn_left_side(const cpu_tasks *tasks, size_t matrix) {
    const batched_step *self = tasks->state;
    const operand *a = &self->a;
    const size_t start = matrix * a->rows * a->columns * sizeof(float);
    tasks->model->kernels.copy(
        &(cpu_copy){.to = (char *)tasks->shared_scratch + self->gemm.panels.size + start,
                    .from = (const char *)tasks->layer->inputs[0]->data + start,
                    .to_strides = {(ptrdiff_t)a->columns, 1},
                    .from_strides = {1, (ptrdiff_t)a->rows},
                    .rows = a->rows,
                    .columns = a->columns,
                    .size = sizeof(float)});
}

static void multiply(const cpu_tasks *tasks) {
    const batched_step *self = tasks->state;
    const ulna_tensor *bias = ulna_optional_input(tasks->layer, 2);
    cpu_panels panels = self->gemm.panels;
    panels.data = tasks->shared_scratch;
    cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                             .output = ulna_cpu_open_output(tasks),
                             .panels = &panels};
    if (self->a.is_transposed) {
        operands.input.data = panels.data + panels.size;
    }
    operands.output.pitch = panels.columns;
    operands.output.store.bias = bias ? bias->data : NULL;
    operands.output.store.scales = cpu_is_8_bits(tasks->layer->inputs[0]) ? self->scales : NULL;
    ulna_cpu_run_gemm(tasks, &self->gemm, &operands);
}

static void run(const cpu_tasks *tasks) {
    if (tasks->phase == MULTIPLY) {
        multiply(tasks);
        return;
    }
    const batched_step *self = tasks->state;
    const size_t count = self->gemm.panels.count;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (task < self->b.count * count) {
            pack_panel(tasks, task / count, task % count);
        } else {
            turn_left_side(tasks, task - (self->b.count * count));
        }
    }
}

const cpu_implementation ulna_cpu_gemm_batched = {
    .name = "gemm_batched",
    .ops = {ULNA_OP_MATMUL},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_CLAMPS | CPU_STORE_ADDS,
    .supports = supports,
    .plan = plan_step,
    .run = run,
};
