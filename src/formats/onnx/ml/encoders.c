// The operators of ai.onnx.ml that look numbers up in a list: through a table, or by a binary
// search that is spelled out in layers.
#include "formats/onnx/ml/scores.h"

#include <stdlib.h>

// A key is in one of the first two fields, and the other is 0.
typedef struct entry {
    double real;
    int64_t integer;
    size_t position;
} entry;

typedef struct search {
    const ulna_tensor *keys;
    bool last_wins;   // of equal keys
    bool matches_nan; // with a key that is NaN
} search;

static int compare_keys(const entry *a, const entry *b) {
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
static size_t sort_keys(const search *among, entry *entries, size_t *nan_position) {
    const bool is_real = ulna_type_is_float(among->keys->type);
    size_t count = 0;
    for (size_t i = list_length(among->keys); i-- > 0;) {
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

// Each step halves the range of sorted keys that `x` can lie in, until one is left.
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
                                         const search *among, const entry *entries, size_t count) {
    const ulna_tensor *positions = new_positions(node, count);
    for (size_t i = 0; positions && i < count; i++) {
        ulna_store_integer(positions, i, (int64_t)entries[i].position);
    }
    const ulna_tensor *sorted = gather(node, among->keys, positions, 0);
    const ulna_tensor *place = bisect(node, x, sorted, count);
    return keep_where(node, binary(node, ULNA_EQUAL, x, gather(node, sorted, place, 0)),
                      gather(node, positions, place, 0), (double)list_length(among->keys));
}

// Categories are usually integers with few gaps, which can index a table.
static bool fits_table(const ulna_tensor *x, const search *among, const entry *entries,
                       size_t count) {
    enum { MOST_SLOTS_PER_KEY = 16 };
    const uint64_t span = (uint64_t)entries[count - 1].integer - (uint64_t)entries[0].integer;
    return type_of(x) == ULNA_INT64 && among->keys->type == ULNA_INT64 &&
           span / MOST_SLOTS_PER_KEY < count;
}

// The table has a slot for each integer from the first key to the last, and one for all others.
static const ulna_tensor *find_in_table(ulna_onnx_node *node, const ulna_tensor *x,
                                        const search *among, const entry *entries, size_t count) {
    const int64_t first = entries[0].integer;
    const int64_t last = entries[count - 1].integer;
    const size_t others = (size_t)(last - first) + 1;
    const ulna_tensor *table = new_positions(node, others + 1);
    for (size_t slot = 0, i = 0; table && slot <= others; slot++) {
        const bool has_key = i < count && (size_t)(entries[i].integer - first) == slot;
        const size_t position = has_key ? entries[i++].position : list_length(among->keys);
        ulna_store_integer(table, slot, (int64_t)position);
    }
    const ulna_tensor *from_first = binary(node, ULNA_GREATER_EQUAL, x, integer(node, first));
    const ulna_tensor *is_within =
        binary(node, ULNA_AND, from_first, binary(node, ULNA_LESS_EQUAL, x, integer(node, last)));
    const ulna_tensor *slot =
        cast(node, binary(node, ULNA_SUB, x, integer(node, first)), ULNA_INT32);
    return gather(node, table, keep_where(node, is_within, slot, (double)others), 0);
}

// The int32 position of each element of `x` among the keys, or else the number of keys.
static const ulna_tensor *find(ulna_onnx_node *node, const ulna_tensor *x, const search *among) {
    const size_t absent = list_length(among->keys);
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

// The keys or the values, from whichever of their attributes the node has.
static const ulna_tensor *read_side(ulna_onnx_node *node, const char *side) {
    static const char *const forms[] = {"int64s", "floats", "tensor"};
    for (size_t i = 0; i < ULNA_COUNT_OF(forms); i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%s_%s", side, forms[i]);
        const ulna_tensor *list = ulna_onnx_constant(node, name);
        if (has_values(list) && rank_of(list) == 1) {
            return list;
        }
    }
    return REFUSE(node, "its %s are not a list of numbers; strings are not supported", side);
}

static const ulna_tensor *read_default(ulna_onnx_node *node, ulna_type type) {
    const ulna_tensor *as_integer = integer(node, ulna_onnx_int64(node, "default_int64", -1));
    const ulna_tensor *as_real = scalar(node, type, ulna_onnx_float(node, "default_float", -0.0F));
    const ulna_tensor *given = ulna_onnx_constant(node, "default_tensor");
    ulna_onnx_ignore(node, "default_string");
    const ulna_tensor *by_type = ulna_type_is_float(type) ? as_real : as_integer;
    return reshape(node, cast(node, given ? given : by_type, type), INTEGERS(node, 1));
}

static const ulna_tensor *map_label_encoder(ulna_onnx_node *node) {
    const search among = {read_side(node, "keys"), .matches_nan = node->opset >= 4};
    const ulna_tensor *values = read_side(node, "values");
    if (!ulna_onnx_need_length(node, values, "values_*", list_length(among.keys))) {
        return NULL;
    }
    const ulna_tensor *table = JOIN(node, values, read_default(node, values->type));
    return gather(node, table, find(node, node->inputs[0], &among), 0);
}

// Float32 rows, with a 1 in the column that has each position's number, if one does.
static const ulna_tensor *one_hot(ulna_onnx_node *node, const ulna_tensor *positions,
                                  const ulna_tensor *columns) {
    return cast(node, binary(node, ULNA_EQUAL, UNSQUEEZE(node, positions, -1), columns),
                ULNA_FLOAT32);
}

static const ulna_tensor *positions_up_to(ulna_onnx_node *node, int64_t end) {
    return cast(node, count_to(node, integer(node, end)), ULNA_INT32);
}

// Short rows are copied from a table. Without `zeros`, an unknown category must fail the run, and
// does so as an index past the end of a list.
static const ulna_tensor *map_one_hot_encoder(ulna_onnx_node *node) {
    enum { LONGEST_COPIED = 128 };
    const search among = {ulna_onnx_integer_attribute(node, "cats_int64s"), .last_wins = true};
    const int64_t count = (int64_t)list_length(among.keys);
    if (!count) {
        return REFUSE(node, "it has no integer categories; strings are not supported");
    }
    const ulna_tensor *allowed = positions_up_to(node, count + !!ulna_onnx_int(node, "zeros", 1));
    const ulna_tensor *columns = positions_up_to(node, count);
    const ulna_tensor *found = find(node, cast(node, node->inputs[0], ULNA_INT64), &among);
    return count <= LONGEST_COPIED ? gather(node, one_hot(node, allowed, columns), found, 0)
                                   : one_hot(node, gather(node, allowed, found, 0), columns);
}

const ulna_onnx_mapping ulna_onnx_ml_encoders[] = {
    {"ai.onnx.ml:LabelEncoder", map_label_encoder, 1, 1},
    {"ai.onnx.ml:OneHotEncoder", map_one_hot_encoder, 1, 1},
    {0},
};
