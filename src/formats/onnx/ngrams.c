// TfIdfVectorizer, on integers. An n-gram is looked up an item at a time: the number of what has
// matched so far and that of the next item make the key to the next number.
#include "base/sizes.h"
#include "formats/onnx/lookup.h"

// The pool's n-grams of one length, and the column of each, counted from 1.
typedef struct grams {
    int64_t length, count;
    const int64_t *items; // as numbers below `absent`, which are equal where the items are
    int64_t absent;
    const ulna_tensor *columns;
} grams;

// `places` is [starts, length]. Gives the column of the n-gram that each row has there, or 0.
static const ulna_tensor *look_up(ulna_onnx_node *node, const grams *pool, const ulna_tensor *rows,
                                  const ulna_tensor *places) {
    const int64_t radix = pool->absent + 1;
    const int64_t *prefixes = NULL;
    const ulna_tensor *matched = NULL;
    int64_t *keys = ULNA_ONNX_NEW(node, int64_t, (size_t)pool->count);
    for (int64_t i = 0; keys && i < pool->length && ulna_graph_ok(node->network); i++) {
        for (int64_t gram = 0; gram < pool->count; gram++) {
            keys[gram] =
                (prefixes ? prefixes[gram] * radix : 0) + pool->items[(gram * pool->length) + i];
        }
        const ulna_tensor *key = gather(node, rows, gather(node, places, integer(node, i), 1), 1);
        if (matched) {
            const ulna_tensor *wide = cast(node, matched, ULNA_INT64);
            key = binary(node, ULNA_ADD, binary(node, ULNA_MUL, wide, integer(node, radix)), key);
        }
        const ulna_onnx_lookup among = {ulna_add_integers(node->network, keys, (size_t)pool->count),
                                        .last_wins = true};
        matched = ulna_onnx_look_up(node, key, &among);
        prefixes = ulna_onnx_own_positions(node, &among);
    }
    return gather(node, JOIN(node, pool->columns, INTEGERS(node, 0)), matched, 0);
}

// As [rows, places]: the column of the n-gram at each start and spacing in each row, or 0.
static const ulna_tensor *find_columns(ulna_onnx_node *node, const ulna_tensor *rows,
                                       const grams *pool, int64_t most_skipped) {
    const ulna_tensor *width = length_of(node, rows, 1);
    const ulna_tensor *widest =
        with_number(node, ULNA_MIN, width, pool->length > 1 ? (double)most_skipped + 1 : 1);
    const ulna_tensor *spacings = with_number(node, ULNA_ADD, count_to(node, widest), 1);
    const ulna_tensor *offsets = binary(node, ULNA_MUL, UNSQUEEZE(node, spacings, 1, 2),
                                        count_to(node, integer(node, pool->length)));
    const ulna_tensor *places = as_matrix(
        node, binary(node, ULNA_ADD, offsets, UNSQUEEZE(node, count_to(node, width), 1)), 2);
    const ulna_tensor *fits = binary(node, ULNA_LESS, places, width);
    const ulna_tensor *columns = look_up(node, pool, rows, keep_where(node, fits, places, 0));
    return keep_where(node, gather(node, fits, integer(node, -1), 1), columns, 0);
}

static const ulna_tensor *need_integers(ulna_onnx_node *node, const char *name) {
    const ulna_tensor *list = ulna_onnx_constant(node, name);
    return list && list->type == ULNA_INT64 && rank_of(list) == 1
               ? list
               : REJECT(node, "the attribute '%s' must be a list of integers", name);
}

static int64_t column_count(ulna_onnx_node *node, const ulna_tensor *indexes) {
    int64_t count = 0;
    for (size_t i = 0; i < ulna_tensor_count(indexes); i++) {
        const int64_t index = ulna_load_integer(indexes, i);
        if (index < 0 || index >= INT32_MAX) {
            REJECT(node, "ngram_indexes holds %lld", (long long)index);
            return 0;
        }
        count = ulna_max_int(count, index + 1);
    }
    return count;
}

