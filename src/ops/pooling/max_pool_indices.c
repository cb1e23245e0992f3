// Where each maximum of a max pooling comes from.
#include "ops/elements.h"
#include "ops/pooling/windows.h"
#include "ops/rules.h"

static ulna_status infer(const ulna_op_call *call) {
    if (((const ulna_pool_desc *)call->desc)->function != ULNA_POOL_MAX) {
        return ULNA_INVALID(call, "only max pooling has indices");
    }
    ULNA_TRY(ulna_pool_infer(call));
    ulna_set_type(call->outputs[0], ULNA_INT64);
    return ULNA_OK;
}

static void store_indices(const ulna_op_call *call, const ulna_pool_window *window) {
    double maxima[ULNA_CHUNK];
    ulna_pool_maxima(call->inputs[0], window, maxima,
                     (int64_t *)call->outputs[0]->data + window->output);
}

static ulna_status run(const ulna_op_call *call) {
    ulna_pool_each_window(call, store_indices);
    return ULNA_OK;
}

const ulna_op_def ulna_op_max_pool_indices_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_pool_desc),
    .fields = ulna_pool_fields,
    .min_inputs = 1,
    .layout_inputs = ULNA_BIT(0),
    .infer = infer,
    .run = run,
    .scratch_size = ulna_pool_scratch_size,
    .work = ulna_pool_work,
};
