// The operators of ai.onnx.ml that prepare features, and ZipMap.
#include "formats/onnx/ml/scores.h"

static const ulna_tensor *map_scaler(ulna_onnx_node *node) {
    const ulna_type type = node->inputs[0]->type == ULNA_FLOAT64 ? ULNA_FLOAT64 : ULNA_FLOAT32;
    const ulna_tensor *offset = ulna_onnx_real_attribute(node, "offset");
    const ulna_tensor *scale = ulna_onnx_real_attribute(node, "scale");
    const ulna_tensor *y = cast(node, node->inputs[0], type);
    y = list_length(offset) ? binary(node, ULNA_SUB, y, cast(node, offset, type)) : y;
    y = list_length(scale) ? binary(node, ULNA_MUL, y, cast(node, scale, type)) : y;
    return cast(node, y, ULNA_FLOAT32);
}

// "MAX" divides by the highest value, whatever its sign. Nothing is divided by 0.
static const ulna_tensor *map_normalizer(ulna_onnx_node *node) {
    enum { MAX, L1, L2 };
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    const int norm = ulna_onnx_choice(node, "norm", norms);
    const ulna_tensor *x = cast(node, node->inputs[0], ULNA_FLOAT32);
    if (norm == L2) {
        const ulna_normalize_desc desc = {ULNA_NORM_L2, {1, {-1}}};
        return ulna_add_normalize(node->network, NULL, x, NULL, NULL, &desc);
    }
    const ulna_tensor *last = INTEGERS(node, -1);
    const ulna_tensor *size =
        norm == L1 ? reduce(node, ULNA_REDUCE_SUM, unary(node, ULNA_ABS, x), last, true)
                   : reduce(node, ULNA_REDUCE_MAX, x, last, true);
    return binary(node, ULNA_DIV, x,
                  keep_where(node, with_number(node, ULNA_NOT_EQUAL, size, 0), size, 1));
}

static const ulna_tensor *map_binarizer(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *real = ulna_type_is_float(x->type) ? x : cast(node, x, ULNA_FLOAT64);
    return cast(node, with_number(node, ULNA_GREATER, real, ulna_onnx_float(node, "threshold", 0)),
                x->type);
}

// Without a value for each feature, the first serves them all.
static const ulna_tensor *values_by_feature(ulna_onnx_node *node, const ulna_tensor *values) {
    const ulna_tensor *x = node->inputs[0];
    if (count_of(values) == 1 || dim_of(x, -1) == count_of(values)) {
        return values;
    }
    const ulna_tensor *width = length_of(node, x, -1);
    const ulna_tensor *has_each = binary(node, ULNA_EQUAL, width, integer(node, count_of(values)));
    return gather(node, values, keep_where(node, has_each, count_to(node, width), 0), 0);
}

static const ulna_tensor *map_imputer(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const bool is_real = ulna_type_is_float(x->type);
    const ulna_tensor *reals = ulna_onnx_real_attribute(node, "imputed_value_floats");
    const ulna_tensor *integers = ulna_onnx_integer_attribute(node, "imputed_value_int64s");
    const float real_gap = ulna_onnx_float(node, "replaced_value_float", 0);
    const int64_t integer_gap = ulna_onnx_int64(node, "replaced_value_int64", 0);
    const ulna_tensor *values = is_real ? reals : integers;
    if (!list_length(values)) {
        return REJECT(node, "it has no values to impute in %s", ulna_type_name(x->type));
    }
    values = values_by_feature(node, values);
    const ulna_tensor *gap =
        is_real ? scalar(node, x->type, real_gap) : cast(node, integer(node, integer_gap), x->type);
    const ulna_tensor *is_gap = is_real && isnan(real_gap) ? binary(node, ULNA_NOT_EQUAL, x, x)
                                                           : binary(node, ULNA_EQUAL, x, gap);
    return where(node, is_gap, cast(node, values, x->type), x);
}

// A list gives one row.
static const ulna_tensor *map_array_feature_extractor(ulna_onnx_node *node) {
    const ulna_tensor *y = gather(node, node->inputs[0], as_list(node, node->inputs[1]), -1);
    return rank_of(y) >= 2 ? y : broadcast(node, y, INTEGERS(node, 1, 1));
}

// As rows that are cut, or filled up with zeros, to that width.
static const ulna_tensor *fit_to_width(ulna_onnx_node *node, const ulna_tensor *x, int64_t width) {
    if (!x || width < 0) {
        return REJECT(node, "an input is missing, or is given a negative width");
    }
    x = cast(node, rank_of(x) == 2 ? x : as_matrix(node, x, rank_of(x) > 2 ? 1 : -1), ULNA_FLOAT32);
    if (dim_of(x, 1) < width) {
        x = ulna_add_pad(node->network, NULL, x, INTEGERS(node, 0, 0, 0, width), NULL, NULL,
                         ULNA_PAD_CONSTANT);
    }
    return slice(node, x, INTEGERS(node, 0), INTEGERS(node, width), INTEGERS(node, 1));
}

static const ulna_tensor *map_feature_vectorizer(ulna_onnx_node *node) {
    const ulna_tensor *widths = ulna_onnx_integer_attribute(node, "inputdimensions");
    const ulna_tensor **parts = ULNA_ONNX_NEW(node, const ulna_tensor *, node->input_count);
    if (!ulna_onnx_need_length(node, widths, "inputdimensions", node->input_count)) {
        return NULL;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        parts[i] = fit_to_width(node, node->inputs[i], ulna_load_integer(widths, i));
    }
    return ulna_add_concat(node->network, NULL, parts, node->input_count, 1);
}

// Its maps stay the rows of a tensor, with a column for each label, in the labels' order.
static const ulna_tensor *map_zip_map(ulna_onnx_node *node) {
    ulna_onnx_ignore(node, "classlabels_int64s");
    ulna_onnx_ignore(node, "classlabels_strings");
    return ulna_onnx_feature_rows(node, ULNA_FLOAT32);
}

const ulna_onnx_mapping ulna_onnx_ml_features[] = {
    {"ai.onnx.ml:ArrayFeatureExtractor", map_array_feature_extractor, 2, 2},
    {"ai.onnx.ml:Binarizer", map_binarizer, 1, 1},
    {"ai.onnx.ml:FeatureVectorizer", map_feature_vectorizer, 1, ULNA_ONNX_MANY},
    {"ai.onnx.ml:Imputer", map_imputer, 1, 1},
    {"ai.onnx.ml:Normalizer", map_normalizer, 1, 1},
    {"ai.onnx.ml:Scaler", map_scaler, 1, 1},
    {"ai.onnx.ml:ZipMap", map_zip_map, 1, 1},
    {0},
};
