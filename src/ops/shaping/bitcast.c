// Bitcast: the same bytes as another type. One of another size adds or drops a last axis.
#include "ops/copy.h"
#include "ops/rules.h"

#include <ulna/ops/shaping.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_bitcast_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ulna_shape *shape = &call->outputs[0]->shape;
    const int64_t from_bits = (int64_t)ulna_type_bits(x->type);
    const int64_t to_bits = (int64_t)ulna_type_bits(desc->type);
    if (!from_bits || !to_bits) {
        return ULNA_INVALID(call, "it needs a type to cast to");
    }
    ulna_set_type(call->outputs[0], desc->type);
    *shape = x->shape;
    if (shape->rank < 0 || from_bits == to_bits) {
        return ULNA_OK;
    }
    if (from_bits > to_bits) {
        ULNA_TRY(ulna_need_rank(call, x, "the input", 0, ULNA_MAX_RANK - 1));
        shape->dims[shape->rank++] = from_bits / to_bits;
        return ULNA_OK;
    }
    if (shape->rank == 0 || !ulna_dims_agree(ulna_dim(x, -1), to_bits / from_bits)) {
        return ULNA_INVALID(call, "%s from %s needs a last axis of %lld, not shape %s",
                            ulna_type_name(desc->type), ulna_type_name(x->type),
                            (long long)(to_bits / from_bits), ulna_shape_text(shape).text);
    }
    shape->dims[--shape->rank] = 0;
    return ULNA_OK;
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_bitcast_desc, type, TYPE)}, {0}};

const ulna_op_def ulna_op_bitcast_def = {
    .flags = ULNA_PURE | ULNA_VIEW | ULNA_COMPUTES | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_bitcast_desc),
    .fields = fields,
    .min_inputs = 1,
    .infer = infer,
    .run = ulna_run_view,
};
