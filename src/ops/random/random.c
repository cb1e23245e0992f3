// Uniform and normal numbers, from a key.
#include "semantics/random.h"
#include "ops/parameters.h"
#include "ops/random/key.h"

enum { KEY, SHAPE };

static ulna_status infer(const ulna_op_call *call) {
    const ulna_type type = ((const ulna_random_desc *)call->desc)->type;
    ULNA_TRY(ulna_need_random_key(call));
    if (type != ULNA_FLOAT32 && type != ULNA_FLOAT64) {
        return ULNA_CANNOT(call, "it makes float32 or float64, not %s", ulna_type_name(type));
    }
    ulna_set_type(call->outputs[0], type);
    return ulna_read_shape(call, call->inputs[SHAPE], &call->outputs[0]->shape);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *y = call->outputs[0];
    ulna_draw_random(call->desc, call->inputs[KEY]->data, 0, ulna_tensor_count(y), y->data);
    return ULNA_OK;
}

static const char *const distributions[] = {"uniform", "normal"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_random_desc, distribution, ENUM), ULNA_NAMES(distributions)},
    {ULNA_FIELD(ulna_random_desc, type, TYPE), .zero_means = ULNA_FLOAT32},
    {0},
};

const ulna_op_def ulna_op_random_def = {
    .since_minor = 1,
    .desc_size = sizeof(ulna_random_desc),
    .fields = fields,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(SHAPE),
    .infer = infer,
    .run = run,
};
