// Packing decision trees, and checking packed ones.
#include "backends/cpu/ops/forest.h"

#include <math.h>

enum { NODES_PER_EQUALITY = 3 };
// Offsets of nodes and keys have 32 bits, and packing takes memory for each feature.
enum { MOST_NODES = 1 << 28, MOST_FEATURES = 1 << 22 };

typedef struct packer {
    ulna_tree_tables tables;
    cpu_forest forest; // its counts are of what has been packed so far
    uint32_t *depths;  // by node
    uint32_t *columns; // by feature and place of NaN: 1 + the column, or 0
} packer;

// Returns their size. With `packed` NULL, it only measures.
static size_t lay_out(const cpu_forest_counts *counts, bool is_float64, char *packed,
                      cpu_forest *forest) {
    const size_t sizes[] = {
        ulna_size_mul(counts->nodes, sizeof *forest->nodes),
        ulna_size_mul(counts->scores, sizeof *forest->scores),
        ulna_size_mul(ulna_round_up(counts->trees, CPU_FOREST_LANES), sizeof *forest->trees),
        ulna_size_mul(counts->columns, sizeof *forest->columns),
        is_float64 ? ulna_size_mul(counts->nodes, sizeof *forest->thresholds64) : 0,
        is_float64 ? ulna_size_mul(counts->scores, sizeof *forest->weights64) : 0,
    };
    void *parts[ULNA_COUNT_OF(sizes)] = {0};
    size_t end = ULNA_CACHE_LINE; // past the counts
    for (size_t i = 0; i < ULNA_COUNT_OF(sizes); i++) {
        parts[i] = packed ? packed + end : NULL;
        end = ulna_size_add(end, sizes[i]);
    }
    *forest = (cpu_forest){.counts = *counts,
                           .nodes = parts[0],
                           .scores = parts[1],
                           .trees = parts[2],
                           .columns = parts[3],
                           .thresholds64 = is_float64 ? parts[4] : NULL,
                           .weights64 = is_float64 ? parts[5] : NULL};
    return end;
}

static bool has_float64(const ulna_layer *layer) {
    return layer->outputs[0]->type == ULNA_FLOAT64;
}

cpu_forest ulna_cpu_open_forest(const ulna_layer *layer, const void *packed) {
    cpu_forest forest;
    lay_out(packed, has_float64(layer), (char *)packed, &forest);
    return forest;
}

// ---- Packing

static uint32_t offset_of(size_t node) {
    return (uint32_t)(node * sizeof(cpu_forest_node));
}

// Numbers the column when it is first asked for.
static uint32_t column_of(packer *pack, int32_t feature, bool nan_is_highest) {
    uint32_t *number = &pack->columns[(2 * (size_t)feature) + nan_is_highest];
    *number = *number ? *number : ++pack->forest.counts.columns;
    if (pack->forest.columns) {
        pack->forest.columns[*number - 1] = (cpu_forest_column){(uint32_t)feature, nan_is_highest};
    }
    return *number - 1;
}

static void put_node(const packer *pack, size_t index, uint32_t column, uint64_t threshold,
                     uint32_t no, uint32_t yes) {
    const cpu_forest *forest = &pack->forest;
    if (forest->nodes) {
        forest->nodes[index] =
            (cpu_forest_node){column * CPU_FOREST_LANES, (uint32_t)threshold, {no, yes}};
    }
    if (forest->thresholds64) {
        forest->thresholds64[index] = threshold;
    }
}

static uint64_t threshold_key(const ulna_tree_tables *tables, size_t index) {
    if (tables->is_float64) {
        uint64_t bits = 0;
        memcpy(&bits, (const double *)tables->thresholds + index, sizeof bits);
        return cpu_forest_key64(bits);
    }
    return cpu_forest_key32(ulna_float_bits(((const float *)tables->thresholds)[index]));
}

