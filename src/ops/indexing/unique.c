// Sorts the items, so that equal ones form groups, and then numbers the groups.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/scales.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/ops/indexing.h>

enum { VALUES, FIRSTS, INVERSE, COUNTS };

// `x` as [outer, count, inner]; item i is [:, i, :].
typedef struct items {
    const ulna_tensor *x;
    int32_t axis;
    int64_t outer, count, inner;
} items;

typedef struct entry {
    union {
        uint64_t key;     // of an item that is one element
        const items *all; // else
    };
    int64_t index;
} entry;

static items items_of(const ulna_op_call *call) {
    const ulna_unique_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    if (!desc->along_axis) {
        return (items){x, 0, 1, ulna_shape_count(&x->shape), 1};
    }
    const int32_t axis = desc->axis < 0 ? desc->axis + x->shape.rank : desc->axis;
    return (items){x, axis, ulna_dims_product(&x->shape, 0, axis), x->shape.dims[axis],
                   ulna_stride(&x->shape, axis)};
}

static ulna_shape values_shape(const ulna_op_call *call, int64_t count) {
    const ulna_unique_desc *desc = call->desc;
    ulna_shape shape = desc->along_axis ? call->inputs[0]->shape : ulna_unknown_shape(1);
    if (shape.rank > 0) {
        shape.dims[items_of(call).axis] = count;
    }
    return shape;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_unique_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    if (x->type == ULNA_COMPLEX64) {
        return ULNA_CANNOT(call, "complex numbers have no order");
    }
    int32_t axis = 0;
    if (desc->along_axis && x->shape.rank >= 0) {
        ULNA_TRY(ulna_resolve_axis(call, desc->axis, x->shape.rank, &axis));
    }
    ULNA_TRY(ulna_keep_scales(call, ULNA_ALL_AXES));
    call->outputs[VALUES]->shape = values_shape(call, ULNA_UNKNOWN);
    for (size_t i = FIRSTS; i <= COUNTS; i++) {
        ulna_set_type(call->outputs[i], ULNA_INT64);
        call->outputs[i]->shape = ulna_unknown_shape(1);
    }
    if (x->shape.rank >= 0) {
        call->outputs[INVERSE]->shape.dims[0] = items_of(call).count;
    }
    return ULNA_OK;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

// A number with the element's order. NaNs are equal, and come last.
static uint64_t key_at(const ulna_tensor *x, size_t index) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (!ulna_type_is_float(x->type)) {
        return (uint64_t)ulna_load_integer(x, index) ^ (x->type == ULNA_UINT64 ? 0 : sign);
    }
    const double value = ulna_load_real(x, index);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (isnan(value)) {
        return UINT64_MAX << 40; // above infinity, and with no low bits to be sorted by
    }
    return bits & sign ? -bits : bits | sign; // both zeros become `sign`
}

static int compare_items(const items *all, int64_t a, int64_t b) {
    for (int64_t slab = 0; all->inner && slab < all->outer; slab++) {
        const int64_t start = slab * all->count * all->inner;
        for (int64_t i = start; i < start + all->inner; i++) {
            const uint64_t left = key_at(all->x, (size_t)(i + (a * all->inner)));
            const uint64_t right = key_at(all->x, (size_t)(i + (b * all->inner)));
            if (left != right) {
                return ORDER(left, right);
            }
        }
    }
    return 0;
}

static int by_value(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    const int order = compare_items(a->all, a->index, b->index);
    return order ? order : ORDER(a->index, b->index);
}

