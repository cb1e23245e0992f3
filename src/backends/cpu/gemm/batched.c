// GEMMs whose right side is not one constant matrix: products that are batched or transposed or of
// two computed tensors, and convolutions whose weights are computed, in float32 or integers. A
// first phase packs each right side into scratch, and transposes each left side that needs it.
//
// gemm_batched_constant packs a constant right side of any type once, as float32.
//
//     packed, for that: the columns   the panels
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/wide.h"
#include "backends/cpu/registry.h"
#include "semantics/dynamic.h"

enum { PACK, MULTIPLY, MULTIPLY_UNPACKED }; // a step has either the first two or the last

typedef struct operand {
    ulna_shape batch; // its leading axes
    size_t count;     // of matrices
    size_t rows, columns;
    bool is_transposed; // it is stored as [columns][rows]
} operand;

// The shared scratch has any panels that are packed in the run, and then the transposed left sides.
typedef struct batched_step {
    cpu_gemm gemm; // first, for ulna_cpu_multiply_wide()
    operand a;
    cpu_weights weights; // of the first matrix, but for its data
    cpu_gemm_batch batch;
    size_t packing_tasks, transposed_start;
    void *columns;     // of integer sums, as wide.h has them
    bool is_wide;      // the microkernel cannot store those by itself
    bool splits_words; // the right side is int16, and is packed as its low and its high bytes
} batched_step;

static operand read_operand(const ulna_layer *layer, size_t index) {
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[index]->shape;
    const bool is_transposed = index ? desc->transpose_b : desc->transpose_a;
    if (shape->rank == 1) {
        const size_t length = (size_t)shape->dims[0];
        return (operand){.count = 1, .rows = index ? length : 1, .columns = index ? 1 : length};
    }
    operand side = {.batch = *shape,
                    .rows = (size_t)ulna_dim_from_end(shape, is_transposed ? 1 : 2),
                    .columns = (size_t)ulna_dim_from_end(shape, is_transposed ? 2 : 1),
                    .is_transposed = is_transposed};
    side.batch.rank -= 2;
    side.count = (size_t)ulna_shape_count(&side.batch);
    return side;
}

// Of a product's right sides, as float32.
static cpu_packing float_packing(const ulna_layer *layer, const float *floats) {
    const operand b = read_operand(layer, 1);
    const cpu_weights weights =
        cpu_plain_weights(ULNA_FLOAT32, floats, b.rows, b.columns, !b.is_transposed);
    return (cpu_packing){
        .problem = {.input = ULNA_FLOAT32, .weights = weights}, .groups = b.count, .slices = 1};
}

// Panels are numbered through all the matrices, and `all` is where the first goes. The matrices of
// a batch share their scales, and the groups of a convolution do not.
static void pack_panel(const cpu_panels *panels, cpu_weights weights, bool is_grouped, size_t index,
                       char *all, void *scratch) {
    const size_t matrix = index / panels->count;
    const size_t panel = index % panels->count;
    weights.first = matrix / panels->slices * weights.depth * weights.columns;
    if (is_grouped) {
        weights.first_scale =
            matrix / panels->slices * weights.columns * weights.scale_column_stride;
    }
    ulna_cpu_pack_panel(panels, &weights, matrix % panels->slices, panel,
                        all + cpu_panel_start(panels, matrix, panel), scratch);
}

// None, if the depth is 0.
static size_t panels_to_pack(const cpu_panels *panels) {
    return panels->size ? cpu_panel_total(panels) : 0;
}

// ---- Integers

static float weight_scale(const ulna_layer *layer, size_t column) {
    const ulna_quantization *scales = &layer->inputs[1]->quantization;
    return ulna_scale_at(scales, scales->count > 1 ? column : 0);
}

static float sum_scale(const ulna_layer *layer, size_t column) {
    return ulna_product_factor(cpu_scale(layer->inputs[0]), weight_scale(layer, column),
                               cpu_scale(layer->outputs[0]));
}

// In units of the sum.
static double integer_bias(const ulna_layer *layer, size_t column) {
    const ulna_tensor *bias = ulna_optional_input(layer, 2);
    return bias ? (double)ulna_bias_in_sum_units(bias, column, cpu_scale(layer->inputs[0]),
                                                 weight_scale(layer, column))
                : 0;
}

static ulna_status supports_bias(const ulna_layer *layer, ulna_error *reason) {
    const ulna_tensor *bias = ulna_optional_input(layer, 2);
    bool can =
        !bias || (bias->is_constant && (bias->type == ULNA_INT32 || bias->type == ULNA_INT64));
    for (size_t i = 0; can && bias && i < ulna_tensor_count(bias); i++) {
        can = fabs(integer_bias(layer, i)) < CPU_MOST_WIDE_BIAS;
    }
    return can ? ULNA_OK
               : ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                           "its bias is computed, extreme or not an integer");
}

