// Making containers, and taking them apart for the layers that have bodies.
#include "formats/onnx/container.h"

#include "formats/onnx/importer.h"

#include <string.h>

// A list that grows an item at a time is copied each time, so the copies are charged for.
const ulna_tensor *ulna_onnx_contain(ulna_onnx_scope *scope, const ulna_onnx_container *container) {
    ulna_onnx_importer *importer = scope->importer;
    const size_t size = container->part_count * sizeof *container->parts;
    if (!ulna_graph_ok(scope->network) || !ulna_onnx_spend(importer, size)) {
        return NULL;
    }
    ulna_onnx_container *copy = ULNA_NEW(&importer->scratch, ulna_onnx_container, 1);
    const ulna_tensor **parts =
        ULNA_NEW(&importer->scratch, const ulna_tensor *, container->part_count);
    if (!copy || !parts) {
        return ulna_graph_check(scope->network, NULL);
    }
    *copy = *container;
    copy->handle = (ulna_tensor){.name = "", .shape = {ULNA_UNKNOWN}};
    copy->parts = size ? memcpy(parts, container->parts, size) : parts;
    return &copy->handle;
}

static const ulna_tensor *optional(ulna_onnx_node *node, const ulna_tensor *is_set,
                                   const ulna_tensor *value) {
    const ulna_tensor *parts[] = {is_set, value};
    const ulna_onnx_container made = {.form = ULNA_ONNX_OPTIONAL, .part_count = 2, .parts = parts};
    return ulna_onnx_contain(node->scope, &made);
}

const ulna_tensor *ulna_onnx_wrap(ulna_onnx_node *node, const ulna_tensor *value) {
    return ulna_onnx_is_optional(value) ? value : optional(node, scalar(node, ULNA_BOOL, 1), value);
}

// An index of 1 is out of range. A layer whose result is empty does not run, so `x` must not be.
const ulna_tensor *ulna_onnx_unless(ulna_onnx_node *node, const ulna_tensor *is_wrong,
                                    const ulna_tensor *x) {
    if (has_one_value(is_wrong) && ulna_load_real(is_wrong, 0) == 0) {
        return x;
    }
    return gather(node, UNSQUEEZE(node, x, 0), cast(node, is_wrong, ULNA_INT64), 0);
}

// For a tensor that may be empty, by way of its shape.
static const ulna_tensor *view_unless(ulna_onnx_node *node, const ulna_tensor *is_wrong,
                                      const ulna_tensor *x) {
    const ulna_tensor *longer =
        ulna_onnx_unless(node, is_wrong, JOIN(node, INTEGERS(node, 0), shape_of(node, x)));
    return reshape(node, x, sublist(node, longer, 1, TO_END));
}

const ulna_tensor *ulna_onnx_unwrap(ulna_onnx_node *node, const ulna_tensor *value) {
    if (!ulna_onnx_is_optional(value)) {
        return value;
    }
    const ulna_tensor *const *parts = ulna_onnx_container_of(value)->parts;
    const ulna_tensor *is_set = parts[OPTIONAL_IS_SET];
    if (has_one_value(is_set) && ulna_load_real(is_set, 0) != 0) {
        return parts[OPTIONAL_VALUE];
    }
    const ulna_tensor *is_empty = unary(node, ULNA_NOT, is_set);
    const ulna_onnx_container *sequence = ulna_onnx_container_of(parts[OPTIONAL_VALUE]);
    if (!sequence) {
        return view_unless(node, is_empty, parts[OPTIONAL_VALUE]);
    }
    ulna_onnx_packed packed = ulna_onnx_pack(node, sequence);
    packed.rows = view_unless(node, is_empty, packed.rows);
    return ulna_onnx_packed_sequence(node, packed, sequence->rank);
}

ulna_onnx_flat ulna_onnx_flatten(ulna_onnx_node *node, const ulna_tensor *value) {
    ulna_onnx_flat flat = {.is_optional = ulna_onnx_is_optional(value)};
    if (flat.is_optional) {
        const ulna_tensor *const *parts = ulna_onnx_container_of(value)->parts;
        flat.tensors[flat.count++] = parts[OPTIONAL_IS_SET];
        value = parts[OPTIONAL_VALUE];
    }
    const ulna_onnx_container *sequence = ulna_onnx_container_of(value);
    if (sequence) {
        const ulna_onnx_packed packed = ulna_onnx_pack(node, sequence);
        flat.is_sequence = true;
        flat.rank = sequence->rank;
        flat.tensors[flat.count++] = packed.elements;
        value = packed.rows;
    }
    flat.tensors[flat.count++] = value;
    return flat;
}

const ulna_tensor *ulna_onnx_unflatten(ulna_onnx_node *node, const ulna_onnx_flat *flat,
                                       const ulna_tensor *const *tensors) {
    const ulna_tensor *const *own = tensors + flat->is_optional;
    const ulna_tensor *value =
        flat->is_sequence
            ? ulna_onnx_packed_sequence(node, (ulna_onnx_packed){own[0], own[1]}, flat->rank)
            : own[0];
    return flat->is_optional ? optional(node, tensors[0], value) : value;
}
