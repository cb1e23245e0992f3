// Finds the kind of a layer, and has it pack its weights.
#include "backends/cpu/stages.h"

#include <string.h>
#include <ulna/ops/custom.h>

// The kinds of all three lists, numbered from 0; NULL past the end.
static const cpu_kind *kind_at(size_t index) {
    const cpu_kind *const *const lists[] = {ulna_cpu_integer_kinds, ulna_cpu_matrix_kinds,
                                            ulna_cpu_general_kinds};
    for (size_t list = 0; list < ULNA_COUNT_OF(lists); list++) {
        for (const cpu_kind *const *kind = lists[list]; *kind; kind++) {
            if (index-- == 0) {
                return *kind;
            }
        }
    }
    return NULL;
}

static bool is_offered(const cpu_kind *kind, const ulna_layer *layer) {
    if (layer->op != ULNA_OP_FUSED) {
        return kind->op == layer->op;
    }
    const ulna_fused_desc *desc = layer->desc;
    return layer->body->layer_count > 0 && strcmp(desc->kind, kind->name) == 0;
}

static const cpu_kind *find_kind(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    const ulna_tensor *x = ulna_optional_input(layer, 0);
    ulna_error_set(reason, ULNA_UNSUPPORTED, "no kernel for %s%s%s%s",
                   model->host->layer_kind(layer), x ? " on " : "",
                   x && ulna_is_quantized(x) ? "quantised " : "", x ? ulna_type_name(x->type) : "");
    const cpu_kind *kind = NULL;
    for (size_t i = 0; (kind = kind_at(i)); i++) {
        if (is_offered(kind, layer) && kind->supports(model, layer, reason) == ULNA_OK) {
            break;
        }
    }
    return kind;
}

// Kinds count on the wiring of the Fused layers that `rewrite` makes, which are not asked about.
ulna_status ulna_cpu_supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    if (layer->op == ULNA_OP_FUSED) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it fuses layers itself");
    }
    return find_kind(model, layer, reason) ? ULNA_OK : ULNA_UNSUPPORTED;
}

void *ulna_cpu_reserve_packed(const cpu_model *model, ulna_prepared *prepared, size_t size) {
    const size_t total = ulna_size_add(size, CPU_KIND_NAME_SIZE);
    char *bytes = model->host->reserve_prepared(prepared, total);
    if (!bytes) {
        return NULL;
    }
    prepared->bytes = (ulna_bytes){bytes, total};
    return bytes + CPU_KIND_NAME_SIZE;
}

void ulna_cpu_name_kernel(const cpu_model *model, ulna_prepared *prepared, const char *format,
                          ...) {
    char name[sizeof prepared->kernel - 12];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    (void)snprintf(prepared->kernel, sizeof prepared->kernel, "%s.%.10s", name,
                   ulna_cpu_isa_name(model->isa));
}

ulna_status ulna_cpu_prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                             ulna_error *error) {
    const cpu_kind *kind = find_kind(model, layer, error);
    if (!kind) {
        return ULNA_UNSUPPORTED;
    }
    ulna_cpu_name_kernel(model, prepared, "%s", kind->name);
    if (kind->prepare) {
        ULNA_TRY(kind->prepare(model, layer, prepared, error));
    }
    if (!prepared->bytes.data && !ulna_cpu_reserve_packed(model, prepared, 0)) {
        return ulna_out_of_memory(error);
    }
    (void)snprintf((char *)prepared->bytes.data, CPU_KIND_NAME_SIZE, "%s", kind->name);
    return ULNA_OK;
}

ulna_status ulna_cpu_adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    const cpu_kind *kind = NULL;
    for (size_t i = 0; prepared->bytes.size >= CPU_KIND_NAME_SIZE && (kind = kind_at(i)); i++) {
        if (is_offered(kind, layer) &&
            strncmp(prepared->bytes.data, kind->name, CPU_KIND_NAME_SIZE) == 0) {
            break;
        }
    }
    if (!kind || kind->supports(model, layer, error) != ULNA_OK ||
        (kind->fits && !kind->fits(model, layer, cpu_packed_bytes(prepared)))) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the packed weights do not fit the layer");
    }
    prepared->handle = (void *)kind;
    return ULNA_OK;
}