static int32_t column_axis(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_CONV) {
        return 0;
    }
    const bool transposes = ((const ulna_matmul_desc *)layer->desc)->transpose_b;
    return layer->inputs[1]->shape.rank - (transposes ? 2 : 1);
}

static ulna_status supports_integers(const ulna_layer *layer, ulna_error *reason) {
    const ulna_tensor *right = layer->inputs[1];
    const ulna_tensor *y = layer->outputs[0];
    const ulna_quantization *scales = &right->quantization;
    const bool gives_sums = y->type == ULNA_INT32 && cpu_has_one_scale(y) && !cpu_zero_point(y);
    const bool has_bytes = cpu_is_8_bits(right) && ulna_is_quantized(right);
    const bool is_q8 = cpu_is_quantized_bytes(layer->inputs[0]) && has_bytes &&
                       (gives_sums || cpu_is_quantized_bytes(y));
    const bool is_q16 = cpu_is_quantized_words(layer->inputs[0]) &&
                        (gives_sums || cpu_is_quantized_words(y)) &&
                        (has_bytes || cpu_is_quantized_words(right));
    ULNA_TRY(cpu_supports_if(is_q8 || is_q16));
    if (right->shape.rank < 2 || scales->block_size ||
        (scales->count > 1 && scales->axis != column_axis(layer))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "its right side is a vector, or is scaled along its depth");
    }
    for (size_t i = 0; i == 0 || i < scales->count; i++) {
        if (gives_sums ? sum_scale(layer, i) != 1 : !isfinite(sum_scale(layer, i))) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its sums cannot be scaled in float32");
        }
    }
    return supports_bias(layer, reason);
}

// The depth may be known only now, and with it whether scaled sums stay within int32.
static ulna_status plan_integers(cpu_plan *plan, batched_step *self, cpu_packing *packing) {
    const ulna_layer *layer = plan->layer;
    cpu_weights *weights = &packing->problem.weights;
    const bool has_words = layer->inputs[0]->type == ULNA_INT16;
    packing->problem.input = has_words ? ULNA_INT16 : ULNA_UINT8;
    packing->slices = ulna_max_size(
        ulna_divide_up(weights->depth, has_words ? CPU_MOST_WORD_DEPTH : CPU_MOST_BYTE_DEPTH), 1);
    self->splits_words = layer->inputs[1]->type == ULNA_INT16;
    weights->type = self->splits_words ? ULNA_UINT8 : layer->inputs[1]->type;
    weights->quantization = &layer->inputs[1]->quantization;
    weights->scale_column_stride = weights->quantization->count > 1;
    const size_t outputs = self->gemm.geometry.outputs;
    self->columns =
        plan->model->host->reserve_step(plan->step, ulna_cpu_wide_columns_size(outputs));
    ULNA_NEED_MEMORY(self->columns, plan->error);
    float *scales = cpu_column_scales(cpu_integer_columns(outputs), self->columns);
    self->is_wide = has_words || packing->slices > 1 || layer->outputs[0]->type == ULNA_INT32 ||
                    ulna_optional_input(layer, 2);
    for (size_t i = 0; i < outputs; i++) {
        cpu_wide_bias(outputs, self->columns)[i] = integer_bias(layer, i);
        scales[i] = sum_scale(layer, i);
        self->is_wide |= !cpu_can_round(255.0 * 255 * (double)weights->depth * fabsf(scales[i]));
    }
    return ULNA_OK;
}

// ---- Planning and running

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (layer->op == ULNA_OP_CONV) {
        ULNA_TRY(ulna_cpu_supports_computed(layer, reason));
    }
    return cpu_is_float32(layer, 3) ? ULNA_OK : supports_integers(layer, reason);
}

static cpu_packing plan_product(const ulna_layer *layer, batched_step *self) {
    const operand a = self->a = read_operand(layer, 0);
    const operand b = read_operand(layer, 1);
    const size_t products = ulna_tensor_count(layer->outputs[0]) / (a.rows * b.columns);
    self->batch = (cpu_gemm_batch){a.batch, b.batch, products, a.rows};
    self->gemm.geometry = cpu_product_geometry(a.count * a.rows, a.columns, b.columns, 1);
    self->gemm.batch = b.count > 1 ? &self->batch : NULL; // else all the left sides are one matrix
    return float_packing(layer, NULL);
}

