// Convolutions of any window and any groups, and products with constant weights, whose sums the
// microkernel can store by itself: float32, weight-only, float16, 8 bits, and rows that it
// rounds itself.
//
//     packed: the columns   the panels
#include "backends/cpu/gemm/constant.h"

#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/narrowing.h"
#include "backends/cpu/registry.h"

typedef struct constant_step {
    cpu_gemm gemm;
    cpu_columns columns;
} constant_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    cpu_linear linear;
    ULNA_TRY(
        ulna_cpu_supports_linear_with(CPU_VOLUMES | CPU_ROUNDED_SPANS, layer, &linear, reason));
    return cpu_supports_if(cpu_is_float32_linear(&linear) || cpu_runs_in_float16(model, layer) ||
                           ulna_cpu_requantizes_in_int32(&linear));
}

// Beside weights of 4 bits, a bias of zeros would take noticeable room, so none is packed.
static cpu_columns columns_of(const cpu_linear *linear) {
    const bool has_none = linear->rounds_spans && !linear->bias;
    return (cpu_columns){has_none ? 0 : linear->geometry.outputs, cpu_is_8_bits(linear->x)};
}

// Below this, floats of 16 bits save too little to pay for being widened in each run.
#define MANY_WEIGHTS (64 << 10)

// A product's weights stay as narrow as they come, since reading them can be most of its time. A
// convolution uses each many times, so only a large one gains.
static bool widens_weights(const cpu_model *model, const ulna_layer *layer,
                           const cpu_linear *linear) {
    if (linear->x->type != ULNA_FLOAT32) {
        return false;
    }
    const bool is_large = linear->depth * linear->columns >= MANY_WEIGHTS;
    const bool gains = ulna_type_is_float(linear->weights->type)
                           ? is_large
                           : ulna_is_quantized(linear->weights) && layer->op == ULNA_OP_MATMUL;
    if (!gains || !(ulna_cpu_is_scaled_by_output(linear) || ulna_cpu_is_scaled_by_block(linear))) {
        return true;
    }
    const cpu_packing packing = ulna_cpu_stored_packing(linear);
    return !ulna_cpu_choose_microkernel(model, &packing.problem, false);
}

// Weights that are widened have no data yet.
static cpu_packing packing_of(const cpu_model *model, const ulna_layer *layer,
                              const cpu_linear *linear) {
    cpu_packing packing = ulna_cpu_stored_packing(linear);
    if (ulna_cpu_rounds_rows(model, linear, &packing)) {
        return packing;
    }
    return widens_weights(model, layer, linear) ? ulna_cpu_float_packing(linear, NULL) : packing;
}

// Reading a float32 weight from memory takes about as long as multiplying so many rows by it.
#define FEW_ROWS 32

static bool waits_for_float32_weights(const ulna_layer *layer, const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    return layer->op == ULNA_OP_MATMUL && weights->type == ULNA_FLOAT32 &&
           weights->depth * weights->columns >= MANY_WEIGHTS && problem->rows <= FEW_ROWS;
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    cpu_packing packing = packing_of(job->model, job->layer, &linear);
    if (packing.problem.weights.type == ULNA_FLOAT32) {
        const float *floats = NULL;
        ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &floats));
        packing.problem.weights.data = floats;
    }
    if (waits_for_float32_weights(job->layer, &packing.problem)) {
        cpu_weights *weights = &packing.problem.weights;
        weights->type =
            ulna_cpu_narrowest_type(job->model, weights->data, weights->depth * weights->columns);
        weights->is_widened = weights->type != ULNA_FLOAT32;
    }
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(job, &packing, cpu_columns_size(columns_of(&linear)),
                                     &microkernel));
    ulna_cpu_name_kernel(job, "gemm_%s", microkernel->name);
    return ulna_cpu_pack_columns(job, &linear, columns_of(&linear), job->packed);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_packing packing = packing_of(model, layer, &linear);
    return ulna_cpu_panels_fit(model, &packing, packed, cpu_columns_size(columns_of(&linear)));
}

cpu_panels ulna_cpu_constant_panels(const cpu_model *model, const ulna_layer *layer,
                                    const void *packed) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_packing packing = packing_of(model, layer, &linear);
    const char *start = (const char *)packed + cpu_columns_size(columns_of(&linear));
    return ulna_cpu_open_panels(model, &packing, start);
}

static ulna_status plan_step(cpu_plan *plan) {
    constant_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    self->columns = columns_of(&linear);
    self->gemm.panels = ulna_cpu_constant_panels(plan->model, plan->layer, plan->packed);
    self->gemm.geometry = linear.geometry;
    self->gemm.prologue = &plan->group->prologue;
    return ulna_cpu_plan_gemm(plan, &self->gemm, 0);
}

static void run(const cpu_tasks *tasks) {
    const constant_step *self = tasks->state;
    cpu_gemm_run operands = {.input = cpu_open_input(&tasks->group->prologue),
                             .output = ulna_cpu_open_output(tasks)};
    if (self->columns.count) {
        cpu_bind_columns(self->columns, tasks->packed, &operands.output.store);
    }
    ulna_cpu_run_gemm(tasks, &self->gemm, &operands);
}

const cpu_implementation ulna_cpu_gemm = {
    .name = "gemm",
    .ops = {ULNA_OP_CONV, ULNA_OP_MATMUL},
    .fusion = CPU_FUSES_PROLOGUE | CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
