// Dynamic quantisation, which is MatMul with `quantize_a`: one phase finds the input's range, the
// next quantises it into scratch, and the last multiplies that by 8-bit weights.
//
//     packed: the columns   the panels
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/matrix.h>

enum { MEASURE, QUANTIZE, MULTIPLY };
enum { PIECES = 8 }; // of the input, in the first two phases

// The shared scratch.
typedef struct quantized_input {
    float ranges[PIECES][2];
    uint8_t values[]; // with slack behind them, so that every block is read where it lies
} quantized_input;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    return cpu_supports_if(((const ulna_matmul_desc *)layer->desc)->quantize_a &&
                           ulna_cpu_has_byte_weights(&linear) && cpu_is_float32_linear(&linear) &&
                           linear.depth <= CPU_MOST_BYTE_DEPTH &&
                           !ulna_cpu_has_integer_bias(&linear));
}

static cpu_packing packing_of(const cpu_linear *linear) {
    cpu_packing packing = ulna_cpu_stored_packing(linear);
    packing.problem.input = ULNA_UINT8;
    return packing;
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_packing packing = packing_of(&linear);
    const cpu_columns columns = cpu_integer_columns(linear.columns);
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(job, &packing, cpu_columns_size(columns), &microkernel));
    ulna_cpu_name_kernel(job, "gemm_dynamic_%s", microkernel->name);
    return ulna_cpu_pack_columns(job, &linear, columns, job->packed);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_packing packing = packing_of(&linear);
    return ulna_cpu_panels_fit(model, &packing, packed,
                               cpu_columns_size(cpu_integer_columns(linear.columns)));
}

static ulna_status plan_step(cpu_plan *plan) {
    cpu_gemm *gemm = ulna_cpu_reserve_state(plan, sizeof *gemm);
    ULNA_NEED_MEMORY(gemm, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    const cpu_packing packing = packing_of(&linear);
    const size_t count = ulna_tensor_count(linear.x);
    gemm->panels = ulna_cpu_open_panels(plan->model, &packing,
                                        (const char *)plan->packed +
                                            cpu_columns_size(cpu_integer_columns(linear.columns)));
    gemm->geometry = linear.geometry;
    plan->phases[MEASURE] = (cpu_phase){PIECES, count / 4};
    plan->phases[QUANTIZE] = (cpu_phase){PIECES, count};
    plan->shared_scratch = sizeof(quantized_input) + count + CPU_ROW_SLACK;
    return ulna_cpu_plan_gemm(plan, gemm, MULTIPLY);
}

static ulna_quantization quantization_of(const quantized_input *input) {
    float low = 0;
    float high = 0;
    for (size_t i = 0; i < PIECES; i++) {
        low = input->ranges[i][0] < low ? input->ranges[i][0] : low;
        high = input->ranges[i][1] > high ? input->ranges[i][1] : high;
    }
    return ulna_dynamic_quantization(low, high);
}

static cpu_rounding encoding_of(const ulna_quantization *input) {
    return (cpu_rounding){.zero_point = (uint8_t)input->zero_point, .high = UINT8_MAX};
}

static void read_piece(const cpu_tasks *tasks, size_t piece) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *x = tasks->layer->inputs[0];
    quantized_input *input = tasks->shared_scratch;
    const size_t size =
        ulna_round_up(ulna_divide_up(ulna_tensor_count(x), PIECES), ULNA_CACHE_LINE);
    const size_t first = ulna_min_size(piece * size, ulna_tensor_count(x));
    const size_t count = ulna_min_size(size, ulna_tensor_count(x) - first);
    if (tasks->phase == MEASURE) {
        input->ranges[piece][0] = input->ranges[piece][1] = 0;
        kernels->find_range((const float *)x->data + first, count, input->ranges[piece]);
        return;
    }
    const ulna_quantization quantization = quantization_of(input);
    kernels->quantize((const float *)x->data + first, quantization.scale,
                      encoding_of(&quantization), input->values + first, count);
}

static void multiply(const cpu_tasks *tasks) {
    const cpu_gemm *gemm = tasks->state;
    const quantized_input *input = tasks->shared_scratch;
    const ulna_quantization quantization = quantization_of(input);
    cpu_gemm_run operands = {
        .input = {.data = input->values,
                  .size = ulna_tensor_count(tasks->layer->inputs[0]) + CPU_ROW_SLACK,
                  .encoding = encoding_of(&quantization)},
        .output = ulna_cpu_open_output(tasks)};
    cpu_bind_columns(cpu_integer_columns(gemm->panels.columns), tasks->packed,
                     &operands.output.store);
    operands.output.store.input_scale = quantization.scale;
    ulna_cpu_run_gemm(tasks, gemm, &operands);
}

static void run(const cpu_tasks *tasks) {
    if (tasks->phase == MULTIPLY) {
        multiply(tasks);
        return;
    }
    for (size_t piece = tasks->first; piece < tasks->end; piece++) {
        read_piece(tasks, piece);
    }
}

const cpu_implementation ulna_cpu_gemm_dynamic = {
    .name = "gemm_dynamic",
    .ops = {ULNA_OP_MATMUL},
    .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
