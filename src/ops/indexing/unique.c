// Sorts the items, so that equal ones form groups, and then numbers the groups.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/scales.h"

#include <math.h>
#include <stdlib.h>
#include <ulna/ops/indexing.h>

enum { VALUES, FIRSTS, INVERSE, COUNTS };

// `x` as [outer, count, inner]; item i is [:, i, :].
typedef struct items {
    const ulna_tensor *x;
    int32_t axis;
    int64_t outer, count, inner;
} items;

typedef struct entry {
    const items *all;
    int64_t index;
    int64_t first; // the lowest index of an equal item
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

// NaNs are equal, and come last.
static int compare_elements(const ulna_tensor *x, size_t i, size_t j) {
    if (ulna_type_is_float(x->type)) {
        const double a = ulna_load_real(x, i);
        const double b = ulna_load_real(x, j);
        return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : ORDER(a, b);
    }
    const int64_t a = ulna_load_integer(x, i);
    const int64_t b = ulna_load_integer(x, j);
    return x->type == ULNA_UINT64 ? ORDER((uint64_t)a, (uint64_t)b) : ORDER(a, b);
}

static int compare_items(const entry *a, const entry *b) {
    const items *all = a->all;
    int order = 0;
    for (int64_t i = 0; !order && i < all->outer * all->inner; i++) {
        const int64_t start = (i / all->inner * all->count * all->inner) + (i % all->inner);
        order = compare_elements(all->x, (size_t)(start + (a->index * all->inner)),
                                 (size_t)(start + (b->index * all->inner)));
    }
    return order;
}

static int by_value(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    const int order = compare_items(a, b);
    return order ? order : ORDER(a->index, b->index);
}

static int by_first(const void *left, const void *right) {
    return ORDER(((const entry *)left)->first, ((const entry *)right)->first);
}

// Returns the number of groups.
static int64_t group(const items *all, bool sorted, entry *entries) {
    if (all->count == 0) {
        return 0;
    }
    for (int64_t i = 0; i < all->count; i++) {
        entries[i] = (entry){all, i, i};
    }
    qsort(entries, (size_t)all->count, sizeof *entries, by_value);
    int64_t groups = 1;
    for (int64_t i = 1; i < all->count; i++) {
        if (compare_items(&entries[i - 1], &entries[i])) {
            groups++;
        } else {
            entries[i].first = entries[i - 1].first;
        }
    }
    if (!sorted) {
        qsort(entries, (size_t)all->count, sizeof *entries, by_first);
    }
    return groups;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_unique_desc *desc = call->desc;
    const items all = items_of(call);
    entry *entries = call->scratch;
    const int64_t groups = group(&all, desc->sorted, entries);
    const ulna_shape shape = values_shape(call, groups);
    ULNA_TRY(call->size_output(call, VALUES, &shape));
    ULNA_TRY(call->size_output(call, FIRSTS, &(ulna_shape){1, {groups}}));
    ULNA_TRY(call->size_output(call, COUNTS, &(ulna_shape){1, {groups}}));
    int64_t *firsts = call->outputs[FIRSTS]->data;
    int64_t *inverse = call->outputs[INVERSE]->data;
    int64_t *counts = call->outputs[COUNTS]->data;
    for (int64_t i = 0, number = -1; i < all.count; i++) {
        if (i == 0 || entries[i].first != entries[i - 1].first) {
            firsts[++number] = entries[i].first;
            counts[number] = 0;
            const ulna_strided_view to = {
                call->outputs[VALUES], number * all.inner, {groups * all.inner, 1}};
            const ulna_strided_view from = {
                all.x, entries[i].first * all.inner, {all.count * all.inner, 1}};
            ulna_copy_strided(&(ulna_strided_copy){2, {all.outer, all.inner}, to, from});
        }
        inverse[entries[i].index] = number;
        counts[number]++;
    }
    return ULNA_OK;
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul((size_t)items_of(call).count, sizeof(entry));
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
