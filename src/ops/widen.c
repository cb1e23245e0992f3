// Runs a reference kernel, around a float32 copy of its tensors where its record asks for that.
#include "base/memory.h"
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/ops.h"

enum { MOST_TENSORS = 40 }; // no operator that widens has more

typedef struct widened {
    ulna_op_call call;
    size_t bytes; // of the copies, which come first in the scratch
    ulna_tensor copies[MOST_TENSORS];
    ulna_tensor *tensors[MOST_TENSORS]; // the inputs, then the outputs
} widened;

static void widen_tensor(widened *wide, size_t index, const ulna_tensor *tensor, char *scratch) {
    wide->tensors[index] = (ulna_tensor *)tensor;
    if (!tensor || tensor->type == ULNA_FLOAT32 || !ulna_is_real(tensor)) {
        return;
    }
    ulna_tensor *copy = &wide->copies[index];
    *copy = (ulna_tensor){.name = tensor->name, .type = ULNA_FLOAT32, .shape = tensor->shape};
    copy->data = scratch ? scratch + wide->bytes : NULL;
    wide->tensors[index] = copy;
    wide->bytes =
        ulna_size_add(wide->bytes, ulna_round_up(ulna_tensor_bytes(copy), ULNA_CACHE_LINE));
}

static void widen_call(widened *wide, const ulna_op_def *def, const ulna_op_call *call) {
    wide->bytes = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        wide->tensors[i] = (ulna_tensor *)call->inputs[i];
        if (!ulna_has_bit(def->parameter_inputs, i)) {
            widen_tensor(wide, i, call->inputs[i], call->scratch);
        }
    }
    for (size_t i = 0; i < call->output_count; i++) {
        widen_tensor(wide, call->input_count + i, call->outputs[i], call->scratch);
    }
    wide->call = *call;
    wide->call.inputs = (const ulna_tensor *const *)wide->tensors;
    wide->call.outputs = wide->tensors + call->input_count;
    wide->call.scratch = call->scratch ? (char *)call->scratch + wide->bytes : NULL;
}

size_t ulna_op_scratch_size(const ulna_op_def *def, const ulna_op_call *call) {
    if (!def->widen || !def->widen(call)) {
        return def->scratch_size ? def->scratch_size(call) : 0;
    }
    widened wide;
    widen_call(&wide, def, call);
    return ulna_size_add(wide.bytes, def->scratch_size ? def->scratch_size(&wide.call) : 0);
}

ulna_status ulna_op_run(const ulna_op_def *def, const ulna_op_call *call) {
    if (!def->widen || !def->widen(call)) {
        return def->run(call);
    }
    widened wide;
    widen_call(&wide, def, call);
    for (size_t i = 0; i < call->input_count; i++) {
        if (wide.call.inputs[i] != call->inputs[i]) {
            ulna_load_floats(call->inputs[i], wide.call.inputs[i]->data);
        }
    }
    ULNA_TRY(def->run(&wide.call));
    for (size_t i = 0; i < call->output_count; i++) {
        if (wide.call.outputs[i] != call->outputs[i]) {
            ulna_store_floats(call->outputs[i], wide.call.outputs[i]->data);
        }
    }
    return ULNA_OK;
}
