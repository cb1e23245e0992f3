// Products of two 8-bit tensors, as in attention: batched, or with a right side that is computed.
// A first phase packs each right side into scratch, as words, which need no scheduling.
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/panels.h"
#include "base/quantized.h"

#include <string.h>
#include <ulna/ops/matrix.h>

enum { PACK, MULTIPLY };
enum { MAX_DEPTH = 32768, BLOCK_ROWS = 64 };

// For each matrix of the right side, the scratch has a bias for each column, and then the panels.
typedef struct batched_step {
    size_t rows, depth, columns;
    size_t panel_count, panel_size, biases_size, matrix_size;
    size_t blocks, rows_size; // of the left side; a block is copied to the thread's scratch
    float *factors;
    cpu_panel panels[];
} batched_step;

static float factor_of(const ulna_layer *layer) {
    return ulna_product_factor(cpu_scale(layer->inputs[0]), cpu_scale(layer->inputs[1]),
                               cpu_scale(layer->outputs[0]));
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (layer->op != ULNA_OP_MATMUL || !cpu_is_quantized_bytes(layer->inputs[0]) ||
        !cpu_is_quantized_bytes(layer->inputs[1]) || !cpu_is_quantized_bytes(layer->outputs[0])) {
        return ULNA_UNSUPPORTED;
    }
    if (layer->inputs[0]->shape.rank < 2 || layer->inputs[1]->shape.rank < 2 ||
        ((const ulna_matmul_desc *)layer->desc)->transpose_a || ulna_optional_input(layer, 2)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "it has a vector, a transposed left side or a bias");
    }
    const int64_t depth = ulna_last_dim(layer->inputs[0]);
    if (depth < 1 || depth > MAX_DEPTH ||
        !cpu_can_round(255.0 * 255 * (double)depth * fabsf(factor_of(layer)))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its depth is unknown, or its sums too large");
    }
    return ULNA_OK;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    const ulna_layer *layer = step->layer;
    const size_t width = cpu_panel_columns(model);
    const size_t depth = ulna_row_length(layer->inputs[0]);
    const size_t columns = ulna_row_length(layer->outputs[0]);
    const size_t panels = ulna_divide_up(columns, width);
    batched_step *self = ulna_cpu_reserve_state(
        model, step, plan, sizeof *self + (panels * (sizeof(cpu_panel) + (width * sizeof(float)))));
    if (!self) {
        return ulna_out_of_memory(error);
    }
    const size_t steps = ulna_divide_up(depth, 2);
    *self = (batched_step){(size_t)ulna_dim_from_end(&layer->inputs[0]->shape, 2),
                           depth,
                           columns,
                           panels,
                           ulna_round_up(steps * (width + 1) * sizeof(int32_t), ULNA_CACHE_LINE),
                           ulna_round_up(panels * width * sizeof(int32_t), ULNA_CACHE_LINE)};
    self->matrix_size = ulna_size_add(self->biases_size, ulna_size_mul(panels, self->panel_size));
    self->blocks = ulna_divide_up(self->rows, BLOCK_ROWS);
    self->rows_size = ulna_round_up((BLOCK_ROWS * depth) + CPU_ROW_SLACK, ULNA_CACHE_LINE);
    self->factors = (float *)(self->panels + panels);
    for (size_t i = 0; i < panels * width; i++) {
        self->panels[i / width] =
            (cpu_panel){self->biases_size + (i / width * self->panel_size), (uint32_t)steps};
        self->factors[i] = factor_of(layer);
    }
    const size_t right_count = ulna_tensor_count(layer->inputs[1]);
    const size_t outputs = ulna_tensor_count(layer->outputs[0]);
    plan->phases[PACK] = (cpu_phase){right_count / (depth * columns) * panels, right_count};
    plan->phases[MULTIPLY] = (cpu_phase){outputs / (self->rows * columns) * self->blocks,
                                         ulna_size_mul(outputs, depth) / width};
    plan->shared_scratch = ulna_size_mul(right_count / (depth * columns), self->matrix_size);
    plan->thread_scratch = self->rows_size +
                           ulna_cpu_staged_size(model, CPU_WIDENED, depth, BLOCK_ROWS) +
                           (ulna_round_up(depth, CPU_ORDER_WINDOW) * width * sizeof(int16_t));
    return ULNA_OK;
}