// `packed_panels` is NULL unless they were packed beforehand.
static ulna_status plan_with(cpu_plan *plan, const void *packed_panels) {
    batched_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    cpu_gemm *gemm = &self->gemm;
    cpu_packing packing;
    if (plan->layer->op == ULNA_OP_CONV) {
        const cpu_linear linear = ulna_cpu_linear(plan->layer);
        packing = ulna_cpu_float_packing(&linear, NULL);
        gemm->geometry = linear.geometry;
    } else {
        packing = plan_product(plan->layer, self);
    }
    if (ulna_is_quantized(plan->layer->inputs[0])) {
        ULNA_TRY(plan_integers(plan, self, &packing));
    }
    self->weights = packing.problem.weights;
    gemm->panels = ulna_cpu_plain_panels(plan->model, &packing);
    gemm->panels.data = packed_panels;
    ULNA_TRY(self->is_wide ? ulna_cpu_plan_wide(plan, gemm, MULTIPLY)
                           : ulna_cpu_plan_gemm(plan, gemm, MULTIPLY));

    const size_t transposed = self->a.is_transposed ? ulna_tensor_bytes(plan->layer->inputs[0]) : 0;
    self->packing_tasks = packed_panels ? 0 : panels_to_pack(&gemm->panels);
    self->transposed_start =
        packed_panels ? 0 : ulna_size_mul(gemm->panels.size, self->splits_words ? 2 : 1);
    plan->shared_scratch = ulna_size_add(self->transposed_start, transposed + CPU_ROW_SLACK);
    plan->phases[PACK] = (cpu_phase){self->packing_tasks + (transposed ? self->a.count : 0),
                                     plan->shared_scratch / 8};
    const cpu_panels *panels = &gemm->panels;
    const size_t split = self->splits_words ? 2 * panels->slice_depth * panels->width : 0;
    plan->thread_scratch =
        ulna_max_size(plan->thread_scratch,
                      ulna_cpu_microkernel_scratch(panels, panels->microkernel->nr) + split);
    return ULNA_OK;
}

// Sizes that were open when the layer was prepared may leave each right side only one or two rows.
// gemm_plain then takes less time than packing alone would, but it has no epilogue.
static bool is_better_unpacked(const cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    if (plan->step->layer->op != ULNA_OP_MATMUL || !cpu_is_float32(layer, 3)) {
        return false;
    }
    const operand b = read_operand(layer, 1);
    return !b.is_transposed && ulna_tensor_count(layer->outputs[0]) <= 2 * b.count * b.columns;
}

static ulna_status plan_step(cpu_plan *plan) {
    if (!is_better_unpacked(plan)) {
        return plan_with(plan, NULL);
    }
    ULNA_TRY(ulna_cpu_gemm_plain.plan(plan));
    plan->phases[MULTIPLY_UNPACKED] = plan->phases[0];
    plan->phases[0] = (cpu_phase){0};
    return ULNA_OK;
}

static void transpose_left_side(const cpu_tasks *tasks, size_t matrix) {
    const batched_step *self = tasks->state;
    const operand *a = &self->a;
    const size_t size = self->gemm.im2col.element_size;
    const size_t start = matrix * a->rows * a->columns * size;
    tasks->model->kernels.copy(
        &(cpu_copy){.to = (char *)tasks->shared_scratch + self->transposed_start + start,
                    .from = (const char *)tasks->layer->inputs[0]->data + start,
                    .to_strides = {(ptrdiff_t)a->columns, 1},
                    .from_strides = {1, (ptrdiff_t)a->rows},
                    .rows = a->rows,
                    .columns = a->columns,
                    .size = size});
}

static void multiply(const cpu_tasks *tasks) {
    const batched_step *self = tasks->state;
    const ulna_tensor *bias = ulna_optional_input(tasks->layer, 2);
    cpu_panels panels = self->gemm.panels;
    cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                             .output = ulna_cpu_open_output(tasks),
                             .panels = &panels,
                             .multiply = self->is_wide ? ulna_cpu_multiply_wide : NULL};
    if (self->a.is_transposed) {
        operands.input.data = (const char *)tasks->shared_scratch + self->transposed_start;
    }
    operands.output.pitch = self->gemm.geometry.outputs;
    if (self->columns) {
        cpu_bind_columns(cpu_integer_columns(self->gemm.geometry.outputs), self->columns,
                         &operands.output.store);
    } else if (bias) {
        operands.output.store.bias = panels.data ? tasks->packed : bias->data;
    }
    panels.data = panels.data ? panels.data : tasks->shared_scratch;
    cpu_tasks with_columns = *tasks;
    with_columns.packed = self->columns;
    ulna_cpu_run_gemm(&with_columns, &self->gemm, &operands);
}

