// Functions of two broadcast elements: arithmetic, comparisons and logic.
#include "semantics/binary.h"
#include "ops/rules.h"
#include "ops/runs.h"
#include "semantics/quantized.h"

static const char *const names[] = {
    [ULNA_ADD] = "add",
    [ULNA_SUB] = "sub",
    [ULNA_MUL] = "mul",
    [ULNA_DIV] = "div",
    [ULNA_FLOOR_DIV] = "floor_div",
    [ULNA_FLOOR_MOD] = "floor_mod",
    [ULNA_TRUNC_MOD] = "trunc_mod",
    [ULNA_MIN] = "min",
    [ULNA_MAX] = "max",
    [ULNA_SQUARED_DIFFERENCE] = "squared_difference",
    [ULNA_POW] = "pow",
    [ULNA_PRELU] = "prelu",
    [ULNA_ATAN2] = "atan2",
    [ULNA_EQUAL] = "equal",
    [ULNA_NOT_EQUAL] = "not_equal",
    [ULNA_LESS] = "less",
    [ULNA_LESS_EQUAL] = "less_equal",
    [ULNA_GREATER] = "greater",
    [ULNA_GREATER_EQUAL] = "greater_equal",
    [ULNA_AND] = "and",
    [ULNA_OR] = "or",
    [ULNA_XOR] = "xor",
    [ULNA_SHIFT_LEFT] = "shift_left",
    [ULNA_SHIFT_RIGHT] = "shift_right",
};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_binary_desc, function, ENUM), ULNA_NAMES(names)},
    {0},
};

static const char *kind(const void *desc) {
    return names[((const ulna_binary_desc *)desc)->function];
}

static ulna_binary_function function_of(const ulna_op_call *call) {
    return ((const ulna_binary_desc *)call->desc)->function;
}

static bool is_comparison(ulna_binary_function function) {
    return function >= ULNA_EQUAL && function <= ULNA_GREATER_EQUAL;
}

static bool takes(ulna_binary_function function, const ulna_tensor *x) {
    if (function >= ULNA_AND && function <= ULNA_SHIFT_RIGHT) {
        return !ulna_is_real(x);
    }
    return function != ULNA_ATAN2 || ulna_is_real(x);
}

static const char *encoding_word(const ulna_tensor *x) {
    return ulna_is_quantized(x) ? "quantised " : "";
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_binary_function function = function_of(call);
    const ulna_tensor *a = call->inputs[0];
    const ulna_tensor *b = call->inputs[1];
    ULNA_TRY(ulna_need_not_complex(call, a, "the inputs"));
    ULNA_TRY(ulna_need_not_complex(call, b, "the inputs"));
    if (function != ULNA_POW &&
        (a->type != b->type || ulna_is_quantized(a) != ulna_is_quantized(b))) {
        return ULNA_INVALID(call, "the inputs must have one type, not %s%s and %s%s",
                            encoding_word(a), ulna_type_name(a->type), encoding_word(b),
                            ulna_type_name(b->type));
    }
    if (!takes(function, a)) {
        return ULNA_CANNOT(call, "%s does not take %s%s", names[function], encoding_word(a),
                           ulna_type_name(a->type));
    }
    ulna_drop_axis_scales(call);
    if (is_comparison(function)) {
        ulna_set_type(call->outputs[0], ULNA_BOOL);
    }
    call->outputs[0]->shape = a->shape;
    return ulna_broadcast(call, &call->outputs[0]->shape, &b->shape);
}

static void run_on_reals(const ulna_op_call *call, const ulna_runs *at) {
    const ulna_binary_function function = function_of(call);
    double a[ULNA_CHUNK];
    double b[ULNA_CHUNK];
    ulna_load_run_reals(at, 0, call->inputs[0], a);
    ulna_load_run_reals(at, 1, call->inputs[1], b);
    // Rounding a double result gives float32's own for one operation, but this function has two.
    const bool rounds_twice =
        function == ULNA_SQUARED_DIFFERENCE && call->inputs[0]->type != ULNA_FLOAT64;
    for (size_t i = 0; i < at->length; i++) {
        a[i] = rounds_twice ? ulna_binary_real(function, (float)(a[i] - b[i]), 0)
                            : ulna_binary_real(function, a[i], b[i]);
    }
    ulna_store_reals(call->outputs[0], at->first, at->length, a);
}

static void run_formula(const ulna_op_call *call, const ulna_runs *at, const int64_t *a,
                        const int64_t *b) {
    const ulna_binary_function function = function_of(call);
    const ulna_tensor *y = call->outputs[0];
    const float scale_a = ulna_only_scale(call->inputs[0]);
    const float scale_b = ulna_only_scale(call->inputs[1]);
    if (function == ULNA_MUL) {
        const float factor = ulna_product_factor(scale_a, scale_b, ulna_only_scale(y));
        for (size_t i = 0; i < at->length; i++) {
            ulna_store_steps(y, at->first + i, (float)(a[i] * b[i]) * factor);
        }
        return;
    }
    const float factor_a = ulna_sum_factor(scale_a, ulna_only_scale(y), 1);
    const float factor_b =
        ulna_sum_factor(function == ULNA_SUB ? -scale_b : scale_b, ulna_only_scale(y), 1);
    for (size_t i = 0; i < at->length; i++) {
        ulna_store_steps(y, at->first + i, ((float)a[i] * factor_a) + ((float)b[i] * factor_b));
    }
}

static ulna_status run_on_integers(const ulna_op_call *call, const ulna_runs *at) {
    int64_t a[ULNA_CHUNK];
    int64_t b[ULNA_CHUNK];
    ulna_load_run_steps(at, 0, call->inputs[0], a);
    ulna_load_run_steps(at, 1, call->inputs[1], b);
    if (ulna_is_quantized(call->inputs[0])) {
        run_formula(call, at, a, b);
        return ULNA_OK;
    }
    for (size_t i = 0; i < at->length; i++) {
        int64_t result = 0;
        if (!ulna_binary_integer(function_of(call), call->inputs[0]->type, a[i], b[i], &result)) {
            return ULNA_FAIL(call->error, ULNA_INVALID_DATA,
                             "element %zu divides an integer by zero", at->first + i);
        }
        ulna_store_integer(call->outputs[0], at->first + i, result);
    }
    return ULNA_OK;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *a = call->inputs[0];
    const ulna_tensor *b = call->inputs[1];
    const ulna_tensor *y = call->outputs[0];
    const bool has_formula = function_of(call) <= ULNA_MUL && ulna_has_one_scale(a) &&
                             ulna_has_one_scale(b) && ulna_has_one_scale(y);
    const bool on_integers = has_formula || (!ulna_is_real(a) && !ulna_is_real(b));
    const ulna_shape *parts[] = {&a->shape, &b->shape};
    for (ulna_runs at = ulna_runs_over(&y->shape, parts, 2); ulna_next_run(&at);) {
        if (on_integers) {
            ULNA_TRY(run_on_integers(call, &at));
        } else {
            run_on_reals(call, &at);
        }
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_binary_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_ELEMENTWISE | ULNA_FUSES_QDQ,
    .desc_size = sizeof(ulna_binary_desc),
    .fields = fields,
    .min_inputs = 2,
    .infer = infer,
    .run = run,
    .kind = kind,
};
