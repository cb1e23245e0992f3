#include "model/model.h"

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

void ulna_model_free(ulna_model *model) {
    if (!model || atomic_fetch_sub_explicit(&model->owners, 1, memory_order_acq_rel) != 1) {
        return;
    }
    for (size_t i = 0; i < model->assignments.count; i++) {
        ulna_unprepare(model->assignments.items[i]);
    }
    // A PreCompiled layer's destructor may need its backend's context.
    ulna_release_blobs(&model->network->family->blobs);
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
    return ulna_list_at(&model->network->states, index);
}

const ulna_metadata *ulna_model_metadata(const ulna_model *model, size_t index) {
    return ulna_network_metadata(model->network, index);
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
