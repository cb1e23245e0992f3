#include "base/hash.h"
#include "base/sizes.h"
#include "formats/onnx/ml/tree_draft.h"

#include <string.h>

// An attribute with an integer for each of `count` things.
static const ulna_tensor *read_column(ulna_onnx_node *node, const char *name, size_t count) {
    const ulna_tensor *column = ulna_onnx_integer_attribute(node, name);
    ulna_onnx_need_length(node, column, name, count);
    return column;
}

// What both forms say of each node.
typedef struct node_columns {
    size_t count;
    const ulna_tensor *features, *thresholds, *if_true, *if_false;
    const ulna_tensor *nan_is_true; // it may end early
} node_columns;

static node_columns read_node_columns(ulna_onnx_node *node, const char *thresholds) {
    node_columns read = {.thresholds = ulna_onnx_real_attribute(node, thresholds)};
    read.count = list_length(read.thresholds);
    read.features = read_column(node, "nodes_featureids", read.count);
    read.if_true = read_column(node, "nodes_truenodeids", read.count);
    read.if_false = read_column(node, "nodes_falsenodeids", read.count);
    read.nan_is_true = ulna_onnx_integer_attribute(node, "nodes_missing_value_tracks_true");
    ulna_onnx_ignore(node, "nodes_hitrates");
    ulna_onnx_ignore(node, "nodes_hitrates_as_tensor");
    return read;
}

static ulna_onnx_branch branch_at(const node_columns *columns, size_t index,
                                  ulna_onnx_tree_mode mode) {
    return (ulna_onnx_branch){.mode = mode,
                              .feature = ulna_load_integer(columns->features, index),
                              .threshold = ulna_load_real(columns->thresholds, index),
                              .nan_is_true = index < list_length(columns->nan_is_true) &&
                                             ulna_load_integer(columns->nan_is_true, index) == 1};
}

// ---- The older form. Nodes go by a tree's number and one of their own, and a tree's first node is
// its root.

typedef struct node_id {
    int64_t tree, node;
} node_id;

typedef struct older_reader {
    ulna_onnx_tree_draft draft;
    node_id *ids;   // by node
    ulna_map index; // id -> its place in `ids`; empty if each tree numbers its nodes in order
} older_reader;

static bool is_at(const older_reader *reader, size_t index, node_id id) {
    return index < reader->draft.node_count && reader->ids[index].tree == id.tree &&
           reader->ids[index].node == id.node;
}

// Most files count trees, and each tree's nodes, from 0 in order. Those need no table.
static void index_nodes(older_reader *reader, const ulna_tensor *trees, const ulna_tensor *nodes) {
    ulna_onnx_tree_draft *draft = &reader->draft;
    bool is_in_order = true;
    draft->tree_count = 0;
    for (size_t i = 0; i < draft->node_count; i++) {
        reader->ids[i] = (node_id){ulna_load_integer(trees, i), ulna_load_integer(nodes, i)};
        if (i == 0 || reader->ids[i].tree != reader->ids[i - 1].tree) {
            draft->roots[draft->tree_count++] = (int32_t)i;
        }
        const size_t tree = draft->tree_count - 1;
        is_in_order = is_in_order &&
                      is_at(reader, i, (node_id){(int64_t)tree, (int64_t)i - draft->roots[tree]});
    }
    for (size_t i = 0; !is_in_order && i < draft->node_count; i++) {
        const node_id *id = &reader->ids[i];
        const ulna_bytes key = {id, sizeof *id};
        if (ulna_map_get(&reader->index, key)) {
            ulna_graph_fail(draft->node->network, ULNA_INVALID_MODEL,
                            "tree %lld has two nodes numbered %lld", (long long)id->tree,
                            (long long)id->node);
        }
        if (!ulna_map_set(&reader->index, key, id)) {
            ulna_graph_check(draft->node->network, NULL);
            return;
        }
    }
}

// Fails, and gives 0, if there is no such node.
static int32_t find_node(const older_reader *reader, node_id id) {
    const ulna_onnx_tree_draft *draft = &reader->draft;
    size_t index = SIZE_MAX;
    if (reader->index.count) {
        const node_id *found = ulna_map_get(&reader->index, (ulna_bytes){&id, sizeof id});
        index = found ? (size_t)(found - reader->ids) : index;
    } else if ((uint64_t)id.tree < draft->tree_count) {
        index = (size_t)draft->roots[id.tree] + (size_t)id.node;
    }
    if (!is_at(reader, index, id)) {
        ulna_graph_fail(draft->node->network, ULNA_INVALID_MODEL, "tree %lld has no node %lld",
                        (long long)id.tree, (long long)id.node);
        return 0;
    }
    return (int32_t)index;
}

