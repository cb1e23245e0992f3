// Softmax and its logarithm, along one axis.
#include "ops/elements.h"
#include "ops/lines.h"
#include "semantics/quantized.h"

#include <ulna/ops/normalizing.h>

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_softmax_desc, axis, INT32)},
    {ULNA_FIELD(ulna_softmax_desc, beta, FLOAT)},
    {ULNA_FIELD(ulna_softmax_desc, log, BOOL)},
    {0},
};

static const char *kind(const void *desc) {
    return ((const ulna_softmax_desc *)desc)->log ? "log_softmax" : "softmax";
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_softmax_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    if (!isfinite(desc->beta)) {
        return ULNA_INVALID(call, "beta cannot be %g", (double)desc->beta);
    }
    call->outputs[0]->shape = x->shape;
    int32_t axis = 0;
    return x->shape.rank < 0 ? ULNA_OK : ulna_resolve_axis(call, desc->axis, x->shape.rank, &axis);
}

// One line.
static size_t scratch_size(const ulna_op_call *call) {
    const ulna_softmax_desc *desc = call->desc;
    return ulna_size_mul((size_t)ulna_dim(call->inputs[0], desc->axis), sizeof(double));
}

static void run_on_reals(const ulna_op_call *call, const ulna_lines *lines, size_t start) {
    const ulna_softmax_desc *desc = call->desc;
    double *values = call->scratch;
    double max = -INFINITY;
    for (size_t i = 0; i < lines->length; i++) {
        values[i] = desc->beta * ulna_load_real(call->inputs[0], start + (i * lines->stride));
        max = values[i] > max ? values[i] : max;
    }
    double maxima = 0; // counted apart, since their weight of 1 would swamp a tiny rest
    double rest = 0;
    for (size_t i = 0; i < lines->length; i++) {
        const double weight = exp(values[i] - max);
        values[i] = desc->log ? values[i] - max : weight;
        maxima += weight == 1;
        rest += weight == 1 ? 0 : weight;
    }
    const double log_sum = log1p((maxima - 1) + rest);
    for (size_t i = 0; i < lines->length; i++) {
        ulna_store_real(call->outputs[0], start + (i * lines->stride),
                        desc->log ? values[i] - log_sum : values[i] / (maxima + rest));
    }
}

typedef union weight_tables {
    uint32_t bytes[256];
    ulna_word_softmax_tables words;
} weight_tables;

// The weights of 8 bits are whole numbers, which float32 holds.
static float weight_at(const ulna_tensor *x, const weight_tables *tables, int64_t distance) {
    return ulna_type_bits(x->type) == 8
               ? (float)tables->bytes[distance]
               : ulna_word_softmax_weight(&tables->words, (uint32_t)distance);
}

static void run_by_table(const ulna_op_call *call, const ulna_lines *lines, size_t start,
                         const weight_tables *tables) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    int64_t *stored = call->scratch;
    int64_t max = INT64_MIN;
    for (size_t i = 0; i < lines->length; i++) {
        stored[i] = ulna_load_integer(x, start + (i * lines->stride));
        max = ulna_max_int(max, stored[i]);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < lines->length; i++) {
        sum += ulna_whole_softmax_weight(weight_at(x, tables, max - stored[i]));
    }
    const float factor = ulna_softmax_factor(sum, ulna_only_scale(y));
    for (size_t i = 0; i < lines->length; i++) {
        ulna_store_steps(y, start + (i * lines->stride),
                         weight_at(x, tables, max - stored[i]) * factor);
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_softmax_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    const ulna_lines lines = ulna_lines_along(&x->shape, desc->axis);
    const bool by_table = !desc->log && desc->beta >= 0 && ulna_type_bits(x->type) >= 8 &&
                          ulna_has_one_scale(x) && ulna_only_scale(x) > 0 && ulna_has_one_scale(y);
    weight_tables tables;
    if (by_table && ulna_type_bits(x->type) == 8) {
        ulna_softmax_table(ulna_only_scale(x), desc->beta, tables.bytes);
    } else if (by_table) {
        ulna_fill_word_softmax_tables(ulna_only_scale(x), desc->beta, &tables.words);
    }
    for (size_t line = 0; line < lines.count; line++) {
        if (by_table) {
            run_by_table(call, &lines, ulna_line_start(&lines, line), &tables);
        } else {
            run_on_reals(call, &lines, ulna_line_start(&lines, line));
        }
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_softmax_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ | ULNA_PREFERS_LAST_AXIS | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_softmax_desc),
    .fields = fields,
    .min_inputs = 1,
    .axes_field = "axis",
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .kind = kind,
};
