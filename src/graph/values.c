// Tensors of a network: their names, encodings, declared shapes and readers.
#include "graph/values.h"

#include "base/errors.h"
#include "graph/infer.h"
#include "graph/shapes.h"

#include <string.h>

static bool passed(ulna_value *value, ulna_status status) {
    ulna_error_within(&value->network->family->error, status, "tensor '%s'", value->tensor.name);
    return status == ULNA_OK;
}

bool ulna_graph_set_encoding(ulna_value *value, ulna_type type,
                             const ulna_quantization *quantization) {
    ulna_network *network = value->network;
    ulna_quantization own = quantization ? *quantization : (ulna_quantization){0};
    own.axis += own.axis < 0 && value->tensor.shape.rank > 0 ? value->tensor.shape.rank : 0;
    if (own.count == 1 && !own.block_size && own.scales && own.scales[0] > 0) {
        own = (ulna_quantization){own.scales[0], ulna_zero_point_at(&own, 0)};
    }
    ulna_error *error = &network->family->error;
    if (!passed(value, ulna_check_quantization(type, &value->tensor.shape, &own, error))) {
        return false;
    }
    if (own.count) {
        own.scale = 0;
        own.scales = ulna_graph_copy(network, own.scales, own.count * sizeof *own.scales);
        if (own.zero_points) {
            own.zero_points =
                ulna_graph_copy(network, own.zero_points, own.count * sizeof *own.zero_points);
        }
    } else {
        own = (ulna_quantization){own.scale, own.zero_point};
    }
    if (ulna_graph_ok(network)) {
        value->tensor.type = type;
        value->tensor.quantization = own;
    }
    return ulna_graph_ok(network);
}

ulna_value *ulna_graph_new_value(ulna_network *network, const char *name,
                                 const ulna_tensor_info *info) {
    ulna_value *value = ulna_graph_ok(network) ? ULNA_GRAPH_NEW(network, ulna_value, 1) : NULL;
    if (!value) {
        return NULL;
    }
    value->network = network;
    value->id = network->family->value_count++;
    value->tensor.name = ulna_graph_name(network, name);
    value->tensor.index = network->values.count;
    ulna_graph_append(network, &network->values, value);
    if (info && ulna_graph_ok(network) &&
        passed(value, ulna_check_shape(&info->shape, &network->family->error))) {
        value->tensor.shape = value->tensor.typical_shape = info->shape;
        ulna_graph_set_encoding(value, info->type, &info->quantization);
    }
    return ulna_graph_ok(network) ? value : NULL;
}

const ulna_tensor *ulna_graph_local(ulna_network *network, const ulna_tensor *tensor) {
    if (!ulna_graph_ok(network)) {
        return NULL;
    }
    if (!tensor) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT, "a tensor is NULL");
        return NULL;
    }
    const ulna_network *home = ulna_value_of(tensor)->network;
    if (home == network) {
        return tensor;
    }
    if (tensor->is_constant && home->family == network->family) {
        return ulna_graph_adopt_constant(network, tensor);
    }
    ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                    "tensor '%s' belongs to another network; pass it in as an input", tensor->name);
    return NULL;
}

static void note_reader(ulna_value *value) {
    value->tensor.reader = value->uses && value->uses->node ? &value->uses->node->layer : NULL;
}

void ulna_use_link(ulna_use *use, ulna_node *node, const ulna_tensor **slot,
                   const ulna_tensor *tensor) {
    *use = (ulna_use){.node = node, .slot = slot};
    *slot = tensor;
    if (tensor) {
        ulna_value *value = ulna_value_of(tensor);
        use->next = value->uses;
        if (use->next) {
            use->next->previous = use;
        }
        value->uses = use;
        value->tensor.reader_count++;
        if (tensor->producer) {
            ulna_node_of(tensor->producer)->reader_count++;
        }
        note_reader(value);
    }
}

void ulna_use_unlink(ulna_use *use) {
    ulna_value *value = use->slot ? ulna_value_of(*use->slot) : NULL;
    if (!value) {
        return;
    }
    *(use->previous ? &use->previous->next : &value->uses) = use->next;
    if (use->next) {
        use->next->previous = use->previous;
    }
    use->slot = NULL;
    value->tensor.reader_count--;
    if (value->tensor.producer) {
        ulna_node_of(value->tensor.producer)->reader_count--;
    }
    note_reader(value);
    if (!value->uses && value->blob) { // if this fails, the bytes go when the network does
        ulna_family *family = value->network->family;
        ulna_list_append(&family->orphans, &family->arena, value);
    }
}