// Equality is "not above the key, but above the one before", and takes nodes from the spare ones.
static void pack_test(packer *pack, size_t index) {
    const ulna_tree_tables *tables = &pack->tables;
    const ulna_tree_node *node = &tables->nodes[index];
    const uint32_t failed = offset_of((size_t)node->next[0]);
    const uint32_t passed = offset_of((size_t)node->next[1]);
    const bool never_holds = isnan(ulna_tree_real(tables, tables->thresholds, index));
    const bool is_equality = node->test == ULNA_TREE_EQUAL && !never_holds;
    const uint32_t column = column_of(pack, node->feature, is_equality || !node->nan_passes);
    const uint64_t key = threshold_key(tables, index);
    pack->depths[index] =
        (uint32_t)ulna_max_size(pack->depths[node->next[0]], pack->depths[node->next[1]]) +
        (is_equality ? 2 : 1);
    if (!is_equality) {
        const uint64_t last_to_pass = key - (node->test == ULNA_TREE_LESS);
        put_node(pack, index, column, never_holds ? 0 : last_to_pass, passed, failed);
        return;
    }
    const size_t below = pack->forest.counts.nodes++;
    const size_t above = node->nan_passes ? pack->forest.counts.nodes++ : (size_t)node->next[0];
    put_node(pack, index, column, key, offset_of(below), offset_of(above));
    put_node(pack, below, column, key - 1, failed, passed);
    if (node->nan_passes) {
        put_node(pack, above, column, UINT64_MAX - 1, failed, passed);
    }
}

static void put_score(packer *pack, int32_t target, double weight) {
    cpu_forest *forest = &pack->forest;
    const size_t index = forest->counts.scores++;
    if (forest->scores) {
        forest->scores[index] = (cpu_forest_score){(uint32_t)target, false, (float)weight};
    }
    if (forest->weights64) {
        forest->weights64[index] = weight;
    }
}

// Zeros are left out, so a forest's pure leaves have one score each.
static void pack_leaf(packer *pack, size_t index) {
    const ulna_tree_tables *tables = &pack->tables;
    const int32_t *range = tables->nodes[index].next;
    const uint32_t first = pack->forest.counts.scores;
    for (size_t i = (size_t)range[0]; i < (size_t)range[1]; i++) {
        const double weight = ulna_tree_real(tables, tables->weights, i);
        if (weight != 0) {
            put_score(pack, tables->targets[i], weight);
        }
    }
    if (pack->forest.counts.scores == first) {
        put_score(pack, 0, 0);
    }
    if (pack->forest.scores) {
        pack->forest.scores[pack->forest.counts.scores - 1].is_last = true;
    }
    put_node(pack, index, 0, UINT64_MAX, offset_of(index), first);
    pack->depths[index] = 0;
}

// While the forest has no memory, this only counts.
static void pack_nodes(packer *pack) {
    pack->forest.counts.nodes = (uint32_t)pack->tables.node_count;
    pack->forest.counts.scores = 0;
    for (size_t i = pack->tables.node_count; i-- > 0;) {
        (pack->tables.nodes[i].test == ULNA_TREE_LEAF ? pack_leaf : pack_test)(pack, i);
    }
}

static void pack_trees(const packer *pack) {
    const size_t count = pack->tables.tree_count;
    for (size_t i = 0; i < ulna_round_up(count, CPU_FOREST_LANES); i++) {
        const size_t root = (size_t)pack->tables.roots[ulna_min_size(i, count - 1)];
        pack->forest.trees[i] = (cpu_forest_tree){offset_of(root), pack->depths[root]};
    }
}

// Each leaf gets its own copy of its weights, which would grow the tables if leaves shared them.
static bool is_packable(const ulna_tree_tables *tables, size_t features) {
    size_t weights = 0;
    for (size_t i = 0; i < tables->node_count && weights <= tables->weight_count; i++) {
        const ulna_tree_node *node = &tables->nodes[i];
        weights += node->test == ULNA_TREE_LEAF ? (size_t)(node->next[1] - node->next[0]) : 0;
    }
    return weights <= tables->weight_count && features <= MOST_FEATURES &&
           tables->node_count < MOST_NODES / NODES_PER_EQUALITY;
}

static uint32_t *zeroed_numbers(cpu_preparation *job, size_t count) {
    const size_t size = ulna_size_mul(count, sizeof(uint32_t));
    void *numbers = ulna_cpu_temporary(job, size);
    return numbers ? memset(numbers, 0, size) : NULL;
}

