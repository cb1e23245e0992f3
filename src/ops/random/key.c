// A new key for random numbers. The session makes it, and it is not pure: each run gets another.
#include "ops/random/key.h"

#include <ulna/ops/random.h>

static const ulna_shape key_shape = {1, {2}};

ulna_status ulna_need_random_key(const ulna_op_call *call) {
    const ulna_tensor *key = call->inputs[0];
    if (key->type != ULNA_INT64) {
        return ULNA_INVALID(call, "the key must be int64, not %s", ulna_type_name(key->type));
    }
    return ulna_need_shape(call, key, "the key", &key_shape);
}

static ulna_status infer(const ulna_op_call *call) {
    ulna_set_type(call->outputs[0], ULNA_INT64);
    call->outputs[0]->shape = key_shape;
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_random_key_desc, stream, INT64)},
    {ULNA_FIELD(ulna_random_key_desc, repeatable, BOOL)},
    {0},
};

const ulna_op_def ulna_op_random_key_def = {
    .flags = ULNA_ENGINE_OP,
    .since_minor = 1,
    .desc_size = sizeof(ulna_random_key_desc),
    .fields = fields,
    .infer = infer,
};