static void read_older_branches(const older_reader *reader, const node_columns *columns) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    ulna_onnx_node *node = reader->draft.node;
    const char **modes = ULNA_ONNX_NEW(node, const char *, columns->count);
    if (!modes || ulna_onnx_strings(node, "nodes_modes", modes, columns->count) < columns->count) {
        ulna_graph_fail(node->network, ULNA_INVALID_MODEL,
                        "the attribute 'nodes_modes' has fewer than %zu values", columns->count);
        return;
    }
    for (size_t i = 0; i < columns->count && ulna_graph_ok(node->network); i++) {
        if (strcmp(modes[i], "LEAF") == 0) {
            continue;
        }
        size_t mode = 0;
        while (mode < ULNA_COUNT_OF(names) && strcmp(modes[i], names[mode]) != 0) {
            mode++;
        }
        if (mode == ULNA_COUNT_OF(names)) {
            ulna_graph_fail(node->network, ULNA_UNSUPPORTED, "nodes_modes '%s' is not supported",
                            modes[i]);
            return;
        }
        const int64_t tree = reader->ids[i].tree;
        ulna_onnx_branch branch = branch_at(columns, i, (ulna_onnx_tree_mode)mode);
        branch.if_true = find_node(reader, (node_id){tree, ulna_load_integer(columns->if_true, i)});
        branch.if_false =
            find_node(reader, (node_id){tree, ulna_load_integer(columns->if_false, i)});
        ulna_onnx_set_branch(&reader->draft, i, &branch);
    }
}

typedef struct weight_columns {
    const ulna_tensor *weights, *trees, *nodes, *targets;
} weight_columns;

static weight_columns read_weight_columns(ulna_onnx_node *node, const char *prefix) {
    static const char *const endings[] = {"weights", "treeids", "nodeids", "ids"};
    char names[ULNA_COUNT_OF(endings)][32];
    for (size_t i = 0; i < ULNA_COUNT_OF(endings); i++) {
        (void)snprintf(names[i], sizeof names[i], "%s_%s", prefix, endings[i]);
    }
    weight_columns read = {ulna_onnx_real_attribute(node, names[0])};
    read.trees = read_column(node, names[1], list_length(read.weights));
    read.nodes = read_column(node, names[2], list_length(read.weights));
    read.targets = read_column(node, names[3], list_length(read.weights));
    return read;
}

// Sorts them by leaf, by counting. Old exporters gave weights to branches too, which nothing reads.
static void read_older_weights(const older_reader *reader, const weight_columns *columns) {
    const ulna_onnx_tree_draft *draft = &reader->draft;
    int32_t *owners = ULNA_ONNX_NEW(draft->node, int32_t, draft->weight_count);
    int32_t *places = ULNA_ONNX_NEW(draft->node, int32_t, draft->node_count);
    if (!ulna_graph_ok(draft->node->network) || !draft->node_count) {
        return;
    }
    for (size_t i = 0; i < draft->weight_count; i++) {
        owners[i] = find_node(reader, (node_id){ulna_load_integer(columns->trees, i),
                                                ulna_load_integer(columns->nodes, i)});
        places[owners[i]]++;
    }
    for (int32_t i = 0, end = 0; (size_t)i < draft->node_count; i++) {
        const int32_t first = end;
        end += places[i];
        places[i] = first;
        if (draft->nodes[i].test == ULNA_TREE_LEAF) {
            draft->nodes[i] = (ulna_tree_node){ULNA_TREE_LEAF, .next = {first, end}};
        }
    }
    for (size_t i = 0; i < draft->weight_count; i++) {
        ulna_onnx_set_weight(draft, (size_t)places[owners[i]]++,
                             ulna_load_integer(columns->targets, i),
                             ulna_load_real(columns->weights, i));
    }
}

bool ulna_onnx_read_older_trees(ulna_onnx_node *node, const char *prefix, ulna_type type,
                                ulna_onnx_trees *trees) {
    const node_columns columns = read_node_columns(node, "nodes_values");
    const ulna_tensor *tree_ids = read_column(node, "nodes_treeids", columns.count);
    const ulna_tensor *node_ids = read_column(node, "nodes_nodeids", columns.count);
    const weight_columns weights = read_weight_columns(node, prefix);
    older_reader reader = {.draft = {node, type, trees->target_count, .node_count = columns.count,
                                     .tree_count = columns.count,
                                     .weight_count = list_length(weights.weights)},
                           .ids = ULNA_ONNX_NEW(node, node_id, columns.count),
                           .index = {.arena = node->scratch}};
    if (!ulna_onnx_begin_trees(&reader.draft)) {
        return false;
    }
    index_nodes(&reader, tree_ids, node_ids);
    read_older_branches(&reader, &columns);
    read_older_weights(&reader, &weights);
    return ulna_onnx_finish_trees(&reader.draft, trees);
}

// ---- The form of opset 5. The draft has its branches, then its leaves, then a node for each of
// the values that its sets list.

