// TfIdfVectorizer, on integers. N-grams are matched with the pool's by sorting both together.
#include "base/sizes.h"
#include "formats/onnx/mapping.h"

// The pool's n-grams of one length, and the column of each, counted from 1.
typedef struct grams {
    int64_t length;
    const ulna_tensor *items, *columns;
} grams;

static const ulna_tensor *between(ulna_onnx_node *node, const ulna_tensor *list, int64_t first,
                                  int64_t end) {
    return slice(node, list, INTEGERS(node, first), INTEGERS(node, end), NULL);
}

// For each row of `found`, the column of the n-gram that equals it, or 0.
static const ulna_tensor *look_up(ulna_onnx_node *node, const grams *pool,
                                  const ulna_tensor *found) {
    const ulna_tensor *results[4] = {0};
    const ulna_unique_desc by_row = {true, true, 0};
    ulna_add_unique(node->network, NULL, JOIN(node, pool->items, found), &by_row, results);
    const ulna_tensor *classes = results[2];
    const int64_t count = count_of(pool->columns);
    const ulna_tensor *columns = ulna_add_scatter_nd_into_zeros(
        node->network, NULL, shape_of(node, classes),
        UNSQUEEZE(node, between(node, classes, 0, count), 1), pool->columns, ULNA_SCATTER_UPDATE);
    return gather(node, columns, between(node, classes, count, TO_END), 0);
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
    const ulna_tensor *found = gather(node, rows, keep_where(node, fits, places, 0), 1);
    const ulna_tensor *columns =
        reshape(node, look_up(node, pool, as_matrix(node, found, 2)), dims_of(node, found, 0, 2));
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
                length,
                reshape(node, between(node, items, start, end), INTEGERS(node, count, length)),
                with_number(node, ULNA_ADD, between(node, indexes, first, first + count), 1)};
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
