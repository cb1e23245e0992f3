// The node that runs a partition. Its model reads and writes LiteRT's tensors where they lie.
//
// A model is compiled for exactly the shapes that its inputs have, which is fastest, and is what
// some backends need. If they keep changing, the sizes that have varied are left open instead, so
// that a new shape costs only a plan.
#include "delegate.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

// Programs often allocate once with the file's shapes, and once with their own.
#define EXACT_COMPILATIONS 2

// What an input or a variable was when the node was last prepared.
typedef struct operand {
    int index;
    int type;
    ulna_shape shape;
    ulna_shape widest; // open where it has varied
} operand;

typedef struct kernel {
    delegate *owner;
    partition part;
    operand *operands; // the inputs, and then the variables
    size_t operand_count;
    size_t *states;           // the model's state for each variable, or SIZE_MAX
    ulna_shape *input_shapes; // the model's
    output_tensor *outputs;
    ulna_model *model;
    ulna_session *session;
    size_t compilations;
    bool is_ready;          // for the operands as they are
    bool has_logged_copies; // since it was compiled
} kernel;

static void unload(kernel *self) {
    if (self->session && self->owner->settings.model.profile) {
        print_profile(self->session);
    }
    ulna_session_free(self->session);
    ulna_model_free(self->model);
    self->session = NULL;
    self->model = NULL;
}

static void free_kernel(litert_context *context, void *user_data) {
    kernel *self = user_data;
    if (self) {
        for (size_t i = 0; self->outputs && i < self->part.outputs.count; i++) {
            output_release(&self->outputs[i], context);
        }
        unload(self);
        delegate_release(self->owner);
        partition_free(&self->part);
        free(self->operands);
        free(self->states);
        free(self->input_shapes);
        free(self->outputs);
        free(self);
    }
}

ulna_status kernel_create(delegate *owner, partition *part, void **user_data, ulna_error *error) {
    kernel *self = malloc(sizeof *self);
    if (!self) {
        return OUT_OF_MEMORY(error);
    }
    const tensor_list inputs = part->inputs;
    const tensor_list variables = part->variables;
    *self = (kernel){
        .owner = owner,
        .part = *part,
        .operands = calloc(inputs.count + variables.count + 1, sizeof *self->operands),
        .operand_count = inputs.count + variables.count,
        .states = calloc(variables.count + 1, sizeof *self->states),
        .input_shapes = calloc(inputs.count + 1, sizeof *self->input_shapes),
        .outputs = calloc(part->outputs.count + 1, sizeof *self->outputs),
    };
    *part = (partition){0};
    atomic_fetch_add(&owner->owners, 1);
    if (!self->operands || !self->states || !self->input_shapes || !self->outputs) {
        free_kernel(NULL, self);
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < self->operand_count; i++) {
        self->operands[i].index =
            i < inputs.count ? inputs.indices[i] : variables.indices[i - inputs.count];
    }
    for (size_t i = 0; i < self->part.outputs.count; i++) {
        self->outputs[i].index = self->part.outputs.indices[i];
    }
    *user_data = self;
    return ULNA_OK;
}

// ---- Following the operands

static bool covers(const ulna_shape *open, const ulna_shape *shape) {
    bool does = open->rank == shape->rank;
    for (int32_t axis = 0; does && axis < shape->rank; axis++) {
        does = open->dims[axis] == ULNA_UNKNOWN || open->dims[axis] == shape->dims[axis];
    }
    return does;
}

static void widen(ulna_shape *widest, const ulna_shape *shape) {
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (widest->dims[axis] != shape->dims[axis]) {
            widest->dims[axis] = ULNA_UNKNOWN;
        }
    }
}

// Notes what has changed, and unloads a model that cannot take it.
static ulna_status follow_operands(kernel *self, const litert_context *context, ulna_error *error) {
    for (size_t i = 0; i < self->operand_count; i++) {
        operand *seen = &self->operands[i];
        const litert_tensor *tensor = &context->tensors[seen->index];
        const ulna_shape shape = tensor_shape(tensor);
        if (seen->type == tensor->type && ulna_shape_equal(&seen->shape, &shape)) {
            continue;
        }
        self->is_ready = false;
        const char *objection = tensor_objection(context, tensor);
        if (objection) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "%s", objection);
        }
        const bool is_alike = seen->type == tensor->type && seen->shape.rank == shape.rank;
        if (!is_alike || i >= self->part.inputs.count || !covers(&self->input_shapes[i], &shape)) {
            unload(self);
        }
        seen->type = tensor->type;
        seen->shape = shape;
        seen->widest = is_alike ? seen->widest : shape;
        widen(&seen->widest, &shape);
    }
    return ULNA_OK;
}

