#include "backends/opencl/registry.h"

#include "backends/opencl/stages.h"
#include "semantics/refusal.h"

#include <string.h>
#include <ulna/ops/custom.h>

#define ADDRESS(name) &ulna_opencl_##name,
static const opencl_implementation *const implementations[] = {OPENCL_IMPLEMENTATIONS(ADDRESS)};

// A Fused layer is for the implementation that `rewrite` chose, which need not be asked again.
static bool takes(const opencl_implementation *candidate, const opencl_model *model,
                  const ulna_layer *layer, ulna_error *reason) {
    if (layer->op == ULNA_OP_FUSED) {
        return strcmp(((const ulna_fused_desc *)layer->desc)->kind, candidate->name) == 0;
    }
    const bool is_offered = candidate->supports && (!candidate->op || candidate->op == layer->op);
    return is_offered && candidate->supports(model, layer, reason) == ULNA_OK;
}

const opencl_implementation *ulna_opencl_choose(const opencl_model *model, const ulna_layer *layer,
                                                ulna_error *reason) {
    ulna_refuse_types(layer, model->host->layer_kind(layer), reason);
    for (size_t i = 0; i < ULNA_COUNT_OF(implementations); i++) {
        if (takes(implementations[i], model, layer, reason)) {
            return implementations[i];
        }
    }
    return NULL;
}

ulna_status ulna_opencl_check_sizes(const opencl_model *model, const ulna_layer *layer,
                                    ulna_error *error) {
    for (size_t i = 0; i < layer->input_count + layer->output_count; i++) {
        const ulna_tensor *tensor =
            i < layer->input_count ? layer->inputs[i] : layer->outputs[i - layer->input_count];
        if (tensor && ulna_tensor_count(tensor) > OPENCL_MOST_ELEMENTS) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "'%s' has more than 2^30 elements",
                             tensor->name);
        }
        if (tensor && !tensor->is_constant) {
            ULNA_TRY(
                ulna_opencl_check_fit(model->device, "a tensor", ulna_tensor_bytes(tensor), error));
        }
    }
    return ULNA_OK;
}

ulna_status ulna_opencl_supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    const opencl_model *self = model;
    const ulna_op op = layer->op;
    if (op == ULNA_OP_FUSED) { // implementations count on the wiring of those that `rewrite` makes
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it fuses layers itself");
    }
    if (op == ULNA_OP_IDENTITY || op == ULNA_OP_RESHAPE || op == ULNA_OP_SQUEEZE ||
        op == ULNA_OP_UNSQUEEZE) { // they only relabel their input
        return ulna_opencl_check_fit(self->device, "a tensor", ulna_tensor_bytes(layer->outputs[0]),
                                     reason);
    }
    ULNA_TRY(ulna_opencl_check_sizes(self, layer, reason));
    return ulna_opencl_choose(model, layer, reason) ? ULNA_OK : ULNA_UNSUPPORTED;
}

uint64_t ulna_opencl_all_but_first(const ulna_layer *layer) {
    (void)layer;
    return ~(uint64_t)1;
}
