#include "model/model.h"

#include "base/errors.h"
#include "graph/signatures.h"

#include <string.h>

void ulna_unprepare(ulna_assignment *assignment) {
    const ulna_provider *provider = assignment->provider;
    if (assignment->is_adopted && provider->table->release) {
        provider->table->release(provider->context, assignment->prepared.handle);
    }
    ulna_store_release(assignment->packed);
    assignment->packed = NULL;
    assignment->prepared = (ulna_prepared){0};
    assignment->is_prepared = assignment->is_adopted = false;
}

void ulna_release_prepared(ulna_model *model) {
    for (size_t i = 0; i < model->assignments.count; i++) {
        ulna_unprepare(model->assignments.items[i]);
    }
    // A PreCompiled layer's destructor may need its backend's context.
    ulna_release_blobs(&model->network->family->blobs);
}

void ulna_model_free(ulna_model *model) {
    if (!model || atomic_fetch_sub_explicit(&model->owners, 1, memory_order_acq_rel) != 1) {
        return;
    }
    for (size_t i = 1; model->signatures && i < ulna_signature_count(model->network); i++) {
        if (model->signatures[i]) {
            ulna_release_prepared(model->signatures[i]);
        }
    }
    ulna_release_prepared(model);
    for (size_t i = model->provider_count; i-- > 0;) {
        ulna_close_provider(model->providers[i]);
    }
    ulna_network_free(model->network);
}

bool ulna_is_parameter(const ulna_node *node, size_t index) {
    const ulna_subgraph *body = node->layer.body;
    for (const ulna_use *use = body ? ulna_value_of(body->inputs[index])->uses : NULL; use;
         use = use->next) {
        if (use->node && ulna_is_parameter(use->node, (size_t)(use - use->node->uses))) {
            return true;
        }
    }
    return ulna_has_bit(node->def->parameter_inputs, index);
}

size_t ulna_memory_index(const ulna_model *model, const ulna_memory_kind *kind) {
    size_t index = 0;
    while (model->memories[index].kind != kind) {
        index++;
    }
    return index;
}

const ulna_port *ulna_model_input(const ulna_model *model, size_t index) {
    return ulna_network_input(model->network, index);
}

const ulna_port *ulna_model_output(const ulna_model *model, size_t index) {
    return ulna_network_output(model->network, index);
}

const ulna_port *ulna_model_state(const ulna_model *model, size_t index) {
    return ulna_list_at(&model->states, index);
}

const ulna_metadata *ulna_model_metadata(const ulna_model *model, size_t index) {
    return ulna_network_metadata(model->first->network, index);
}

const char *ulna_model_data_file(const ulna_model *model, size_t index) {
    return ulna_list_at(&model->network->family->data_files, index);
}

size_t ulna_model_input_count(const ulna_model *model) {
    return model->network->inputs.count;
}

size_t ulna_model_output_count(const ulna_model *model) {
    return model->network->outputs.count;
}

static size_t find_port(const ulna_list *ports, const char *name) {
    for (size_t i = 0; i < ports->count; i++) {
        if (strcmp(((const ulna_port *)ports->items[i])->name, name) == 0) {
            return i;
        }
    }
    for (size_t i = 0; *name && i < ports->count; i++) {
        if (strcmp(((const ulna_port *)ports->items[i])->tensor->name, name) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}

size_t ulna_model_find_input(const ulna_model *model, const char *name) {
    return find_port(&model->network->inputs, name);
}

size_t ulna_model_find_output(const ulna_model *model, const char *name) {
    return find_port(&model->network->outputs, name);
}

const ulna_report *ulna_model_report(const ulna_model *model) {
    return &model->report;
}

const char *ulna_model_signature_name(const ulna_model *model, size_t index) {
    const ulna_signature *signature = ulna_signature_at(model->first->network, index);
    return signature ? signature->name : NULL;
}

ulna_status ulna_model_signature(const ulna_model *model, const char *name,
                                 const ulna_model **signature, ulna_error *error) {
    const ulna_model *first = model->first;
    const size_t index = name ? ulna_find_signature(first->network, name) : 0;
    *signature = NULL;
    if (index == SIZE_MAX) {
        const size_t count = ulna_signature_count(first->network);
        ulna_error_set(error, ULNA_INVALID_ARGUMENT, "there is no signature '%s'; the model has%s",
                       name, count ? "" : " none");
        for (size_t i = 0; error && i < count; i++) {
            ulna_error_append(error, "%s '%s'", i ? "," : "", ulna_model_signature_name(first, i));
        }
        return ULNA_INVALID_ARGUMENT;
    }
    *signature = index ? first->signatures[index] : first;
    if (index && !*signature) {
        const ulna_signature *failed = ulna_signature_at(first->network, index);
        return ULNA_FAIL(error, failed->status, "signature '%s': %s", name, failed->reason);
    }
    return ULNA_OK;
}
