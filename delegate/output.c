// Sizing and filling LiteRT's tensors.
#include "output.h"

#include "delegate.h"

#include <stdlib.h>
#include <string.h>

void output_release(output_tensor *self, litert_context *context) {
    if (self->idle_memory) {
        litert_tensor *tensor = &context->tensors[self->index];
        if (!tensor->data && tensor->allocation_type == LITERT_DYNAMIC) {
            tensor->data = self->idle_memory;
        }
        self->idle_memory = NULL;
    }
}

static ulna_status resize(output_tensor *self, litert_context *context, const ulna_shape *shape,
                          ulna_error *error) {
    litert_tensor *tensor = &context->tensors[self->index];
    litert_int_array *dims = malloc(sizeof *dims + ((size_t)shape->rank * sizeof *dims->data));
    if (!dims) {
        return OUT_OF_MEMORY(error);
    }
    bool fits = true;
    for (dims->size = 0; dims->size < shape->rank; dims->size++) {
        fits = fits && shape->dims[dims->size] <= INT32_MAX;
        dims->data[dims->size] = (int)shape->dims[dims->size];
    }
    if (!fits) {
        free(dims);
    }
    output_release(self, context);
    if (!fits || context->resize_tensor(context, tensor, dims) != LITERT_OK) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "LiteRT cannot give an output the shape %s",
                         ulna_shape_text(shape).text);
    }
    if (tensor->allocation_type == LITERT_DYNAMIC && !tensor->bytes) {
        self->idle_memory = tensor->data;
        tensor->data = NULL;
    }
    return ULNA_OK;
}

ulna_status output_declare(output_tensor *self, litert_context *context, ulna_type type,
                           ulna_error *error) {
    litert_tensor *tensor = &context->tensors[self->index];
    tensor->type = litert_type_of(type);
    // LiteRT's own kernel folded this one earlier. Later nodes must not take it for a constant.
    if (tensor->allocation_type == LITERT_PERSISTENT_RO) {
        tensor->allocation_type = LITERT_DYNAMIC;
    }
    if (ulna_shape_is_known(&self->shape)) {
        return resize(self, context, &self->shape, error);
    }
    if (tensor->allocation_type != LITERT_DYNAMIC) {
        tensor->allocation_type = LITERT_DYNAMIC;
        tensor->data = NULL;
    }
    return ULNA_OK;
}

static bool overlap(const litert_tensor *a, const litert_tensor *b) {
    const uintptr_t first = (uintptr_t)a->data;
    const uintptr_t second = (uintptr_t)b->data;
    return first < second + b->bytes && second < first + a->bytes;
}

// A program may give one buffer to an input and an output, as to a language model's cache.
void *output_place(output_tensor *self, const litert_context *context, tensor_list inputs) {
    const litert_tensor *tensor = &context->tensors[self->index];
    self->is_in_place = tensor->data && ulna_shape_is_known(&self->shape);
    for (size_t i = 0; tensor->allocation_type == LITERT_CUSTOM && i < inputs.count; i++) {
        self->is_in_place &= !overlap(tensor, &context->tensors[inputs.indices[i]]);
    }
    return self->is_in_place ? tensor->data : NULL;
}

ulna_status output_deliver(output_tensor *self, litert_context *context, const ulna_tensor *result,
                           ulna_error *error) {
    litert_tensor *tensor = &context->tensors[self->index];
    if (self->is_in_place) {
        return ULNA_OK;
    }
    if (tensor->allocation_type == LITERT_DYNAMIC) {
        ULNA_TRY(resize(self, context, &result->shape, error));
    }
    return tensor_fill(tensor, result, error);
}

ulna_status tensor_fill(litert_tensor *to, const ulna_tensor *from, ulna_error *error) {
    const size_t size = ulna_tensor_bytes(from);
    if (size != to->bytes || (size && !to->data)) {
        return ULNA_FAIL(error, ULNA_BUFFER_TOO_SMALL, "LiteRT has no room for '%s'", from->name);
    }
    if (size) {
        memmove(to->data, from->data, size);
    }
    return ULNA_OK;
}
