// Convolutions and products that quantise their input as it comes, and multiply that by 8-bit
// weights. Each image with a range of its own is a GEMM of its own, since its padding is its zero
// point. Rows with ranges of their own share one, and the store takes their zero points out.
//
//     packed: the columns, with the sum of each one's weights for a bias   the panels
#include "semantics/dynamic.h"
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/dynamic_input.h"
#include "backends/cpu/registry.h"

// A decoder with this many weights in a layer waits for memory, so a format for few rows would gain
// little. Where the input has an axis for tokens, they are packed for any number of rows: prefill
// and decode then have the same bytes, and keep one copy.
#define MANY_WEIGHTS (256 << 10)

typedef struct dynamic_step {
    cpu_dynamic_input input;
    cpu_gemm gemm;
    cpu_gemm_batch images;
} dynamic_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(cpu_supports_if(ulna_dynamic_scope_of(layer)));
    ULNA_TRY(
        ulna_cpu_supports_linear_with(CPU_VOLUMES | CPU_DYNAMIC_INPUT, layer, &linear, reason));
    if (linear.depth > CPU_MOST_BYTE_DEPTH) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it sums over %d products", CPU_MOST_BYTE_DEPTH);
    }
    return ULNA_OK;
}

static bool has_row_ranges(const ulna_layer *layer) {
    return ulna_dynamic_scope_of(layer) == ULNA_EACH_ROW;
}

static cpu_packing packing_of(const ulna_layer *layer, const cpu_linear *linear) {
    cpu_packing packing = ulna_cpu_stored_packing(linear);
    packing.problem.input = ULNA_UINT8;
    if (has_row_ranges(layer)) {
        packing.problem.spread = CPU_ANYWHERE;
        const bool is_decoder =
            linear->x->shape.rank > 2 && linear->depth * linear->columns >= MANY_WEIGHTS;
        packing.problem.rows = is_decoder ? 0 : packing.problem.rows;
    }
    return packing;
}

static cpu_columns columns_of(const cpu_geometry *geometry) {
    return cpu_integer_columns(geometry->outputs);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_packing packing = packing_of(job->layer, &linear);
    const cpu_columns columns = columns_of(&linear.geometry);
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(job, &packing, cpu_columns_size(columns), &microkernel));
    ulna_cpu_name_kernel(job, "gemm_dynamic_%s", microkernel->name);
    ULNA_TRY(ulna_cpu_pack_columns(job, &linear, columns, job->packed));
    if (has_row_ranges(job->layer)) {
        ulna_cpu_sum_columns(&packing.problem.weights, job->packed);
    }
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_packing packing = packing_of(layer, &linear);
    return ulna_cpu_panels_fit(model, &packing, packed,
                               cpu_columns_size(columns_of(&linear.geometry)));
}

static ulna_status plan_step(cpu_plan *plan) {
    dynamic_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    const cpu_geometry *g = &linear.geometry;
    const cpu_packing packing = packing_of(plan->layer, &linear);
    self->input = ulna_cpu_plan_dynamic_input(plan, g, ULNA_UINT8);
    self->gemm.panels = ulna_cpu_open_panels(
        plan->model, &packing, (const char *)plan->packed + cpu_columns_size(columns_of(g)));
    self->gemm.geometry = *g;
    if (!has_row_ranges(plan->layer) && self->input.parts > 1) {
        const size_t images = self->input.parts;
        self->images = (cpu_gemm_batch){.a = ULNA_SHAPE((int64_t)images),
                                        .products = images,
                                        .rows = cpu_output_pixels(g) / images};
        self->gemm.batch = &self->images;
    }
    return ulna_cpu_plan_gemm(plan, &self->gemm, CPU_DYNAMIC_PHASES);
}

// The tasks are all of one image, if images have ranges of their own.
static void multiply(const cpu_tasks *tasks, size_t image) {
    const dynamic_step *self = tasks->state;
    const cpu_row_encoding *encodings = cpu_dynamic_encodings(tasks);
    const bool by_row = self->input.parts > 1 && !self->gemm.batch;
    const cpu_row_encoding shared = by_row ? (cpu_row_encoding){1, 0} : encodings[image];
    cpu_gemm_run operands = {
        .input = {.data = cpu_dynamic_values(tasks, &self->input),
                  .size = (self->input.parts * self->input.part_length) + CPU_ROW_SLACK,
                  .encoding = cpu_dynamic_rounding(shared)},
        .output = ulna_cpu_open_output(tasks)};
    cpu_bind_dynamic_columns(columns_of(&self->gemm.geometry), tasks->packed, shared.scale,
                             by_row ? encodings : NULL, &operands.output.store);
    ulna_cpu_run_gemm(tasks, &self->gemm, &operands);
}

static void run(const cpu_tasks *tasks) {
    const dynamic_step *self = tasks->state;
    if (tasks->phase < CPU_DYNAMIC_PHASES) {
        ulna_cpu_run_dynamic_input(tasks, &self->input);
        return;
    }
    const size_t each = self->gemm.blocks.tasks / (self->gemm.batch ? self->images.products : 1);
    for (cpu_tasks part = *tasks; part.first < tasks->end; part.first = part.end) {
        const size_t image = part.first / each;
        part.end = ulna_min_size((image + 1) * each, tasks->end);
        multiply(&part, image);
    }
}

const cpu_implementation ulna_cpu_gemm_dynamic = {
    .name = "gemm_dynamic",
    .ops = {ULNA_OP_CONV, ULNA_OP_MATMUL},
    .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