ulna_status ulna_cpu_pack_forest(cpu_preparation *job) {
    packer pack = {ulna_tree_tables_of(job->layer->desc, job->layer->inputs)};
    pack.depths = zeroed_numbers(job, pack.tables.node_count);
    ULNA_NEED_MEMORY(pack.depths, job->error);
    ULNA_TRY(ulna_check_trees(&pack.tables, pack.depths, job->error));
    const size_t features = ulna_count_tree_features(&pack.tables);
    if (!is_packable(&pack.tables, features)) {
        return ULNA_FAIL(job->error, ULNA_UNSUPPORTED,
                         "it has too many nodes or features, or its leaves share weights");
    }
    pack.columns = zeroed_numbers(job, 2 * features);
    ULNA_NEED_MEMORY(pack.columns, job->error);
    pack.forest.counts.trees = (uint32_t)pack.tables.tree_count;
    pack.forest.counts.features = (uint32_t)features;
    pack_nodes(&pack);
    const cpu_forest_counts counts = pack.forest.counts;
    const bool is_float64 = pack.tables.is_float64;
    ULNA_TRY(ulna_cpu_reserve_packed(job, lay_out(&counts, is_float64, NULL, &pack.forest)));
    memcpy(job->packed, &counts, sizeof counts);
    lay_out(&counts, is_float64, job->packed, &pack.forest);
    pack_nodes(&pack);
    pack_trees(&pack);
    return ULNA_OK;
}

// ---- Checking. A damaged walk may go round, or stop short of a leaf: the kernel counts its steps,
// and keeps to the scores.

static bool is_node(const cpu_forest *forest, uint32_t offset) {
    return offset % sizeof(cpu_forest_node) == 0 &&
           offset / sizeof(cpu_forest_node) < forest->counts.nodes;
}

static bool nodes_fit(const cpu_forest *forest) {
    const size_t columns = ulna_max_size(forest->counts.columns, 1);
    bool fits = true;
    for (size_t i = 0; fits && i < forest->counts.nodes; i++) {
        const cpu_forest_node *node = &forest->nodes[i];
        const bool is_leaf = forest->thresholds64 ? forest->thresholds64[i] == UINT64_MAX
                                                  : node->threshold == UINT32_MAX;
        fits = node->key % CPU_FOREST_LANES == 0 && node->key / CPU_FOREST_LANES < columns &&
               is_node(forest, node->next[0]) && (is_leaf || is_node(forest, node->next[1]));
    }
    return fits;
}

static bool scores_fit(const cpu_forest *forest, const ulna_tree_ensemble_desc *desc) {
    size_t in_leaf = 0;
    bool fits = forest->counts.scores > 0;
    for (size_t i = 0; fits && i < forest->counts.scores; i++) {
        in_leaf = forest->scores[i].is_last ? 0 : in_leaf + 1;
        fits = forest->scores[i].target < (uint32_t)desc->target_count &&
               in_leaf <= (size_t)desc->longest_walk;
    }
    return fits && in_leaf == 0;
}

bool ulna_cpu_forest_fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    (void)model;
    const ulna_tree_ensemble_desc *desc = layer->desc;
    cpu_forest forest;
    if (packed.size < ULNA_CACHE_LINE ||
        lay_out(packed.data, has_float64(layer), NULL, &forest) != packed.size) {
        return false;
    }
    forest = ulna_cpu_open_forest(layer, packed.data);
    const cpu_forest_counts *counts = &forest.counts;
    bool fits = counts->trees == ulna_tensor_count(layer->inputs[ULNA_TREES_ROOTS]) &&
                counts->columns <= 2 * (uint64_t)counts->features && nodes_fit(&forest) &&
                scores_fit(&forest, desc);
    for (size_t i = 0; fits && i < ulna_round_up(counts->trees, CPU_FOREST_LANES); i++) {
        fits = is_node(&forest, forest.trees[i].root) &&
               forest.trees[i].depth / 2 <= (uint32_t)desc->longest_walk;
    }
    for (size_t i = 0; fits && i < counts->columns; i++) {
        fits = forest.columns[i].feature < counts->features;
    }
    return fits;
}
