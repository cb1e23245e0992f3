// Batch normalisation, as a Mul and an Add whose operands fold to constants.
#include "graph/graph.h"
#include "ops/rules.h"

#include <ulna/ops/elementwise.h>
#include <ulna/ops/normalizing.h>

enum { X, MEAN, VARIANCE, SCALE, BIAS, INPUT_COUNT };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_batch_norm_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_batch_norm_desc, epsilon, FLOAT)},
    {0},
};

static ulna_status check(const ulna_op_call *call) {
    static const char *const names[] = {"the input", "the mean", "the variance", "the scale",
                                        "the bias"};
    ULNA_TRY(ulna_need_rank(call, call->inputs[X], names[X], 2, ULNA_MAX_RANK));
    ULNA_TRY(ulna_need_real(call, call->inputs[X], names[X]));
    const ulna_shape each_channel = ULNA_SHAPE(ulna_dim(call->inputs[X], -1));
    for (size_t i = MEAN; i < INPUT_COUNT; i++) {
        ULNA_TRY(ulna_need_real(call, call->inputs[i], names[i]));
        ULNA_TRY(ulna_need_shape(call, call->inputs[i], names[i], &each_channel));
    }
    return ULNA_OK;
}

static void expand(ulna_network *network, const ulna_layer_spec *spec,
                   const ulna_tensor **outputs) {
    ulna_error error = {0};
    if (check(&(ulna_op_call){.inputs = spec->inputs, .error = &error}) != ULNA_OK) {
        ulna_graph_fail(network, error.status, "batch_norm: %s", error.message);
        return;
    }
    const ulna_batch_norm_desc *desc = spec->desc;
    const ulna_tensor *x = spec->inputs[X];
    const ulna_type type = x->type == ULNA_FLOAT64 ? ULNA_FLOAT64 : ULNA_FLOAT32;
    const ulna_tensor *in[INPUT_COUNT] = {0};
    for (size_t i = 0; i < INPUT_COUNT; i++) {
        const ulna_tensor *given = spec->inputs[i];
        in[i] = given && given->type != type ? ulna_add_convert(network, NULL, given, type, NULL)
                                             : given;
    }
    const ulna_tensor *spread = ulna_add_unary(network, NULL, in[VARIANCE],
                                               &(ulna_unary_desc){ULNA_LINEAR, 1, desc->epsilon});
    const ulna_tensor *factor =
        ulna_add_unary(network, NULL, spread, &(ulna_unary_desc){ULNA_RSQRT});
    if (in[SCALE]) {
        factor = ulna_add_binary(network, NULL, ULNA_MUL, factor, in[SCALE]);
    }
    const ulna_tensor *centre = ulna_add_binary(network, NULL, ULNA_MUL, in[MEAN], factor);
    const ulna_tensor *shift =
        in[BIAS] ? ulna_add_binary(network, NULL, ULNA_SUB, in[BIAS], centre)
                 : ulna_add_unary(network, NULL, centre, &(ulna_unary_desc){ULNA_NEG});
    const ulna_tensor *scaled = ulna_add_binary(network, NULL, ULNA_MUL, in[X], factor);
    const ulna_tensor *y = ulna_add_binary(network, NULL, ULNA_ADD, scaled, shift);
    outputs[0] = ulna_encode_as(network, y, x->type, &x->quantization);
}

const ulna_op_def ulna_op_batch_norm_def = {
    .desc_size = sizeof(ulna_batch_norm_desc),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = INPUT_COUNT,
    .layout_inputs = ULNA_BIT(X),
    .expand = expand,
};