// As [rows, 1 + columns], where the first column counts what is not in the pool.
static const ulna_tensor *count_grams(ulna_onnx_node *node, const ulna_tensor *rows) {
    const int64_t shortest = ulna_onnx_int(node, "min_gram_length", 0);
    const int64_t longest = ulna_onnx_int(node, "max_gram_length", 0);
    const int64_t most_skipped = ulna_onnx_int(node, "max_skip_count", 0);
    const ulna_tensor *items = need_integers(node, "pool_int64s");
    const ulna_tensor *starts = need_integers(node, "ngram_counts");
    const ulna_tensor *indexes = need_integers(node, "ngram_indexes");
    if (!items || !starts || !indexes || shortest < 1 || longest < shortest || most_skipped < 0) {
        return REJECT(node, "its lengths of n-grams, or its max_skip_count, are out of range");
    }
    const ulna_tensor *shape =
        JOIN(node, length_list(node, rows, 0), INTEGERS(node, 1 + column_count(node, indexes)));
    const ulna_tensor *counts = filled(node, ULNA_FLOAT32, 0, shape);
    const ulna_onnx_lookup vocabulary = {items};
    const int64_t *numbers = ulna_onnx_own_positions(node, &vocabulary);
    rows = cast(node, ulna_onnx_look_up(node, rows, &vocabulary), ULNA_INT64);
    int64_t first = 0;
    for (int64_t length = 1; length <= count_of(starts) && ulna_graph_ok(node->network); length++) {
        const int64_t start = ulna_load_integer(starts, (size_t)length - 1);
        const int64_t end =
            length < count_of(starts) ? ulna_load_integer(starts, (size_t)length) : count_of(items);
        if (start < 0 || end < start || end > count_of(items) || (end - start) % length ||
            first + ((end - start) / length) > count_of(indexes)) {
            return REJECT(node, "ngram_counts does not fit the pool");
        }
        const int64_t count = (end - start) / length;
        if (count && length >= shortest && length <= longest) {
            const grams pool = {
                length, count, numbers + start, count_of(items),
                with_number(node, ULNA_ADD, sublist(node, indexes, first, first + count), 1)};
            const ulna_tensor *columns = find_columns(node, rows, &pool, most_skipped);
            counts =
                ulna_add_scatter_elements(node->network, NULL, counts, columns,
                                          filled(node, ULNA_FLOAT32, 1, shape_of(node, columns)),
                                          &(ulna_scatter_elements_desc){1, ULNA_SCATTER_ADD});
        }
        first += count;
    }
    return counts;
}

static const ulna_tensor *map_tf_idf(ulna_onnx_node *node) {
    enum { TF, IDF, TFIDF };
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    if (ulna_onnx_has(node, "pool_strings")) {
        return REFUSE(node, "strings are not supported");
    }
    const ulna_tensor *x = cast(node, node->inputs[0], ULNA_INT64);
    const int mode = ulna_onnx_choice(node, "mode", modes);
    const ulna_tensor *weights = ulna_onnx_constant(node, "weights");
    const ulna_tensor *y = slice(node, count_grams(node, as_matrix(node, x, -1)), INTEGERS(node, 1),
                                 INTEGERS(node, TO_END), INTEGERS(node, 1));
    y = mode == IDF ? with_number(node, ULNA_MIN, y, 1) : y;
    if (mode != TF && count_of(weights) > 0) { // they are in the pool's order
        const ulna_tensor *columns = UNSQUEEZE(node, need_integers(node, "ngram_indexes"), 1);
        y = binary(node, ULNA_MUL, y,
                   ulna_add_scatter_nd_into_zeros(node->network, NULL, length_list(node, y, 1),
                                                  columns, weights, ULNA_SCATTER_UPDATE));
    }
    return reshape(node, y, JOIN(node, dims_of(node, x, 0, -1), length_list(node, y, 1)));
}

const ulna_onnx_mapping ulna_onnx_ngrams[] = {
    {"TfIdfVectorizer", map_tf_idf, 1, 1},
    {0},
};