static void pack_panel(const cpu_tasks *tasks, size_t task) {
    const batched_step *self = tasks->state;
    const cpu_product_kernels *kernels = &tasks->model->kernels.integer.product;
    const ulna_tensor *b = tasks->layer->inputs[1];
    const bool is_transposed = ((const ulna_matmul_desc *)tasks->layer->desc)->transpose_b;
    const size_t width = cpu_panel_columns(tasks->model);
    const size_t matrix = task / self->panel_count;
    const size_t panel = task % self->panel_count;
    const size_t column = panel * width;
    cpu_panel_source source = {.columns = ulna_min_size(width, self->columns - column),
                               .depth = self->depth,
                               .column_stride = is_transposed ? self->depth : 1,
                               .depth_stride = is_transposed ? 1 : self->columns,
                               .flip = cpu_flip(b)};
    source.data = (const uint8_t *)b->data + (matrix * self->depth * self->columns) +
                  (column * source.column_stride);
    for (size_t i = 0; i < width; i++) {
        source.zero_points[i] = cpu_rounding_of(b).zero_point;
    }
    const cpu_panel_draft draft = {tasks->thread_scratch, self->depth,
                                   ulna_divide_up(source.columns, kernels->lanes)};
    uint8_t *packed = (uint8_t *)tasks->shared_scratch + (matrix * self->matrix_size);
    int32_t sums[CPU_MAX_PANEL_COLUMNS];
    kernels->load_lines(&source, draft.lines);
    kernels->write_panel(&draft, CPU_WIDENED, &self->panels[panel], packed, sums);
    for (size_t i = 0; i < width; i++) {
        ((int32_t *)packed)[column + i] =
            -cpu_rounding_of(tasks->layer->inputs[0]).zero_point * sums[i];
    }
}

// Which of an operand's matrices goes into one of the output's, as their leading axes broadcast.
static size_t matrix_of(const ulna_tensor *operand, const ulna_tensor *output, size_t product) {
    ulna_shape own = operand->shape;
    ulna_shape all = output->shape;
    own.rank -= 2;
    all.rank -= 2;
    return ulna_broadcast_index(&own, &all, product);
}

static void multiply_block(const cpu_tasks *tasks, size_t task) {
    const batched_step *self = tasks->state;
    const ulna_tensor *a = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t index = task / self->blocks;
    const size_t row = task % self->blocks * BLOCK_ROWS;
    const size_t rows = ulna_min_size(BLOCK_ROWS, self->rows - row);
    const uint8_t *packed = (const uint8_t *)tasks->shared_scratch +
                            (matrix_of(tasks->layer->inputs[1], y, index) * self->matrix_size);
    memcpy(tasks->thread_scratch,
           (const uint8_t *)a->data + (((matrix_of(a, y, index) * self->rows) + row) * self->depth),
           rows * self->depth);
    tasks->model->kernels.integer.product.multiply(&(cpu_int_product){
        .form = CPU_WIDENED,
        .rows = tasks->thread_scratch,
        .row_count = rows,
        .row_stride = self->depth,
        .depth = self->depth,
        .flip = cpu_flip(a),
        .matrix = packed,
        .panels = self->panels,
        .columns = self->columns,
        .bias = (const int32_t *)packed,
        .factors = self->factors,
        .rounding = cpu_rounding_of(y),
        .output = (uint8_t *)y->data + (((index * self->rows) + row) * self->columns),
        .output_stride = self->columns,
        .staged = (uint8_t *)tasks->thread_scratch + self->rows_size});
}

static void run(const cpu_tasks *tasks) {
    for (size_t task = tasks->first; task < tasks->end; task++) {
        (tasks->phase == PACK ? pack_panel : multiply_block)(tasks, task);
    }
}

const cpu_kind ulna_cpu_int_batched = {
    "matmul_batched_q8", ULNA_OP_MATMUL, supports, .plan = plan_step, .run = run,
};
