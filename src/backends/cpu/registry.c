// Finds the implementation of a layer, and has it pack its weights.
#include "backends/cpu/registry.h"

#include "backends/cpu/stages.h"
#include "semantics/refusal.h"

#include <string.h>
#include <ulna/ops/custom.h>

#define NAME_SIZE ULNA_CACHE_LINE

#define ADDRESS(name) &ulna_cpu_##name,
static const cpu_implementation *const implementations[] = {CPU_IMPLEMENTATIONS(ADDRESS)};

static bool is_offered(const cpu_implementation *implementation, const ulna_layer *layer) {
    if (layer->op == ULNA_OP_FUSED) {
        return strcmp(((const ulna_fused_desc *)layer->desc)->kind, implementation->name) == 0;
    }
    bool found = false;
    for (size_t i = 0; i < ULNA_COUNT_OF(implementation->ops); i++) {
        found |= implementation->ops[i] == layer->op;
    }
    return found;
}

bool ulna_cpu_read_layer(const cpu_model *model, const cpu_implementation *implementation,
                         const ulna_layer *layer, cpu_prepared_layer *read) {
    read->layer = layer;
    read->group_start = read->own_start = NAME_SIZE;
    if (!is_offered(implementation, layer)) {
        return false;
    }
    if (!implementation->fusion) {
        return true;
    }
    if (!ulna_cpu_read_group(model, layer, implementation->fusion, &read->group)) {
        return false;
    }
    read->layer = read->group.head;
    read->own_start += ulna_cpu_group_size(&read->group);
    return is_offered(implementation, read->layer);
}

// A Fused layer is for the implementation that `rewrite` chose, which need not be asked again.
const cpu_implementation *ulna_cpu_choose(const cpu_model *model, const ulna_layer *layer,
                                          ulna_error *reason) {
    ulna_refuse_types(layer, model->host->layer_kind(layer), reason);
    for (size_t i = 0; i < ULNA_COUNT_OF(implementations); i++) {
        const cpu_implementation *candidate = implementations[i];
        if (is_offered(candidate, layer) && !candidate->adopts_from &&
            (layer->op == ULNA_OP_FUSED ||
             (candidate->supports(model, layer, reason) == ULNA_OK &&
              (!candidate->is_preferred || candidate->is_preferred(model, layer))))) {
            return candidate;
        }
    }
    return NULL;
}

ulna_status ulna_cpu_supports_all(const cpu_model *model, const ulna_layer *layer,
                                  ulna_error *reason) {
    (void)model;
    (void)layer;
    (void)reason;
    return ULNA_OK;
}

// Implementations count on the wiring of the Fused layers that `rewrite` makes.
ulna_status ulna_cpu_supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    if (layer->op == ULNA_OP_FUSED) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it fuses layers itself");
    }
    return cpu_supports_if(ulna_cpu_choose(model, layer, reason));
}

static ulna_status pack(const cpu_implementation *implementation, const cpu_prepared_layer *read,
                        cpu_preparation *job) {
    if (!implementation->fits) {
        ULNA_TRY(ulna_cpu_reserve_packed(
            job,
            implementation->packed_size ? implementation->packed_size(job->model, job->layer) : 0));
    }
    if (implementation->prepare) {
        ULNA_TRY(implementation->prepare(job));
    }
    char *start = (char *)job->prepared->bytes.data;
    (void)snprintf(start, NAME_SIZE, "%s", implementation->name);
    return implementation->fusion
               ? ulna_cpu_pack_group(job, &read->group, start + read->group_start)
               : ULNA_OK;
}

ulna_status ulna_cpu_prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                             ulna_error *error) {
    const cpu_implementation *implementation = ulna_cpu_choose(model, layer, error);
    cpu_prepared_layer read;
    if (!implementation || !ulna_cpu_read_layer(model, implementation, layer, &read)) {
        return ULNA_UNSUPPORTED;
    }
    cpu_preparation job = {.model = model,
                           .layer = read.layer,
                           .error = error,
                           .prepared = prepared,
                           .prefix_size = read.own_start};
    ulna_cpu_name_kernel(&job, "%s", implementation->name);
    const ulna_status status = pack(implementation, &read, &job);
    ulna_cpu_release_temporaries(&job);
    const bool is_coarse =
        implementation->fusion && ulna_cpu_is_coarse(model, &read.group.epilogue);
    (void)snprintf(prepared->kernel, sizeof prepared->kernel, "%s%s.%.16s", job.kernel,
                   is_coarse ? "_fast" : "", job.model->target);
    prepared->packed_inputs = layer->op == ULNA_OP_FUSED ? 0 : implementation->packed_inputs;
    return status;
}

static bool fits(const cpu_model *model, const cpu_implementation *implementation,
                 const ulna_layer *layer, ulna_bytes bytes) {
    cpu_prepared_layer read;
    const char *packer =
        implementation->adopts_from ? implementation->adopts_from : implementation->name;
    if (bytes.size < NAME_SIZE || strncmp(bytes.data, packer, NAME_SIZE) != 0 ||
        !ulna_cpu_read_layer(model, implementation, layer, &read) || bytes.size < read.own_start ||
        implementation->supports(model, read.layer, NULL) != ULNA_OK) {
        return false;
    }
    const ulna_bytes own = {(const char *)bytes.data + read.own_start, bytes.size - read.own_start};
    if (implementation->fits) {
        return implementation->fits(model, read.layer, own);
    }
    return own.size ==
           (implementation->packed_size ? implementation->packed_size(model, read.layer) : 0);
}

ulna_status ulna_cpu_adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    for (size_t i = 0; i < ULNA_COUNT_OF(implementations); i++) {
        const cpu_implementation *implementation = implementations[i];
        if (!fits(model, implementation, layer, prepared->bytes)) {
            continue;
        }
        prepared->handle = (void *)implementation;
        if (implementation->adopts_from) {
            prepared->packed_inputs = implementation->packed_inputs;
            (void)snprintf(prepared->kernel, sizeof prepared->kernel, "%s.%.16s",
                           implementation->name, ((const cpu_model *)model)->target);
        }
        return ULNA_OK;
    }
    return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the packed weights do not fit the layer");
}