// A stable radix sort, by the bytes in which the keys differ. Returns the half that has the result.
static entry *sort_elements(const items *all, entry *entries, entry *spare) {
    uint64_t least = UINT64_MAX;
    for (int64_t i = 0; i < all->count; i++) {
        entries[i] = (entry){{key_at(all->x, (size_t)i)}, i};
        least = entries[i].key < least ? entries[i].key : least;
    }
    uint64_t varying = 0;
    for (int64_t i = 0; i < all->count; i++) {
        entries[i].key -= least;
        varying |= entries[i].key;
    }
    while (varying) {
        const int shift = __builtin_ctzll(varying);
        size_t places[257] = {0};
        for (int64_t i = 0; i < all->count; i++) {
            places[((entries[i].key >> shift) & 255) + 1]++;
        }
        for (size_t digit = 1; digit < 256; digit++) {
            places[digit] += places[digit - 1];
        }
        for (int64_t i = 0; i < all->count; i++) {
            spare[places[(entries[i].key >> shift) & 255]++] = entries[i];
        }
        entry *sorted = spare;
        spare = entries;
        entries = sorted;
        varying &= ~((uint64_t)255 << shift);
    }
    return entries;
}

static bool are_elements(const items *all) {
    return all->outer == 1 && all->inner == 1;
}

// Equal items stay in their order.
static const entry *sort(const items *all, entry *entries) {
    if (are_elements(all)) {
        return sort_elements(all, entries, entries + all->count);
    }
    for (int64_t i = 0; i < all->count; i++) {
        entries[i] = (entry){.all = all, .index = i};
    }
    qsort(entries, (size_t)all->count, sizeof *entries, by_value);
    return entries;
}

// Gives each item the index of the first that equals it, and returns the number of groups.
static int64_t find_firsts(const items *all, const entry *order, int64_t *firsts) {
    int64_t groups = 0;
    for (int64_t i = 0, first = 0; i < all->count; i++) {
        if (i == 0 ||
            (are_elements(all) ? order[i - 1].key != order[i].key
                               : compare_items(all, order[i - 1].index, order[i].index) != 0)) {
            first = order[i].index;
            groups++;
        }
        firsts[order[i].index] = first;
    }
    return groups;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_unique_desc *desc = call->desc;
    const items all = items_of(call);
    const entry *order = all.count ? sort(&all, call->scratch) : NULL;
    int64_t *inverse = call->outputs[INVERSE]->data;
    const int64_t groups = find_firsts(&all, order, inverse);
    const ulna_shape shape = values_shape(call, groups);
    ULNA_TRY(call->size_output(call, VALUES, &shape));
    ULNA_TRY(call->size_output(call, FIRSTS, &(ulna_shape){1, {groups}}));
    ULNA_TRY(call->size_output(call, COUNTS, &(ulna_shape){1, {groups}}));
    int64_t *firsts = call->outputs[FIRSTS]->data;
    int64_t *counts = call->outputs[COUNTS]->data;
    // In either order, the first item of a group is numbered before the others ask for its number.
    for (int64_t i = 0, number = 0; i < all.count; i++) {
        const int64_t item = desc->sorted ? order[i].index : i;
        if (inverse[item] != item) {
            inverse[item] = inverse[inverse[item]];
            counts[inverse[item]]++;
            continue;
        }
        for (int64_t slab = 0; all.inner && slab < all.outer; slab++) {
            ulna_copy_run(call->outputs[VALUES], ((slab * groups) + number) * all.inner, all.x,
                          ((slab * all.count) + item) * all.inner, all.inner);
        }
        firsts[number] = item;
        counts[number] = 1;
        inverse[item] = number++;
    }
    return ULNA_OK;
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul((size_t)items_of(call).count, 2 * sizeof(entry));
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_unique_desc, sorted, BOOL)},
    {ULNA_FIELD(ulna_unique_desc, along_axis, BOOL)},
    {ULNA_FIELD(ulna_unique_desc, axis, INT32)},
    {0},
};

const ulna_op_def ulna_op_unique_def = {
    .flags = ULNA_PURE | ULNA_SIZED_BY_RUN,
    .desc_size = sizeof(ulna_unique_desc),
    .fields = fields,
    .min_inputs = 1,
    .min_outputs = 4,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
};