// Both bytes of one panel, which keep their order in the thread's scratch, after the microkernel's.
static void pack_words(const cpu_tasks *tasks, size_t index) {
    const batched_step *self = tasks->state;
    const cpu_panels *panels = &self->gemm.panels;
    const cpu_weights *all = &self->weights;
    const size_t matrix = index / panels->count;
    const size_t panel = index % panels->count;
    const size_t slice = matrix % panels->slices;
    const bool is_depth_major = all->depth_stride != 1;
    cpu_weights part = cpu_plain_weights(ULNA_UINT8, NULL, cpu_slice_depth(panels, slice),
                                         cpu_panel_columns(panels, panel), is_depth_major);
    const size_t first = (matrix / panels->slices * all->depth * all->columns) +
                         (slice * panels->slice_depth * all->depth_stride) +
                         (panel * panels->width * all->column_stride);
    const cpu_block words = {(int16_t *)tasks->layer->inputs[1]->data + first,
                             is_depth_major ? part.depth : part.columns,
                             is_depth_major ? part.columns : part.depth,
                             is_depth_major ? all->depth_stride : all->column_stride};
    uint8_t *low = (uint8_t *)tasks->thread_scratch +
                   ulna_cpu_microkernel_scratch(panels, panels->microkernel->nr);
    uint8_t *high = low + (part.depth * part.columns);
    char *to = (char *)tasks->shared_scratch + cpu_panel_start(panels, matrix, panel);
    tasks->model->kernels.split_words(&words, low, high);
    part.data = low;
    panels->microkernel->pack(&part, to, tasks->thread_scratch);
    part.data = high;
    part.type = ULNA_INT8;
    panels->microkernel->pack(&part, to + panels->size, tasks->thread_scratch);
}

static void pack(const cpu_tasks *tasks) {
    const batched_step *self = tasks->state;
    cpu_weights weights = self->weights;
    weights.data = tasks->layer->inputs[1]->data;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (task < self->packing_tasks && self->splits_words) {
            pack_words(tasks, task);
        } else if (task < self->packing_tasks) {
            pack_panel(&self->gemm.panels, weights, self->gemm.geometry.groups > 1, task,
                       tasks->shared_scratch, tasks->thread_scratch);
        } else {
            transpose_left_side(tasks, task - self->packing_tasks);
        }
    }
}

static void run(const cpu_tasks *tasks) {
    if (tasks->phase == PACK) {
        pack(tasks);
    } else if (tasks->phase == MULTIPLY) {
        multiply(tasks);
    } else {
        ulna_cpu_gemm_plain.run(tasks);
    }
}

const cpu_implementation ulna_cpu_gemm_batched = {
    .name = "gemm_batched",
    .ops = {ULNA_OP_MATMUL, ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_CLAMPS | CPU_STORE_ADDS,
    .supports = supports,
    .plan = plan_step,
    .run = run,
};

// ---- Constant right sides

static ulna_status supports_constant(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(cpu_is_float32(layer, 1) && cpu_has_constant_weights(layer) &&
                           ulna_tensor_count(layer->inputs[1]) && !ulna_dynamic_scope_of(layer));
}

static size_t panels_start(const ulna_layer *layer) {
    return cpu_columns_size(cpu_float_columns(read_operand(layer, 1).columns));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_packing packing = float_packing(layer, NULL);
    return ulna_size_add(panels_start(layer), ulna_cpu_plain_panels(model, &packing).size);
}

static ulna_status prepare(cpu_preparation *job) {
    const float *floats = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, job->layer->inputs[1], &floats));
    const cpu_packing packing = float_packing(job->layer, floats);
    const cpu_panels panels = ulna_cpu_plain_panels(job->model, &packing);
    for (size_t i = 0; i < panels_to_pack(&panels); i++) {
        pack_panel(&panels, packing.problem.weights, false, i,
                   (char *)job->packed + panels_start(job->layer), NULL);
    }
    return ulna_cpu_widen(job, ulna_optional_input(job->layer, 2), job->packed);
}

static ulna_status plan_constant(cpu_plan *plan) {
    return plan_with(plan, (const char *)plan->packed + panels_start(plan->layer));
}

const cpu_implementation ulna_cpu_gemm_batched_constant = {
    .name = "gemm_batched_constant",
    .ops = {ULNA_OP_MATMUL},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_CLAMPS | CPU_STORE_ADDS,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports_constant,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_constant,
    .run = run,
};
