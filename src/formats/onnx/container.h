// Sequences and optionals. A network has only tensors, so these exist only while a model is read,
// as records of the tensors that they are made of.
//
// A container is passed around as the address of its handle, a tensor of no type. Only the inputs
// that a mapping's row lists in `container_inputs` can be one.
#ifndef ULNA_FORMATS_ONNX_CONTAINER_H
#define ULNA_FORMATS_ONNX_CONTAINER_H

#include "formats/onnx/mapping.h"

// Each form, and its parts.
typedef enum ulna_onnx_form {
    ULNA_ONNX_LISTED,   // a sequence of known length: its items
    ULNA_ONNX_SPLIT,    // the pieces of a tensor: that, and their lengths, or NULL if all are 1
    ULNA_ONNX_PACKED,   // any sequence: all its elements in one list, and a row for each item
    ULNA_ONNX_OPTIONAL, // whether it has a value, and that value or else an empty one of its kind
} ulna_onnx_form;

enum { SPLIT_WHOLE, SPLIT_LENGTHS };
enum { PACKED_ELEMENTS, PACKED_ROWS };
enum { OPTIONAL_IS_SET, OPTIONAL_VALUE };

// The int64 columns of a packed sequence's rows. Dimensions past the rank are 1.
enum { ROW_SIZE, ROW_RANK, ROW_DIMS, ROW_WIDTH = ROW_DIMS + ULNA_MAX_RANK };

#define ULNA_ONNX_NO_ITEMS (-2) // as the rank of a sequence's items

typedef struct ulna_onnx_container {
    ulna_tensor handle;
    ulna_onnx_form form;
    size_t part_count;
    const ulna_tensor *const *parts;
    ulna_type type; // of a sequence's items
    int32_t rank;   // the same; unknown unless all have it
    int32_t axis;   // of a split
    bool drops_axis;
} ulna_onnx_container;

// NULL for a real tensor.
static inline const ulna_onnx_container *ulna_onnx_container_of(const ulna_tensor *value) {
    return value && !value->type ? (const ulna_onnx_container *)value : NULL;
}

static inline bool ulna_onnx_is_optional(const ulna_tensor *value) {
    return ulna_onnx_container_of(value) &&
           ulna_onnx_container_of(value)->form == ULNA_ONNX_OPTIONAL;
}

// The rank of the items of two sequences together.
static inline int32_t ulna_onnx_joint_rank(int32_t a, int32_t b) {
    if (a == ULNA_ONNX_NO_ITEMS || b == ULNA_ONNX_NO_ITEMS) {
        return a == ULNA_ONNX_NO_ITEMS ? b : a;
    }
    return a == b ? a : ULNA_UNKNOWN;
}

// ---- container.c

// Copies the record and its list of parts. NULL once the network has failed.
const ulna_tensor *ulna_onnx_contain(ulna_onnx_scope *scope, const ulna_onnx_container *container);

// An optional that has that value.
const ulna_tensor *ulna_onnx_wrap(ulna_onnx_node *node, const ulna_tensor *value);
// An optional's value, with a run that fails if there is none. Anything else is returned as it is.
const ulna_tensor *ulna_onnx_unwrap(ulna_onnx_node *node, const ulna_tensor *value);

// `x`, which is not empty, with a run that fails if the boolean scalar `is_wrong` holds.
const ulna_tensor *ulna_onnx_unless(ulna_onnx_node *node, const ulna_tensor *is_wrong,
                                    const ulna_tensor *x);

// A value as the tensors that cross into or out of a body, with any sequence packed.
typedef struct ulna_onnx_flat {
    const ulna_tensor *tensors[3];
    size_t count;
    bool is_optional, is_sequence;
    int32_t rank; // of a sequence's items
} ulna_onnx_flat;

ulna_onnx_flat ulna_onnx_flatten(ulna_onnx_node *node, const ulna_tensor *value);
// The value that is laid out like `flat`, but is made of those tensors.
const ulna_tensor *ulna_onnx_unflatten(ulna_onnx_node *node, const ulna_onnx_flat *flat,
                                       const ulna_tensor *const *tensors);

// ---- sequence.c

const ulna_tensor *ulna_onnx_list(ulna_onnx_node *node, ulna_type type,
                                  const ulna_tensor *const *items, size_t count);

// ---- packing.c

// Fails, and gives NULL, unless it is a sequence.
const ulna_onnx_container *ulna_onnx_sequence(ulna_onnx_node *node, const ulna_tensor *value);

// A scalar.
const ulna_tensor *ulna_onnx_item_count(ulna_onnx_node *node, const ulna_onnx_container *sequence);
// At an int64 scalar, which counts from the end if it is negative.
const ulna_tensor *ulna_onnx_item_at(ulna_onnx_node *node, const ulna_onnx_container *sequence,
                                     const ulna_tensor *position);

// The packed form's two parts, of any sequence.
typedef struct ulna_onnx_packed {
    const ulna_tensor *elements, *rows;
} ulna_onnx_packed;

ulna_onnx_packed ulna_onnx_pack(ulna_onnx_node *node, const ulna_onnx_container *sequence);
ulna_onnx_packed ulna_onnx_pack_item(ulna_onnx_node *node, const ulna_tensor *item);
const ulna_tensor *ulna_onnx_packed_sequence(ulna_onnx_node *node, ulna_onnx_packed packed,
                                             int32_t rank);

// How many elements come before the item at that position, as a list of one.
const ulna_tensor *ulna_onnx_elements_before(ulna_onnx_node *node, ulna_onnx_packed packed,
                                             const ulna_tensor *position);

// The items, joined along one of their axes or stacked along a new one.
const ulna_tensor *ulna_onnx_join_packed(ulna_onnx_node *node, ulna_onnx_packed packed,
                                         int32_t rank, int32_t axis, bool is_new_axis);

#endif