// ---- Compiling

static void find_states(kernel *self) {
    for (size_t i = 0; i < self->part.variables.count; i++) {
        const variable_label name = variable_name(self->part.variables.indices[i]);
        const ulna_port *state = NULL;
        self->states[i] = SIZE_MAX;
        for (size_t at = 0; (state = ulna_model_state(self->model, at)); at++) {
            self->states[i] = strcmp(state->name, name.text) == 0 ? at : self->states[i];
        }
    }
}

static bool is_open(const kernel *self) {
    bool has_open_size = false;
    for (size_t i = 0; i < self->part.inputs.count; i++) {
        has_open_size |= !ulna_shape_is_known(&self->input_shapes[i]);
    }
    return has_open_size;
}

static ulna_status load(kernel *self, const litert_context *context, bool may_open,
                        ulna_error *error) {
    for (size_t i = 0; i < self->part.inputs.count; i++) {
        self->input_shapes[i] = may_open ? self->operands[i].widest : self->operands[i].shape;
    }
    translation source;
    ULNA_TRY(
        translate(self->owner->runtime, context, &self->part, self->input_shapes, &source, error));
    ulna_status status = compile(self->owner, context, source.network, &self->model, error);
    translation_free(&source);
    status = status == ULNA_OK ? ulna_session_create(self->model, &self->session, error) : status;
    if (status != ULNA_OK) {
        unload(self);
        return status;
    }
    delegate_log(self->owner, LOG_DEBUG, "compiled %zu nodes for %s shapes",
                 self->part.operation_count, is_open(self) ? "open" : "exact");
    self->compilations++;
    self->has_logged_copies = false;
    find_states(self);
    return ULNA_OK;
}

// An open model does not tell its outputs' shapes before a run. The importer does, and is quick.
static ulna_status infer_outputs(kernel *self, const litert_context *context, ulna_error *error) {
    ulna_shape *shapes = calloc(self->part.inputs.count + 1, sizeof *shapes);
    if (!shapes) {
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < self->part.inputs.count; i++) {
        shapes[i] = self->operands[i].shape;
    }
    translation exact;
    const ulna_status status =
        translate(self->owner->runtime, context, &self->part, shapes, &exact, error);
    free(shapes);
    for (size_t i = 0; status == ULNA_OK && i < self->part.outputs.count; i++) {
        if (!ulna_shape_is_known(&self->outputs[i].shape)) {
            self->outputs[i].shape = ulna_network_output(exact.network, i)->tensor->shape;
        }
    }
    translation_free(&exact);
    return status;
}

static ulna_status get_ready(kernel *self, const litert_context *context, ulna_error *error) {
    // A plug-in may need static shapes, and would lose its layers to open ones.
    const bool may_open =
        self->compilations >= EXACT_COMPILATIONS && !self->owner->settings.plugin_count;
    if (!self->model && (!may_open || load(self, context, true, error) != ULNA_OK)) {
        ULNA_TRY(load(self, context, false, error));
    }
    for (size_t i = 0; i < self->part.outputs.count; i++) {
        self->outputs[i].shape = ulna_model_output(self->model, i)->tensor->shape;
    }
    ULNA_TRY(is_open(self) ? infer_outputs(self, context, error) : ULNA_OK);
    self->is_ready = true;
    return ULNA_OK;
}

// ---- Preparing

static ulna_status declare_outputs(const kernel *self, litert_context *context, ulna_error *error) {
    for (size_t i = 0; i < self->part.outputs.count; i++) {
        const ulna_type type = ulna_model_output(self->model, i)->tensor->type;
        ULNA_TRY(output_declare(&self->outputs[i], context, type, error));
    }
    return ULNA_OK;
}

// Whether the inputs have sizes that may vary, and those are still the file's ones.
static bool has_placeholder_shapes(const kernel *self, const litert_context *context) {
    bool has_any = false;
    for (size_t i = 0; i < self->part.inputs.count; i++) {
        const operand *input = &self->operands[i];
        const ulna_shape signature = tensor_signature(&context->tensors[input->index]);
        for (int32_t axis = 0; axis < signature.rank; axis++) {
            if (signature.dims[axis] == ULNA_UNKNOWN && input->shape.dims[axis] != 1) {
                return false;
            }
            has_any |= signature.dims[axis] == ULNA_UNKNOWN;
        }
    }
    return has_any;
}