typedef struct newer_reader {
    ulna_onnx_tree_draft draft;
    node_columns columns;
    const ulna_tensor *members; // each set ends with NaN
    size_t next_member;
} newer_reader;

// Fails, and gives 0, if there is no such node.
static int32_t follow(const newer_reader *reader, int64_t number, bool is_leaf) {
    const size_t count = is_leaf ? reader->draft.weight_count : reader->columns.count;
    if ((uint64_t)number >= count) {
        ulna_graph_fail(reader->draft.node->network, ULNA_INVALID_MODEL,
                        "a tree leads to %s %lld of %zu", is_leaf ? "leaf" : "node",
                        (long long)number, count);
        return 0;
    }
    return (int32_t)((size_t)number + (is_leaf ? reader->columns.count : 0));
}

// A chain of tests for equality. An empty set has one, with NaN, which nothing equals.
static void set_membership(newer_reader *reader, size_t index, ulna_onnx_branch branch) {
    const size_t spare = reader->columns.count + reader->draft.weight_count;
    const int32_t if_false = branch.if_false;
    const size_t count = list_length(reader->members);
    branch.mode = BRANCH_EQ;
    for (bool is_last = false; !is_last; index = (size_t)branch.if_false) {
        const size_t at = reader->next_member++;
        branch.threshold = at < count ? ulna_load_real(reader->members, at) : NAN;
        is_last = isnan(branch.threshold) || at + 1 >= count ||
                  isnan(ulna_load_real(reader->members, at + 1));
        reader->next_member += is_last && !isnan(branch.threshold);
        branch.if_false = is_last ? if_false : (int32_t)(spare + at);
        ulna_onnx_set_branch(&reader->draft, index, &branch);
    }
}

static void read_newer_branches(newer_reader *reader) {
    ulna_onnx_node *node = reader->draft.node;
    const node_columns *columns = &reader->columns;
    const ulna_tensor *modes = read_column(node, "nodes_modes", columns->count);
    const ulna_tensor *true_is_leaf = read_column(node, "nodes_trueleafs", columns->count);
    const ulna_tensor *false_is_leaf = read_column(node, "nodes_falseleafs", columns->count);
    for (size_t i = 0; i < columns->count && ulna_graph_ok(node->network); i++) {
        const int64_t mode = ulna_load_integer(modes, i);
        if (mode < BRANCH_LEQ || mode > BRANCH_MEMBER) {
            ulna_graph_fail(node->network, ULNA_UNSUPPORTED, "nodes_modes %lld is not supported",
                            (long long)mode);
            return;
        }
        ulna_onnx_branch branch = branch_at(columns, i, (ulna_onnx_tree_mode)mode);
        branch.if_true = follow(reader, ulna_load_integer(columns->if_true, i),
                                ulna_load_integer(true_is_leaf, i));
        branch.if_false = follow(reader, ulna_load_integer(columns->if_false, i),
                                 ulna_load_integer(false_is_leaf, i));
        if (mode == BRANCH_MEMBER) {
            set_membership(reader, i, branch);
        } else {
            ulna_onnx_set_branch(&reader->draft, i, &branch);
        }
    }
}

bool ulna_onnx_read_trees(ulna_onnx_node *node, ulna_type type, ulna_onnx_trees *trees) {
    newer_reader reader = {.columns = read_node_columns(node, "nodes_splits")};
    reader.members = ulna_onnx_real_attribute(node, "membership_values");
    const ulna_tensor *roots = ulna_onnx_integer_attribute(node, "tree_roots");
    const ulna_tensor *weights = ulna_onnx_real_attribute(node, "leaf_weights");
    const size_t leaves = list_length(weights);
    const ulna_tensor *targets = read_column(node, "leaf_targetids", leaves);
    ulna_onnx_tree_draft *draft = &reader.draft;
    *draft = (ulna_onnx_tree_draft){node,
                                    type,
                                    trees->target_count,
                                    .node_count =
                                        reader.columns.count + leaves + list_length(reader.members),
                                    .tree_count = list_length(roots),
                                    .weight_count = leaves};
    if (!ulna_onnx_begin_trees(draft)) {
        return false;
    }
    for (size_t i = 0; i < draft->tree_count; i++) {
        draft->roots[i] = follow(&reader, ulna_load_integer(roots, i), false);
    }
    for (size_t i = 0; i < leaves; i++) {
        draft->nodes[reader.columns.count + i] =
            (ulna_tree_node){ULNA_TREE_LEAF, .next = {(int32_t)i, (int32_t)i + 1}};
        ulna_onnx_set_weight(draft, i, ulna_load_integer(targets, i), ulna_load_real(weights, i));
    }
    read_newer_branches(&reader);
    return ulna_onnx_finish_trees(draft, trees);
}
