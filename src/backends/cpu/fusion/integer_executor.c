// Post-ops on quantised tensors. A function of 8 bits is a look-up table; one of 16 bits can only
// be a clamp. A function that only clamps costs nothing: it narrows the bounds of the rounding
// before.
#include "backends/cpu/fusion/executor.h"
#include "semantics/unary.h"

bool ulna_cpu_read_arithmetic(const ulna_layer *layer, cpu_arithmetic *arithmetic) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const ulna_tensor *a = layer->inputs[0];
    const ulna_tensor *b = layer->inputs[1];
    const ulna_tensor *y = layer->outputs[0];
    bool (*const is_alike)(const ulna_tensor *) =
        y->type == ULNA_INT16 ? cpu_is_quantized_words : cpu_is_quantized_bytes;
    if (!is_alike(a) || !is_alike(b) || !is_alike(y)) {
        return false;
    }
    *arithmetic = (cpu_arithmetic){.function = function,
                                   .operands = {cpu_rounding_of(a), cpu_rounding_of(b)},
                                   .result = cpu_rounding_of(y)};
    float *factors = arithmetic->factors;
    switch (function) {
    case ULNA_ADD:
    case ULNA_SUB:
        factors[0] = ulna_sum_factor(cpu_scale(a), cpu_scale(y), 1);
        factors[1] =
            ulna_sum_factor(cpu_scale(b) * (function == ULNA_SUB ? -1.0F : 1), cpu_scale(y), 1);
        return cpu_can_round(255.0 * (fabsf(factors[0]) + fabsf(factors[1])));
    case ULNA_MUL:
        factors[0] = ulna_product_factor(cpu_scale(a), cpu_scale(b), cpu_scale(y));
        return cpu_can_round(255.0 * 255 * fabsf(factors[0]));
    case ULNA_PRELU:
        factors[0] = cpu_scale(a);
        factors[1] = cpu_scale(b);
        factors[2] = cpu_scale(y);
        return cpu_is_8_bits(y) && cpu_has_moderate_scale(y);
    default:
        return false;
    }
}

// A clamp that keeps its input's encoding only bounds the stored numbers.
static bool takes(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    if (layer->op == ULNA_OP_BINARY) {
        cpu_arithmetic unused;
        return ulna_cpu_read_arithmetic(layer, &unused);
    }
    const ulna_unary_function function = ((const ulna_unary_desc *)layer->desc)->function;
    const ulna_tensor *x = layer->inputs[0];
    return (function == ULNA_RELU || function == ULNA_CLAMP) && x->type == ULNA_INT16 &&
           cpu_has_moderate_scale(x) && ulna_same_encoding(x, layer->outputs[0]);
}

static void run_table(const cpu_kernels *kernels, const cpu_planned_op *op,
                      const cpu_pairs *pairs) {
    kernels->look_up(op->packed, pairs->a, &pairs->y);
}

static void run_clamp(const cpu_kernels *kernels, const cpu_planned_op *op,
                      const cpu_pairs *pairs) {
    kernels->clamp_q16((int16_t)op->bounds.min, (int16_t)op->bounds.max, pairs->a, &pairs->y);
}

static void run_bytes(const cpu_kernels *kernels, const cpu_planned_op *op,
                      const cpu_pairs *pairs) {
    kernels->arithmetic_q8(&op->arithmetic, pairs);
}

static void run_words(const cpu_kernels *kernels, const cpu_planned_op *op,
                      const cpu_pairs *pairs) {
    kernels->arithmetic_q16(&op->arithmetic, pairs);
}

// If the table only clamps what `rounding` gives, and perhaps changes the sign's convention,
// `rounding` takes it over.
static bool fold_table(const uint8_t table[CPU_TABLE_SIZE], uint8_t output_flip,
                       cpu_rounding *rounding) {
    const uint8_t low = table[rounding->low ^ rounding->flip] ^ output_flip;
    const uint8_t high = table[rounding->high ^ rounding->flip] ^ output_flip;
    for (int value = 0; value < CPU_TABLE_SIZE; value++) {
        const int64_t rounded = ulna_clamp_int(value, rounding->low, rounding->high);
        if ((table[rounded ^ rounding->flip] ^ output_flip) != ulna_clamp_int(value, low, high)) {
            return false;
        }
    }
    *rounding = (cpu_rounding){rounding->zero_point, low, high, output_flip};
    return true;
}

static bool fold_or_plan(const cpu_model *model, const cpu_post_op *post_op, unsigned store_flags,
                         cpu_planned_epilogue *planned, cpu_planned_op *op) {
    (void)model;
    const ulna_tensor *y = post_op->layers[post_op->layer_count - 1]->outputs[0];
    cpu_planned_op *last = planned->count ? &planned->ops[planned->count - 1] : NULL;
    if (post_op->operand) {
        ulna_cpu_read_arithmetic(post_op->layers[0], &op->arithmetic);
        op->run = cpu_is_8_bits(y) ? run_bytes : run_words;
        return false;
    }
    if (cpu_is_8_bits(y)) {
        op->run = run_table;
        if (last) {
            return last->run == run_bytes &&
                   fold_table(op->packed, cpu_flip(y), &last->arithmetic.result);
        }
        return (store_flags & CPU_FUSES_FUNCTIONS) &&
               fold_table(op->packed, cpu_flip(y), &planned->store.rounding);
    }
    op->run = run_clamp;
    op->bounds = (ulna_range){ulna_unary_stored(op->desc, y, y, INT16_MIN),
                              ulna_unary_stored(op->desc, y, y, INT16_MAX)};
    if (last || !(store_flags & CPU_STORE_CLAMPS)) {
        return false;
    }
    planned->store.low =
        (float)ulna_clamp_int((int64_t)planned->store.low, op->bounds.min, op->bounds.max);
    planned->store.high =
        (float)ulna_clamp_int((int64_t)planned->store.high, op->bounds.min, op->bounds.max);
    return true;
}

const cpu_executor ulna_cpu_integer_executor = {takes, fold_or_plan};
