#include "backends/cpu/gemm/linear.h"

#include "semantics/dynamic.h"

// After a ReLU the zero point is the least value, give or take a calibration's rounding.
#define NEARLY_LOWEST 16
// With no more channels than this, an input is likely to be a picture, whose values lie anywhere.
#define PICTURE_CHANNELS 4

cpu_linear ulna_cpu_linear(const ulna_layer *head) {
    cpu_linear linear = {.x = head->inputs[0],
                         .weights = head->inputs[1],
                         .bias = ulna_optional_input(head, 2),
                         .y = head->outputs[0],
                         .geometry = ulna_cpu_geometry(head)};
    linear.depth = ulna_tensor_count(linear.weights) / linear.geometry.outputs;
    linear.columns = linear.geometry.outputs / linear.geometry.groups;
    linear.is_depth_major =
        head->op == ULNA_OP_MATMUL && !((const ulna_matmul_desc *)head->desc)->transpose_b;
    linear.rounds_spans = ulna_dynamic_scope_of(head) == ULNA_EACH_SPAN;
    return linear;
}

static ulna_status supports_weights(const ulna_layer *head, cpu_linear *linear,
                                    ulna_error *reason) {
    const ulna_tensor *weights = head->inputs[1];
    if (!cpu_has_constant_weights(head)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the weights or the bias are not constant");
    }
    if (weights->shape.rank < 2 || ulna_tensor_count(weights) == 0) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the weights are empty, or not a matrix");
    }
    if (head->op != ULNA_OP_MATMUL) {
        ULNA_TRY(ulna_cpu_supports_window(head, reason));
    } else if (((const ulna_matmul_desc *)head->desc)->transpose_a ||
               ulna_count_between(&weights->shape, 0, weights->shape.rank - 2) != 1) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "its left side is transposed, or its weights are batched");
    }
    *linear = ulna_cpu_linear(head);
    return ULNA_OK;
}

ulna_status ulna_cpu_supports_linear_with(unsigned extras, const ulna_layer *head,
                                          cpu_linear *linear, ulna_error *reason) {
    const ulna_dynamic_scope scope = ulna_dynamic_scope_of(head);
    const bool is_dynamic = scope != ULNA_NOT_DYNAMIC;
    const unsigned needed = scope == ULNA_EACH_SPAN ? CPU_ROUNDED_SPANS : CPU_DYNAMIC_INPUT;
    ULNA_TRY(cpu_supports_if(!is_dynamic || (extras & needed)));
    ULNA_TRY(supports_weights(head, linear, reason));
    if (linear->geometry.is_volume && !(extras & CPU_VOLUMES)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "no kernel for three spatial axes on these types");
    }
    if (is_dynamic && (linear->y->type != ULNA_FLOAT32 ||
                       (linear->bias && !ulna_type_is_float(linear->bias->type)))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "it quantises its input, and has an integer output or bias");
    }
    return ULNA_OK;
}

ulna_status ulna_cpu_supports_computed(const ulna_layer *head, ulna_error *reason) {
    ULNA_TRY(cpu_supports_if(!cpu_has_constant_weights(head)));
    if (head->inputs[1]->shape.rank < 0) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the rank of its weights is unknown");
    }
    return ulna_cpu_supports_window(head, reason);
}

// Of the weights. A matrix may have leading axes of size 1, and a filter has its outputs first.
static int32_t output_axis(const cpu_linear *linear) {
    const int32_t rank = linear->weights->shape.rank;
    if (linear->is_depth_major) {
        return rank - 1;
    }
    return linear->weights->shape.dims[0] == (int64_t)linear->geometry.outputs ? 0 : rank - 2;
}

bool ulna_cpu_is_scaled_by_output(const cpu_linear *linear) {
    const ulna_quantization *quantization = &linear->weights->quantization;
    return !quantization->block_size &&
           (quantization->count <= 1 || quantization->axis == output_axis(linear));
}

bool ulna_cpu_is_scaled_by_block(const cpu_linear *linear) {
    const ulna_tensor *weights = linear->weights;
    return weights->quantization.block_size &&
           weights->quantization.axis == weights->shape.rank - (linear->is_depth_major ? 2 : 1);
}

// Most values lie near the zero point: above it after a ReLU, and around it after other layers or
// when they are quantised as they come.
static cpu_spread spread_of(const cpu_linear *linear) {
    const ulna_tensor *x = linear->x;
    if (linear->geometry.channels <= PICTURE_CHANNELS) {
        return CPU_ANYWHERE;
    }
    if (!cpu_is_8_bits(x)) {
        return CPU_NEAR_ZERO_POINT;
    }
    return cpu_rounding_of(x).zero_point <= NEARLY_LOWEST ? CPU_NEAR_LOWEST : CPU_NEAR_ZERO_POINT;
}

cpu_packing ulna_cpu_float_packing(const cpu_linear *linear, const float *floats) {
    const cpu_weights weights = cpu_plain_weights(ULNA_FLOAT32, floats, linear->depth,
                                                  linear->columns, linear->is_depth_major);
    return (cpu_packing){.problem = {.input = ULNA_FLOAT32,
                                     .rows = cpu_output_pixels(&linear->geometry),
                                     .weights = weights},
                         .groups = linear->geometry.groups,
                         .slices = 1};
}

cpu_packing ulna_cpu_stored_packing(const cpu_linear *linear) {
    const ulna_quantization *quantization = &linear->weights->quantization;
    cpu_packing packing = ulna_cpu_float_packing(linear, linear->weights->data);
    packing.problem.input = cpu_is_8_bits(linear->x) ? ULNA_UINT8 : linear->x->type;
    packing.problem.rounds_spans = linear->rounds_spans;
    packing.problem.spread = spread_of(linear);
    cpu_weights *weights = &packing.problem.weights;
    weights->type = linear->weights->type;
    weights->quantization = quantization;
    if (quantization->block_size) {
        weights->block_depth = ulna_min_size((size_t)quantization->block_size, linear->depth);
    }
    if (quantization->count > 1) { // the scales are laid out as the weights are
        const size_t blocks = ulna_divide_up(linear->depth, weights->block_depth);
        weights->scale_block_stride = linear->is_depth_major ? linear->columns : 1;
        weights->scale_column_stride = linear->is_depth_major ? 1 : blocks;
    }
    return packing;
}

bool ulna_cpu_rounds_rows(const cpu_model *model, const cpu_linear *linear, cpu_packing *packing) {
    if (!model->bf16 || linear->x->type != ULNA_FLOAT32 || linear->weights->type != ULNA_BFLOAT16) {
        return false;
    }
    cpu_packing rounding = ulna_cpu_stored_packing(linear);
    rounding.problem.may_round = true;
    cpu_gemm_problem any_rows = rounding.problem;
    any_rows.rows = 0;
    if (!ulna_cpu_choose_microkernel(model, &any_rows, false)->staged_size) {
        return false;
    }
    *packing = rounding;
    return true;
}

double ulna_cpu_gain_by_rounding(const cpu_model *model, const cpu_linear *linear) {
    cpu_packing packing = ulna_cpu_float_packing(linear, NULL);
    const double cycles = ulna_cpu_plain_panels(model, &packing).cycles;
    return ulna_cpu_rounds_rows(model, linear, &packing)
               ? cycles / ulna_cpu_plain_panels(model, &packing).cycles
               : 1;
}
