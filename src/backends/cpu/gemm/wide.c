#include "backends/cpu/gemm/wide.h"

#include "backends/cpu/registry.h"

// Columns whose sums are in hand. Rows are staged once for all their panels.
#define PASS_COLUMNS 128

static bool has_usable_types(const cpu_linear *linear) {
    const ulna_tensor *x = linear->x;
    const ulna_tensor *y = linear->y;
    if (!ulna_cpu_has_byte_weights(linear) ||
        ulna_is_quantized(x) != ulna_is_quantized(linear->weights)) {
        return false;
    }
    const bool is_integer_bias = !linear->bias || ulna_cpu_has_integer_bias(linear);
    if (y->type == ULNA_INT32) {
        return (cpu_is_8_bits(x) || cpu_is_quantized_words(x)) && x->quantization.count <= 1 &&
               is_integer_bias && ulna_is_quantized(x) == cpu_has_one_scale(y) &&
               cpu_zero_point(y) == 0;
    }
    return cpu_has_one_scale(x) &&
           (cpu_is_8_bits(x) || (x->type == ULNA_INT16 && !cpu_zero_point(x))) &&
           (y->type == ULNA_FLOAT32 ? is_integer_bias || linear->bias->type == ULNA_FLOAT32
                                    : is_integer_bias && cpu_has_one_scale(y) &&
                                          (cpu_is_8_bits(y) || y->type == ULNA_INT16));
}

// An int32 output is the sum itself. The store saturates, where a plain integer would wrap around.
static bool is_in_range(const cpu_linear *linear, size_t output) {
    const double bias = fabs((double)ulna_cpu_integer_bias(linear, output));
    if (!ulna_is_quantized(linear->x)) {
        return bias + (255.0 * 255 * (double)linear->depth) <= INT32_MAX;
    }
    const float scale = ulna_cpu_sum_scale(linear, output);
    return (linear->y->type == ULNA_INT32 ? scale == 1 : isfinite(scale)) &&
           bias < CPU_MOST_WIDE_BIAS;
}

ulna_status ulna_cpu_supports_wide(unsigned extras, const ulna_layer *layer, cpu_linear *linear,
                                   ulna_error *reason) {
    ULNA_TRY(ulna_cpu_supports_linear_with(extras, layer, linear, reason));
    ULNA_TRY(cpu_supports_if(has_usable_types(linear)));
    for (size_t i = 0; i < linear->geometry.outputs; i++) {
        if (!is_in_range(linear, i)) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the bias or scale of output %zu is extreme",
                             i);
        }
    }
    return ULNA_OK;
}

size_t ulna_cpu_wide_columns_size(size_t outputs) {
    return cpu_columns_size(cpu_integer_columns(outputs)) +
           ulna_round_up((outputs + CPU_MAX_NR) * sizeof(double), ULNA_CACHE_LINE);
}

ulna_status ulna_cpu_pack_wide_columns(const cpu_preparation *job, const cpu_linear *linear) {
    const cpu_columns columns = cpu_integer_columns(linear->geometry.outputs);
    double *bias = cpu_wide_bias(columns.count, job->packed);
    for (size_t i = 0; i < columns.count; i++) {
        bias[i] = (double)ulna_cpu_integer_bias(linear, i);
    }
    return ulna_cpu_pack_columns(job, linear, columns, job->packed);
}

cpu_wide_sums ulna_cpu_wide_sums(const cpu_tasks *tasks, size_t outputs, const cpu_output *output,
                                 const cpu_block *sums, size_t row, size_t column) {
    const cpu_columns all = cpu_integer_columns(outputs);
    cpu_store store = output->store;
    cpu_bind_columns(all, tasks->packed, &store);
    return (cpu_wide_sums){
        .sums = sums->data,
        .totals = (const double *)((const char *)tasks->packed + cpu_columns_size(all)) + column,
        .sums_stride = sums->stride,
        .unit = 1,
        .store = cpu_store_at(&store, (row * output->pitch) + column, column),
        .zero_point = cpu_zero_point(tasks->layer->outputs[0]),
        .out = cpu_output_block(output, row, sums->rows, column, sums->columns)};
}

// ---- The GEMM

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    return ulna_cpu_supports_wide(CPU_VOLUMES, layer, &linear, reason);
}

