// The operators of ai.onnx.ml that look numbers up in a list, which they do by a binary search
// that is spelled out in layers.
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
        start = ulna_add_select(node->network, NULL, is_before, start, middle);
    }
    return start;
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
    const ulna_tensor_info info = {ULNA_INT32, {1, {(int64_t)count}}};
    const ulna_tensor *positions = ulna_graph_new_constant(node->network, NULL, &info);
    for (size_t i = 0; positions && i < count; i++) {
        ulna_store_integer(positions, i, (int64_t)entries[i].position);
    }
    const ulna_tensor *found = NULL;
    if (count) {
        const ulna_tensor *sorted = gather(node, among->keys, positions, 0);
        const ulna_tensor *place = bisect(node, x, sorted, count);
        found = keep_where(node, binary(node, ULNA_EQUAL, x, gather(node, sorted, place, 0)),
                           gather(node, positions, place, 0), (double)absent);
    } else {
        found = filled(node, ULNA_INT32, (double)absent, shape_of(node, x));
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

static const ulna_tensor *map_one_hot_encoder(ulna_onnx_node *node) {
    const search among = {ulna_onnx_integer_attribute(node, "cats_int64s"), .last_wins = true};
    if (!list_length(among.keys)) {
        return REFUSE(node, "it has no integer categories; strings are not supported");
    }
    const ulna_tensor *positions =
        cast(node, count_to(node, integer(node, count_of(among.keys))), ULNA_INT32);
    const ulna_tensor *found = find(node, cast(node, node->inputs[0], ULNA_INT64), &among);
    if (!ulna_onnx_int(node, "zeros", 1)) { // an unknown category must fail, as its index does here
        found = gather(node, positions, found, 0);
    }
    return cast(node, binary(node, ULNA_EQUAL, UNSQUEEZE(node, found, -1), positions),
                ULNA_FLOAT32);
}

const ulna_onnx_mapping ulna_onnx_ml_encoders[] = {
    {"ai.onnx.ml:LabelEncoder", map_label_encoder, 1, 1},
    {"ai.onnx.ml:OneHotEncoder", map_one_hot_encoder, 1, 1},
    {0},
};