void ulna_name_tensor(ulna_network *network, const ulna_tensor *tensor, const char *name) {
    if (ulna_graph_local(network, tensor) == tensor && tensor) {
        ulna_value_of(tensor)->tensor.name = ulna_graph_name(network, name);
    }
}

void ulna_name_dims(ulna_network *network, const ulna_tensor *tensor, const char *const *names) {
    tensor = ulna_graph_local(network, tensor);
    const char **own =
        tensor && names ? ULNA_GRAPH_NEW(network, const char *, ULNA_MAX_RANK) : NULL;
    if (own) {
        for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
            own[axis] =
                names[axis] ? ulna_graph_copy(network, names[axis], strlen(names[axis])) : NULL;
        }
        ulna_value_of(tensor)->tensor.dim_names = own;
    }
}

static const ulna_shape *keep_shape(ulna_network *network, const ulna_tensor *tensor,
                                    const ulna_shape *shape) {
    if (!tensor ||
        !passed(ulna_value_of(tensor), ulna_check_shape(shape, &network->family->error))) {
        return NULL;
    }
    return ulna_graph_copy(network, shape, sizeof *shape);
}

void ulna_declare_shape(ulna_network *network, const ulna_tensor *tensor, const ulna_shape *shape) {
    tensor = ulna_graph_local(network, tensor);
    const ulna_shape *declared = keep_shape(network, tensor, shape);
    if (declared) {
        ulna_value *value = ulna_value_of(tensor);
        value->declared = declared;
        ulna_apply_declared_shape(value, &network->family->error);
    }
}

void ulna_hint_shape(ulna_network *network, const ulna_tensor *tensor, const ulna_shape *shape) {
    tensor = ulna_graph_local(network, tensor);
    const ulna_shape *hinted = keep_shape(network, tensor, shape);
    if (hinted) {
        ulna_value_of(tensor)->hinted = hinted;
        ulna_apply_hinted_shape(ulna_value_of(tensor));
    }
}

// Whether the layer that makes `value` can itself store it as `wanted`.
static bool can_relabel(const ulna_value *value, const ulna_tensor *wanted) {
    const ulna_node *node = ulna_node_of(value->tensor.producer);
    if (!node || !(node->def->flags & ULNA_COMPUTES) || value->is_encoded) {
        return false;
    }
    if (node->layer.op == ULNA_OP_BITCAST) {
        return ulna_type_bits(wanted->type) == ulna_type_bits(value->tensor.type);
    }
    return node->layer.op == ULNA_OP_CONVERT ||
           (ulna_is_real(&value->tensor) && ulna_is_real(wanted));
}

// `wanted` has been checked for this shape, and its scales are in the arena.
static void relabel(ulna_value *value, const ulna_tensor *wanted) {
    value->tensor.type = wanted->type;
    value->tensor.quantization = wanted->quantization;
    value->is_encoded = true;
    ulna_infer_node(ulna_node_of(value->tensor.producer), &value->network->family->error);
}

const ulna_tensor *ulna_encode_as(ulna_network *network, const ulna_tensor *tensor, ulna_type type,
                                  const ulna_quantization *quantization) {
    tensor = ulna_graph_local(network, tensor);
    if (!tensor) {
        return NULL;
    }
    ulna_value *value = ulna_value_of(tensor);
    ulna_value wanted = {.tensor = {.name = tensor->name, .shape = tensor->shape},
                         .network = network};
    if (!ulna_graph_set_encoding(&wanted, type, quantization)) {
        return NULL;
    }
    ulna_value *computed = value->unwrapped ? value->unwrapped : value;
    if (!tensor->reader_count && can_relabel(computed, &wanted.tensor)) {
        // Scales along an axis would not survive the transpose, so those go by way of float32.
        const bool via_float = value->unwrapped && wanted.tensor.quantization.count;
        relabel(computed, via_float ? &(ulna_tensor){.type = ULNA_FLOAT32} : &wanted.tensor);
        if (value->unwrapped && ulna_graph_ok(network)) {
            ulna_infer_node(ulna_node_of(tensor->producer), &network->family->error);
        }
    }
    if (!ulna_same_encoding(tensor, &wanted.tensor)) {
        tensor = ulna_add_op(network, ULNA_OP_CONVERT, NULL, NULL, 0, &tensor, 1);
        if (tensor) {
            relabel(ulna_value_of(tensor), &wanted.tensor);
        }
    }
    return ulna_graph_ok(network) ? tensor : NULL;
}
