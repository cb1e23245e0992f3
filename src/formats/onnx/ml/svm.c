// Support vector machines, as matrix products.
#include "base/sizes.h"
#include "formats/onnx/ml/linear.h"

typedef enum kernel_type { LINEAR, POLYNOMIAL, RADIAL, SIGMOID } kernel_type;

typedef struct machine {
    kernel_type kernel;
    float gamma, constant, degree;
    const ulna_tensor *vectors, *coefficients, *rho; // lists
    int64_t vector_count;
} machine;

static machine read_machine(ulna_onnx_node *node) {
    static const char *const kernels[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    float parameters[3] = {0};
    ulna_onnx_floats(node, "kernel_params", parameters, ULNA_COUNT_OF(parameters));
    machine read = {.gamma = parameters[0], .constant = parameters[1], .degree = parameters[2]};
    read.kernel = (kernel_type)ulna_onnx_choice(node, "kernel_type", kernels);
    read.vectors = ulna_onnx_real_attribute(node, "support_vectors");
    read.coefficients = ulna_onnx_real_attribute(node, "coefficients");
    read.rho = ulna_onnx_real_attribute(node, "rho");
    return read;
}

static const ulna_tensor *dense(ulna_onnx_node *node, const ulna_tensor *x,
                                const ulna_tensor *weights) {
    return ulna_add_fully_connected(node->network, NULL, x, weights, NULL);
}

// ---- Kernels: [rows, vectors]

// Writes the mean of the vectors, and returns the largest squared distance from it.
static double find_centre(const machine *svm, const ulna_tensor *centre) {
    const size_t features = list_length(centre);
    const size_t values = list_length(svm->vectors);
    for (size_t feature = 0; feature < features; feature++) {
        double sum = 0;
        for (size_t i = feature; i < values; i += features) {
            sum += ulna_load_real(svm->vectors, i);
        }
        ulna_store_real(centre, feature, sum / (double)svm->vector_count);
    }
    double farthest = 0;
    for (size_t start = 0; start < values; start += features) {
        double square = 0;
        for (size_t i = 0; i < features; i++) {
            const double gap = ulna_load_real(svm->vectors, start + i) - ulna_load_real(centre, i);
            square += gap * gap;
        }
        farthest = fmax(farthest, square);
    }
    return farthest;
}

static const ulna_tensor *squared_lengths(ulna_onnx_node *node, const ulna_tensor *rows,
                                          bool keep_dims) {
    return reduce(node, ULNA_REDUCE_SUM, unary(node, ULNA_SQUARE, rows), INTEGERS(node, 1),
                  keep_dims);
}

// -gamma |x - v|^2 as -gamma (|x|^2 - 2 x.v + |v|^2), which is a matrix product.
static const ulna_tensor *exponent_by_product(ulna_onnx_node *node, const ulna_tensor *x,
                                              const ulna_tensor *vectors, float gamma) {
    const ulna_tensor *weights = with_number(node, ULNA_MUL, vectors, 2.0 * gamma);
    const ulna_tensor *bias =
        with_number(node, ULNA_MUL, squared_lengths(node, vectors, false), -gamma);
    const ulna_tensor *own = with_number(node, ULNA_MUL, squared_lengths(node, x, true), -gamma);
    return binary(node, ULNA_ADD, ulna_add_fully_connected(node->network, NULL, x, weights, bias),
                  own);
}

// The same, summed one feature at a time.
static const ulna_tensor *exponent_by_features(ulna_onnx_node *node, const ulna_tensor *x,
                                               const ulna_tensor *vectors, float gamma) {
    const size_t count = (size_t)dim_of(vectors, 1);
    const ulna_tensor **ours = ULNA_ONNX_NEW(node, const ulna_tensor *, count);
    const ulna_tensor **theirs = ULNA_ONNX_NEW(node, const ulna_tensor *, count);
    if (!ours || !theirs) {
        return NULL;
    }
    const ulna_tensor *ones = filled(node, ULNA_INT64, 1, INTEGERS(node, (int64_t)count));
    ulna_add_split(node->network, NULL, x, ones, 1, ours, count);
    ulna_add_split(node->network, NULL, TRANSPOSE(node, vectors, 1, 0), NULL, 0, theirs, count);
    const ulna_tensor *sum = NULL;
    for (size_t i = 0; i < count; i++) {
        const ulna_tensor *term = binary(node, ULNA_SQUARED_DIFFERENCE, ours[i], theirs[i]);
        sum = sum ? binary(node, ULNA_ADD, sum, term) : term;
    }
    return with_number(node, ULNA_MUL, sum, -gamma);
}

// The product's terms cancel. So they are measured from the vectors' centre, and it is not used if
// it would lose more than about 1e-5 even so.
static const ulna_tensor *radial_kernel(ulna_onnx_node *node, const machine *svm,
                                        const ulna_tensor *x, const ulna_tensor *vectors) {
    const double largest_term = 64;
    const ulna_tensor_info info = {ULNA_FLOAT32, {1, {dim_of(vectors, 1)}}};
    const ulna_tensor *centre = ulna_graph_new_constant(node->network, NULL, &info);
    if (!centre) {
        return NULL;
    }
    if (fabsf(svm->gamma) * find_centre(svm, centre) > largest_term) {
        return unary(node, ULNA_EXP, exponent_by_features(node, x, vectors, svm->gamma));
    }
    x = binary(node, ULNA_SUB, x, centre);
    vectors = binary(node, ULNA_SUB, vectors, centre);
    return unary(node, ULNA_EXP, exponent_by_product(node, x, vectors, svm->gamma));
}

static const ulna_tensor *apply_kernel(ulna_onnx_node *node, const machine *svm) {
    const ulna_tensor *x = ulna_onnx_feature_rows(node, ULNA_FLOAT32);
    const ulna_tensor *vectors =
        ulna_onnx_list_as_rows(node, svm->vectors, "support_vectors", svm->vector_count);
    if (!vectors || svm->kernel == LINEAR) {
        return dense(node, x, vectors);
    }
    if (svm->kernel == RADIAL) {
        return radial_kernel(node, svm, x, vectors);
    }
    const ulna_unary_desc linear = {ULNA_LINEAR, svm->gamma, svm->constant};
    const ulna_tensor *y = ulna_add_unary(node->network, NULL, dense(node, x, vectors), &linear);
    if (svm->kernel == SIGMOID) {
        return unary(node, ULNA_TANH, y);
    }
    return svm->degree == 3 ? binary(node, ULNA_MUL, unary(node, ULNA_SQUARE, y), y)
                            : with_number(node, ULNA_POW, y, svm->degree);
}

// ---- Scores

static const ulna_tensor *first_rho(ulna_onnx_node *node, const machine *svm) {
    return list_length(svm->rho) ? scalar(node, ULNA_FLOAT32, ulna_load_real(svm->rho, 0))
                                 : REJECT(node, "the attribute 'rho' is missing");
}

// [rows, 1]. Without support vectors, the coefficients weigh the features themselves.
static const ulna_tensor *single_score(ulna_onnx_node *node, const machine *svm) {
    const ulna_tensor *x =
        svm->vector_count ? apply_kernel(node, svm) : ulna_onnx_feature_rows(node, ULNA_FLOAT32);
    const ulna_tensor *weights = ulna_onnx_list_as_rows(node, svm->coefficients, "coefficients", 1);
    return binary(node, ULNA_ADD, dense(node, x, weights), first_rho(node, svm));
}

static const ulna_tensor *map_svm_regressor(ulna_onnx_node *node) {
    machine svm = read_machine(node);
    svm.vector_count = ulna_onnx_int(node, "n_supports", 0);
    if (ulna_onnx_read_transform(node) == TRANSFORM_PROBIT) {
        return REFUSE(node, "post_transform 'PROBIT' is not supported");
    }
    const ulna_tensor *score = single_score(node, &svm);
    if (!ulna_onnx_int(node, "one_class", 0)) {
        return score;
    }
    return keep_where(node, with_number(node, ULNA_GREATER, score, 0),
                      scalar(node, ULNA_FLOAT32, 1), -1);
}

// Each class has a side in a contest with each other one. Sides are numbered [class][opponent], and
// contests (0, 1), (0, 2), ... (1, 2), ....
typedef struct contests {
    size_t count;
    const ulna_tensor *first_sides, *second_sides; // [contests]
    const ulna_tensor
        *by_side; // [classes, classes - 1]: the contest, plus `count` for a second side
} contests;

static contests list_contests(ulna_onnx_node *node, size_t classes) {
    contests all = {classes * (classes - 1) / 2};
    const ulna_tensor_info list = {ULNA_INT64, {1, {(int64_t)all.count}}};
    const ulna_tensor_info table = {ULNA_INT64, {2, {(int64_t)classes, (int64_t)classes - 1}}};
    all.first_sides = ulna_graph_new_constant(node->network, NULL, &list);
    all.second_sides = ulna_graph_new_constant(node->network, NULL, &list);
    all.by_side = ulna_graph_new_constant(node->network, NULL, &table);
    for (size_t i = 0, contest = 0; ulna_graph_ok(node->network) && i < classes; i++) {
        for (size_t j = i + 1; j < classes; j++, contest++) {
            const size_t first = (i * (classes - 1)) + j - 1;
            const size_t second = (j * (classes - 1)) + i;
            ulna_store_integer(all.first_sides, contest, (int64_t)first);
            ulna_store_integer(all.second_sides, contest, (int64_t)second);
            ulna_store_integer(all.by_side, first, (int64_t)contest);
            ulna_store_integer(all.by_side, second, (int64_t)(all.count + contest));
        }
    }
    return all;
}

// [rows, contests]. The coefficients are [opponent, vector], and the vectors are in order of class.
static const ulna_tensor *score_contests(ulna_onnx_node *node, const machine *svm,
                                         const ulna_tensor *sizes, const contests *all) {
    const size_t classes = list_length(sizes);
    if (classes == 2) {
        return single_score(node, svm);
    }
    const ulna_tensor **kernels = ULNA_ONNX_NEW(node, const ulna_tensor *, classes);
    const ulna_tensor **parts = ULNA_ONNX_NEW(node, const ulna_tensor *, classes);
    if (!kernels || !parts) {
        return NULL;
    }
    const ulna_tensor *weights =
        ulna_onnx_list_as_rows(node, svm->coefficients, "coefficients", (int64_t)classes - 1);
    ulna_add_split(node->network, NULL, apply_kernel(node, svm), sizes, 1, kernels, classes);
    ulna_add_split(node->network, NULL, weights, sizes, 1, parts, classes);
    for (size_t i = 0; i < classes; i++) {
        parts[i] = dense(node, kernels[i], parts[i]);
    }
    const ulna_tensor *sides = ulna_add_concat(node->network, NULL, parts, classes, 1);
    const ulna_tensor *first = gather(node, sides, all->first_sides, 1);
    return binary(node, ULNA_ADD,
                  binary(node, ULNA_ADD, first, gather(node, sides, all->second_sides, 1)),
                  cast(node, svm->rho, ULNA_FLOAT32));
}

// A contest with a positive score goes to its first class.
static const ulna_tensor *count_votes(ulna_onnx_node *node, const ulna_tensor *scores,
                                      const contests *all) {
    const ulna_tensor *won = cast(node, with_number(node, ULNA_GREATER, scores, 0), ULNA_FLOAT32);
    const ulna_tensor *votes = gather(
        node, CONCAT(node, 1, won, binary(node, ULNA_SUB, scalar(node, ULNA_FLOAT32, 1), won)),
        all->by_side, 1);
    return reduce(node, ULNA_REDUCE_SUM, votes, INTEGERS(node, 2), false);
}

// Platt's scaling gives each contest's chances. NULL if the model has none.
static const ulna_tensor *find_chances(ulna_onnx_node *node, const ulna_tensor *scores,
                                       size_t classes, const contests *all) {
    const ulna_tensor *slopes = ulna_onnx_real_attribute(node, "prob_a");
    const ulna_tensor *shifts = ulna_onnx_real_attribute(node, "prob_b");
    if (!list_length(slopes) || !ulna_onnx_need_length(node, slopes, "prob_a", all->count) ||
        !ulna_onnx_need_length(node, shifts, "prob_b", all->count)) {
        return NULL;
    }
    const ulna_tensor *scaled = binary(node, ULNA_MUL, scores, cast(node, slopes, ULNA_FLOAT32));
    scaled = binary(node, ULNA_ADD, scaled, cast(node, shifts, ULNA_FLOAT32));
    const ulna_unary_desc never_sure = {ULNA_CLAMP, 1e-7F, 1 - 1e-7F};
    const ulna_tensor *wins = ulna_add_unary(
        node->network, NULL, unary(node, ULNA_SIGMOID, unary(node, ULNA_NEG, scaled)), &never_sure);
    return ulna_add_pairwise_coupling(node->network, NULL, wins, (int32_t)classes);
}

// Sets the node's scores, and returns each row's class.
static const ulna_tensor *classify_by_votes(ulna_onnx_node *node, const machine *svm,
                                            const ulna_tensor *sizes, size_t classes) {
    if (!ulna_onnx_need_length(node, sizes, "vectors_per_class", classes) ||
        !ulna_onnx_need_length(node, svm->rho, "rho", ulna_size_mul(classes, classes - 1) / 2)) {
        return NULL;
    }
    const ulna_onnx_transform transform = ulna_onnx_read_transform(node);
    const contests all = list_contests(node, classes);
    const ulna_tensor *scores = score_contests(node, svm, sizes, &all);
    const ulna_tensor *chances = find_chances(node, scores, classes, &all);
    node->outputs[1] =
        chances || classes > 2
            ? ulna_onnx_transform_scores(node, chances ? chances : scores, transform)
            : ulna_onnx_score_both(node, scores, transform == TRANSFORM_NONE, transform);
    return ulna_onnx_best_class(node, count_votes(node, scores, &all));
}

// Likewise. Of two classes, the second wins whenever the higher score is high enough.
static const ulna_tensor *classify_linearly(ulna_onnx_node *node, const machine *svm,
                                            size_t classes) {
    const bool has_chances = list_length(ulna_onnx_real_attribute(node, "prob_a"));
    ulna_onnx_ignore(node, "prob_b");
    const ulna_tensor *scores =
        ulna_onnx_linear_scores(node, svm->coefficients, (int64_t)classes, NULL);
    scores = binary(node, ULNA_ADD, scores, first_rho(node, svm));
    node->outputs[1] = ulna_onnx_transform_scores(node, scores, ulna_onnx_read_transform(node));
    const ulna_tensor *best = ulna_onnx_best_class(node, scores);
    if (classes != 2 || has_chances) {
        return best;
    }
    const ulna_tensor *highest = reduce(node, ULNA_REDUCE_MAX, scores, INTEGERS(node, 1), false);
    const ulna_tensor *is_low = ulna_onnx_has_negative(svm->coefficients)
                                    ? with_number(node, ULNA_LESS_EQUAL, highest, 0)
                                    : with_number(node, ULNA_LESS, highest, 0.5);
    return keep_where(node, is_low, best, 1);
}

static const ulna_tensor *map_svm_classifier(ulna_onnx_node *node) {
    const ulna_tensor *labels = ulna_onnx_read_labels(node, "classlabels_ints");
    const ulna_tensor *sizes = ulna_onnx_integer_attribute(node, "vectors_per_class");
    const size_t classes = list_length(labels);
    machine svm = read_machine(node);
    for (size_t i = 0; i < list_length(sizes); i++) {
        svm.vector_count = ulna_int_add(svm.vector_count, ulna_load_integer(sizes, i));
    }
    if (classes < 2) {
        return REJECT(node, "it needs two classes or more");
    }
    const ulna_tensor *best = svm.vector_count ? classify_by_votes(node, &svm, sizes, classes)
                                               : classify_linearly(node, &svm, classes);
    return gather(node, labels, best, 0);
}

const ulna_onnx_mapping ulna_onnx_ml_svm[] = {
    {"ai.onnx.ml:SVMClassifier", map_svm_classifier, 1, 1},
    {"ai.onnx.ml:SVMRegressor", map_svm_regressor, 1, 1},
    {0},
};