// LiteRT may prepare a graph before the program has had its turn to resize it, so a failure with
// placeholders waits for a run.
static litert_status prepare(litert_context *context, litert_node *node) {
    kernel *self = node->user_data;
    ulna_error error;
    if (!self->part.operation_count) { // constants that only other partitions read
        return LITERT_OK;
    }
    if (follow_operands(self, context, &error) != ULNA_OK) {
        return delegate_report(context, &error);
    }
    if (!self->is_ready && get_ready(self, context, &error) != ULNA_OK) {
        return has_placeholder_shapes(self, context) ? LITERT_OK : delegate_report(context, &error);
    }
    return declare_outputs(self, context, &error) == ULNA_OK ? LITERT_OK
                                                             : delegate_report(context, &error);
}

// ---- Running

// LiteRT may move any tensor between runs, and a program may set or reset a variable.
static ulna_status bind(const kernel *self, litert_context *context, ulna_error *error) {
    const partition *part = &self->part;
    for (size_t i = 0; i < part->inputs.count; i++) {
        const litert_tensor *tensor = &context->tensors[part->inputs.indices[i]];
        const ulna_shape shape = tensor_shape(tensor);
        ULNA_TRY(
            ulna_session_bind_input(self->session, i, tensor->data, tensor->bytes, &shape, error));
    }
    for (size_t i = 0; i < part->variables.count; i++) {
        const litert_tensor *tensor = &context->tensors[part->variables.indices[i]];
        if (self->states[i] != SIZE_MAX) {
            ULNA_TRY(ulna_session_set_state(self->session, self->states[i], tensor->data,
                                            tensor->bytes, NULL, error));
        }
    }
    for (size_t i = 0; i < part->outputs.count; i++) {
        const litert_tensor *tensor = &context->tensors[part->outputs.indices[i]];
        void *data = output_place(&self->outputs[i], context, part->inputs);
        ULNA_TRY(ulna_session_bind_output(self->session, i, data, tensor->bytes, error));
    }
    return ULNA_OK;
}

// The outputs that only the run has sized, and the variables.
static ulna_status deliver(const kernel *self, litert_context *context, ulna_error *error) {
    const partition *part = &self->part;
    for (size_t i = 0; i < part->outputs.count; i++) {
        const ulna_tensor *result = ulna_session_output(self->session, i);
        ULNA_TRY(output_deliver(&self->outputs[i], context, result, error));
    }
    for (size_t i = 0; i < part->variables.count; i++) {
        const ulna_tensor *state = ulna_session_state(self->session, self->states[i]);
        if (state) {
            ULNA_TRY(tensor_fill(&context->tensors[part->variables.indices[i]], state, error));
        }
    }
    return ULNA_OK;
}

static void log_copies(kernel *self) {
    for (size_t i = 0; i < self->part.inputs.count + self->part.outputs.count; i++) {
        const bool is_input = i < self->part.inputs.count;
        const size_t port = is_input ? i : i - self->part.inputs.count;
        const char *reason = is_input ? ulna_session_input_copy_reason(self->session, port)
                                      : ulna_session_output_copy_reason(self->session, port);
        if (!is_input && !self->outputs[port].is_in_place) {
            reason = "the run sizes it, or it shares an input's memory";
        }
        if (reason) {
            const ulna_port *copied = is_input ? ulna_model_input(self->model, port)
                                               : ulna_model_output(self->model, port);
            delegate_log(self->owner, LOG_DEBUG, "'%s' is copied: %s", copied->name, reason);
        }
    }
    self->has_logged_copies = true;
}

static ulna_status run(kernel *self, litert_context *context, ulna_error *error) {
    if (!self->is_ready) { // `prepare` kept its failure back
        ULNA_TRY(get_ready(self, context, error));
        self->is_ready = false;
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the tensors must be allocated again");
    }
    ULNA_TRY(bind(self, context, error));
    ULNA_TRY(ulna_session_run(self->session, error));
    if (!self->has_logged_copies) {
        log_copies(self);
    }
    return deliver(self, context, error);
}

static litert_status invoke(litert_context *context, litert_node *node) {
    kernel *self = node->user_data;
    ulna_error error;
    if (self->part.operation_count && run(self, context, &error) != ULNA_OK) {
        return delegate_report(context, &error);
    }
    return LITERT_OK;
}

const litert_registration kernel_registration = {
    .free = free_kernel, .prepare = prepare, .invoke = invoke, .custom_name = "Ulna", .version = 1};