cpu_packing ulna_cpu_wide_packing(const cpu_linear *linear) {
    cpu_packing packing = ulna_cpu_stored_packing(linear);
    packing.slices = ulna_divide_up(linear->depth, cpu_is_8_bits(linear->x) ? CPU_MOST_BYTE_DEPTH
                                                                            : CPU_MOST_WORD_DEPTH);
    return packing;
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_packing packing = ulna_cpu_wide_packing(&linear);
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(
        job, &packing, ulna_cpu_wide_columns_size(linear.geometry.outputs), &microkernel));
    ulna_cpu_name_kernel(job, "gemm_wide_%s", microkernel->name);
    return ulna_cpu_pack_wide_columns(job, &linear);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_packing packing = ulna_cpu_wide_packing(&linear);
    return ulna_cpu_panels_fit(model, &packing, packed,
                               ulna_cpu_wide_columns_size(linear.geometry.outputs));
}

// After the driver's, a thread's scratch has int32 sums and double totals, both
// [row][PASS_COLUMNS].
ulna_status ulna_cpu_plan_wide(cpu_plan *plan, cpu_gemm *gemm, size_t phase) {
    ULNA_TRY(ulna_cpu_plan_gemm(plan, gemm, phase));
    plan->thread_scratch = ulna_size_add(
        gemm->scratch_size, gemm->most_rows * PASS_COLUMNS * (sizeof(int32_t) + sizeof(double)));
    return ULNA_OK;
}

static ulna_status plan_step(cpu_plan *plan) {
    cpu_gemm *gemm = ulna_cpu_reserve_state(plan, sizeof *gemm);
    ULNA_NEED_MEMORY(gemm, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    const cpu_packing packing = ulna_cpu_wide_packing(&linear);
    gemm->panels = ulna_cpu_open_panels(plan->model, &packing,
                                        (const char *)plan->packed +
                                            ulna_cpu_wide_columns_size(linear.geometry.outputs));
    gemm->geometry = linear.geometry;
    return ulna_cpu_plan_wide(plan, gemm, 0);
}

// The block has up to PASS_COLUMNS. Each slice's sums join the totals, and the last are stored.
static void multiply_pass(const cpu_tasks *tasks, const cpu_gemm_block *block) {
    const cpu_gemm *gemm = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    cpu_panels panels = *block->panels;
    const size_t first = block->first_panel * panels.width;
    const size_t columns = ulna_min_size(block->end_panel * panels.width, panels.columns) - first;
    const cpu_block sums = {(char *)tasks->thread_scratch + gemm->scratch_size, block->rows,
                            columns, ulna_round_up(columns, ULNA_CACHE_LINE / sizeof(int32_t))};
    double *totals = (double *)((int32_t *)sums.data + (gemm->most_rows * PASS_COLUMNS));
    const cpu_output raw = cpu_plain_output(ULNA_INT32, sums.data, sums.stride);
    cpu_wide_sums job = ulna_cpu_wide_sums(tasks, gemm->geometry.outputs, block->output, &sums,
                                           block->first_row, block->first_column + first);
    cpu_gemm_block part = *block;
    part.panels = &panels;
    part.output = &raw;
    part.first_row = 0;
    part.first_column = -first; // so that its first panel is at the start of the sums
    const size_t planes = tasks->layer->inputs[1]->type == ULNA_INT16 ? 2 : 1;
    for (size_t i = 0; i < planes * panels.slices; i++) {
        const size_t slice = i % panels.slices;
        if (i) {
            kernels->add_wide_sums(&job, totals);
            job.totals = totals;
            job.totals_stride = sums.stride;
        }
        if (i == panels.slices) {
            panels.data += panels.size;
            job.unit = 256;
        }
        part.matrix = block->matrix + slice;
        part.a.data =
            (const char *)block->a.data + (slice * panels.slice_depth * gemm->im2col.element_size);
        part.a.depth = panels.slices > 1 ? cpu_slice_depth(&panels, slice) : block->a.depth;
        ulna_cpu_multiply(tasks->model, &part);
    }
    kernels->store_wide_sums(&job);
    ulna_cpu_run_epilogue(block->output, &job.out, block->first_column + first);
}

void ulna_cpu_multiply_wide(const cpu_tasks *tasks, const cpu_gemm_block *whole) {
    cpu_gemm_block block = *whole;
    for (; block.first_panel < whole->end_panel; block.first_panel = block.end_panel) {
        block.end_panel = ulna_min_size(block.first_panel + (PASS_COLUMNS / whole->panels->width),
                                        whole->end_panel);
        multiply_pass(tasks, &block);
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                                   .output = ulna_cpu_open_output(tasks),
                                   .multiply = ulna_cpu_multiply_wide};
    ulna_cpu_run_gemm(tasks, tasks->state, &operands);
}

const cpu_implementation ulna_cpu_gemm_wide = {
    .name = "gemm_wide",
    .ops = {ULNA_OP_CONV, ULNA_OP_MATMUL},
    .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
