// Decision trees, walked one row and one node at a time.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/reducing/reduction.h"
#include "ops/rules.h"
#include "semantics/trees.h"

#include <math.h>
#include <string.h>

static ulna_status need_table(const ulna_op_call *call, size_t index, const char *what,
                              ulna_type type, const ulna_shape *shape) {
    const ulna_tensor *table = call->inputs[index];
    if (table->type != type || ulna_is_quantized(table)) {
        return ULNA_INVALID(call, "%s must be plain %s", what, ulna_type_name(type));
    }
    ULNA_TRY(ulna_need_shape(call, table, what, shape));
    return ulna_dim(table, 0) > INT32_MAX ? ULNA_CANNOT(call, "%s are too many to number", what)
                                          : ULNA_OK;
}

static ulna_status check_tables(const ulna_op_call *call, ulna_type real) {
    const ulna_shape list = {1, {ULNA_UNKNOWN}};
    const ulna_shape rows = {2, {ULNA_UNKNOWN, sizeof(ulna_tree_node) / sizeof(int32_t)}};
    ULNA_TRY(need_table(call, ULNA_TREES_ROOTS, "the roots", ULNA_INT32, &list));
    ULNA_TRY(need_table(call, ULNA_TREES_NODES, "the nodes", ULNA_INT32, &rows));
    ULNA_TRY(need_table(call, ULNA_TREES_TARGETS, "the targets", ULNA_INT32, &list));
    const ulna_shape by_node = {1, {ulna_dim(call->inputs[ULNA_TREES_NODES], 0)}};
    const ulna_shape by_target = {1, {ulna_dim(call->inputs[ULNA_TREES_TARGETS], 0)}};
    ULNA_TRY(need_table(call, ULNA_TREES_THRESHOLDS, "the thresholds", real, &by_node));
    return need_table(call, ULNA_TREES_WEIGHTS, "the weights", real, &by_target);
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tree_ensemble_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[ULNA_TREES_X];
    if (x->type != ULNA_FLOAT32 && x->type != ULNA_FLOAT64) {
        return ULNA_CANNOT(call, "the input must be float32 or float64, not %s",
                           ulna_type_name(x->type));
    }
    if (desc->target_count < 1 || desc->longest_walk < 0) {
        return ULNA_INVALID(call, "it cannot have %d targets and a longest walk of %d",
                            desc->target_count, desc->longest_walk);
    }
    ULNA_TRY(ulna_need_rank(call, x, "the input", 2, 2));
    call->outputs[0]->shape = (ulna_shape){2, {ulna_dim(x, 0), desc->target_count}};
    return check_tables(call, x->type);
}

// For the check of the tables, and then for a flag for each target.
static size_t scratch_size(const ulna_op_call *call) {
    const size_t nodes = ulna_tensor_count(call->inputs[ULNA_TREES_THRESHOLDS]);
    return ulna_max_size(ulna_size_mul(nodes, sizeof(uint32_t)),
                         (size_t)ulna_dim(call->outputs[0], 1));
}

static bool passes(const ulna_tree_node *node, double feature, double threshold) {
    if (isnan(feature)) {
        return node->nan_passes;
    }
    return (node->test != ULNA_TREE_EQUAL && feature < threshold) ||
           (node->test != ULNA_TREE_LESS && feature == threshold);
}

static const ulna_tree_node *find_leaf(const ulna_tree_tables *tables, size_t tree,
                                       const ulna_tensor *x, size_t row) {
    size_t at = (size_t)tables->roots[tree];
    while (tables->nodes[at].test != ULNA_TREE_LEAF) {
        const ulna_tree_node *node = &tables->nodes[at];
        const size_t index = (row * (size_t)ulna_dim(x, 1)) + (size_t)node->feature;
        at = (size_t)node->next[passes(node, ulna_tree_real(tables, x->data, index),
                                       ulna_tree_real(tables, tables->thresholds, at))];
    }
    return &tables->nodes[at];
}

// Each step rounds to the output's type, since ONNX Runtime's do and a tie of votes turns on it.
static void score_row(const ulna_op_call *call, const ulna_tree_tables *tables, size_t row) {
    const ulna_tensor *y = call->outputs[0];
    const ulna_reduction function = tables->desc->function;
    const size_t target_count = (size_t)tables->desc->target_count;
    bool *has_score = memset(call->scratch, 0, target_count);
    for (size_t tree = 0; tree < tables->tree_count; tree++) {
        const ulna_tree_node *leaf = find_leaf(tables, tree, call->inputs[ULNA_TREES_X], row);
        for (size_t i = (size_t)leaf->next[0]; i < (size_t)leaf->next[1]; i++) {
            const size_t target = (size_t)tables->targets[i];
            const size_t index = (row * target_count) + target;
            const double so_far =
                has_score[target] ? ulna_load_real(y, index) : ulna_real_identity(function);
            const double weight = ulna_tree_real(tables, tables->weights, i);
            ulna_store_real(y, index, ulna_reduce_real(function, so_far, weight));
            has_score[target] = true;
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[ULNA_TREES_X];
    const ulna_tree_tables tables = ulna_tree_tables_of(call->desc, call->inputs);
    ULNA_TRY(ulna_check_trees(&tables, call->scratch, call->error));
    ULNA_TRY(ulna_need_tree_features(x, ulna_count_tree_features(&tables), call->error));
    ulna_store_zeros(call->outputs[0]);
    for (size_t row = 0; row < (size_t)ulna_dim(x, 0); row++) {
        score_row(call, &tables, row);
    }
    return ULNA_OK;
}

static uint64_t work(const ulna_op_call *call) {
    const uint64_t walks = ulna_work_mul((uint64_t)ulna_dim(call->inputs[ULNA_TREES_X], 0),
                                         ulna_tensor_count(call->inputs[ULNA_TREES_ROOTS]));
    return ulna_work_mul(walks,
                         (uint64_t)((const ulna_tree_ensemble_desc *)call->desc)->longest_walk);
}

static const char *const functions[] = {
    [ULNA_REDUCE_SUM] = "sum", [ULNA_REDUCE_MIN] = "min", [ULNA_REDUCE_MAX] = "max"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_tree_ensemble_desc, function, ENUM), ULNA_NAMES(functions)},
    {ULNA_FIELD(ulna_tree_ensemble_desc, target_count, INT32)},
    {ULNA_FIELD(ulna_tree_ensemble_desc, longest_walk, INT32)},
    {0},
};

const ulna_op_def ulna_op_tree_ensemble_def = {
    .flags = ULNA_PURE,
    .since_minor = 1,
    .desc_size = sizeof(ulna_tree_ensemble_desc),
    .fields = fields,
    .min_inputs = ULNA_TREES_INPUT_COUNT,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .work = work,
};
