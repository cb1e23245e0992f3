#include "formats/onnx/lookup.h"

#include <math.h>
#include <stdlib.h>

// A key is in one of the first two fields, and the other is 0.
typedef struct entry {
    double real;
    int64_t integer;
    size_t position;
} entry;

static int compare_keys(const void *first, const void *second) {
    const entry *a = first;
    const entry *b = second;
    return (a->real > b->real || a->integer > b->integer) -
           (a->real < b->real || a->integer < b->integer);
}

static int compare_entries(const void *first, const void *second) {
    const entry *a = first;
    const entry *b = second;
    const int order = compare_keys(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

// Sorts the distinct keys other than NaN into `entries`, and returns how many they are.
static size_t sort_keys(const ulna_onnx_lookup *among, entry *entries, size_t *nan_position) {
    const bool is_real = ulna_type_is_float(among->keys->type);
    size_t count = 0;
    for (size_t i = ulna_tensor_count(among->keys); i-- > 0;) {
        entries[count] = is_real ? (entry){.real = ulna_load_real(among->keys, i), .position = i}
                                 : (entry){0, ulna_load_integer(among->keys, i), i};
        if (!isnan(entries[count].real)) {
            count++;
        } else if (among->matches_nan) {
            *nan_position = i;
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (!distinct || compare_keys(&entries[distinct - 1], &entries[i]) != 0) {
            entries[distinct++] = entries[i];
        } else if (among->last_wins) {
            entries[distinct - 1] = entries[i];
        }
    }
    return distinct;
}

// Each comparison halves the range of sorted keys that `x` can lie in, until one is left.
static const ulna_tensor *bisect(ulna_onnx_node *node, const ulna_tensor *x,
                                 const ulna_tensor *sorted, size_t count) {
    const ulna_tensor *start = scalar(node, ULNA_INT32, 0);
    for (size_t half = count / 2; half; count -= half, half = count / 2) {
        const ulna_tensor *middle = with_number(node, ULNA_ADD, start, (double)half);
        const ulna_tensor *is_before = binary(node, ULNA_LESS, x, gather(node, sorted, middle, 0));
        start = where(node, is_before, start, middle);
    }
    return start;
}

static const ulna_tensor *new_positions(ulna_onnx_node *node, size_t count) {
    const ulna_tensor_info info = {ULNA_INT32, {1, {(int64_t)count}}};
    return ulna_graph_new_constant(node->network, NULL, &info);
}

static const ulna_tensor *find_by_halves(ulna_onnx_node *node, const ulna_tensor *x,
                                         const ulna_onnx_lookup *among, const entry *entries,
                                         size_t count) {
    const ulna_tensor *positions = new_positions(node, count);
    for (size_t i = 0; positions && i < count; i++) {
        ulna_store_integer(positions, i, (int64_t)entries[i].position);
    }
    const ulna_tensor *sorted = gather(node, among->keys, positions, 0);
    const ulna_tensor *place = bisect(node, x, sorted, count);
    return keep_where(node, binary(node, ULNA_EQUAL, x, gather(node, sorted, place, 0)),
                      gather(node, positions, place, 0), (double)ulna_tensor_count(among->keys));
}

// Categories are usually integers with few gaps, which can index a table. One that fits in a
// level-2 cache may have more.
static bool fits_table(const ulna_tensor *x, const ulna_onnx_lookup *among, const entry *entries,
                       size_t count) {
    enum { SMALL_TABLE = 65536, SMALL_SLOTS_PER_KEY = 256, MOST_SLOTS_PER_KEY = 16 };
    const uint64_t span = (uint64_t)entries[count - 1].integer - (uint64_t)entries[0].integer;
    return type_of(x) == ULNA_INT64 && among->keys->type == ULNA_INT64 &&
           span / (span < SMALL_TABLE ? SMALL_SLOTS_PER_KEY : MOST_SLOTS_PER_KEY) < count;
}

// The table has a slot for each integer from the first key to the last, and one for all others.
static const ulna_tensor *find_in_table(ulna_onnx_node *node, const ulna_tensor *x,
                                        const ulna_onnx_lookup *among, const entry *entries,
                                        size_t count) {
    const int64_t first = entries[0].integer;
    const int64_t last = entries[count - 1].integer;
    const size_t others = (size_t)(last - first) + 1;
    const ulna_tensor *table = new_positions(node, others + 1);
    for (size_t slot = 0, i = 0; table && slot <= others; slot++) {
        const bool has_key = i < count && (size_t)(entries[i].integer - first) == slot;
        const size_t position = has_key ? entries[i++].position : ulna_tensor_count(among->keys);
        ulna_store_integer(table, slot, (int64_t)position);
    }
    const ulna_tensor *from_first = binary(node, ULNA_GREATER_EQUAL, x, integer(node, first));
    const ulna_tensor *is_within =
        binary(node, ULNA_AND, from_first, binary(node, ULNA_LESS_EQUAL, x, integer(node, last)));
    const ulna_tensor *slot =
        cast(node, binary(node, ULNA_SUB, x, integer(node, first)), ULNA_INT32);
    return gather(node, table, keep_where(node, is_within, slot, (double)others), 0);
}

const ulna_tensor *ulna_onnx_look_up(ulna_onnx_node *node, const ulna_tensor *x,
                                     const ulna_onnx_lookup *among) {
    if (!among->keys) {
        return NULL;
    }
    const size_t absent = ulna_tensor_count(among->keys);
    entry *entries = ULNA_ONNX_NEW(node, entry, absent);
    if (!ulna_graph_ok(node->network)) {
        return NULL;
    }
    size_t nan_position = absent;
    const size_t count = sort_keys(among, entries, &nan_position);
    const ulna_tensor *found = NULL;
    if (!count) {
        found = filled(node, ULNA_INT32, (double)absent, shape_of(node, x));
    } else if (fits_table(x, among, entries, count)) {
        found = find_in_table(node, x, among, entries, count);
    } else {
        found = find_by_halves(node, x, among, entries, count);
    }
    return nan_position == absent
               ? found
               : keep_where(node, binary(node, ULNA_EQUAL, x, x), found, (double)nan_position);
}

const int64_t *ulna_onnx_own_positions(ulna_onnx_node *node, const ulna_onnx_lookup *among) {
    if (!among->keys) {
        return NULL;
    }
    const size_t length = ulna_tensor_count(among->keys);
    entry *entries = ULNA_ONNX_NEW(node, entry, length);
    int64_t *positions = ULNA_ONNX_NEW(node, int64_t, length);
    if (!ulna_graph_ok(node->network)) {
        return NULL;
    }
    const size_t count = sort_keys(among, entries, &(size_t){0});
    for (size_t i = 0; i < length; i++) {
        const entry key = {.integer = ulna_load_integer(among->keys, i)};
        const entry *found = bsearch(&key, entries, count, sizeof key, compare_keys);
        positions[i] = found ? (int64_t)found->position : 0;
    }
    return positions;
}
