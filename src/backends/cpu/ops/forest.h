// Decision trees, packed so that they can be walked with no branch that depends on data.
//
// Every test becomes "is this key above the threshold?" A key is an unsigned integer in the order
// of the feature's values, so neither NaN nor the treatment of denormal numbers is a special case:
// a feature has up to two columns of keys, with NaN lowest in one and highest in the other. A leaf
// leads to itself, so walks of different lengths can go in lockstep.
#ifndef ULNA_CPU_OPS_FOREST_H
#define ULNA_CPU_OPS_FOREST_H

#include "backends/cpu/implementation.h"
#include "base/half.h"
#include "semantics/trees.h"

#include <string.h>

// Walks that go in lockstep. Each takes a register, and together they hide the latency of their
// loads. Keys lie in groups of this many rows, as [group][column][row].
enum { CPU_FOREST_LANES = 8 };

typedef struct cpu_forest_node {
    uint32_t key;       // the column, times CPU_FOREST_LANES
    uint32_t threshold; // a leaf's is the highest key
    // Offsets in bytes of the nodes for "no" and "yes". A leaf has its own, and then the number of
    // its first score.
    uint32_t next[2];
} cpu_forest_node;

typedef struct cpu_forest_score {
    uint32_t target : 31;
    uint32_t is_last : 1; // of its leaf
    float weight;
} cpu_forest_score;

typedef struct cpu_forest_tree {
    uint32_t root, depth; // an offset as in a node, and the most steps to a leaf
} cpu_forest_tree;

typedef struct cpu_forest_column {
    uint32_t feature;
    uint32_t nan_is_highest;
} cpu_forest_column;

// The packed bytes start with this.
typedef struct cpu_forest_counts {
    uint32_t trees, nodes, scores, columns;
    uint32_t features; // that the input must have
} cpu_forest_counts;

// Where the parts of the packed bytes are.
typedef struct cpu_forest {
    cpu_forest_counts counts;
    cpu_forest_node *nodes;
    cpu_forest_score *scores;
    cpu_forest_tree *trees; // filled up to whole lanes with copies of the last
    cpu_forest_column *columns;
    uint64_t *thresholds64; // for float64, these two replace the fields of nodes and scores
    double *weights64;
} cpu_forest;

// Of any number but NaN. Both zeros have one key, and neither end of the range is used.
static inline uint32_t cpu_forest_key32(uint32_t bits) {
    const uint32_t sign = (uint32_t)1 << 31;
    return bits & sign ? 0 - bits : bits + sign;
}

static inline uint64_t cpu_forest_key64(uint64_t bits) {
    const uint64_t sign = (uint64_t)1 << 63;
    return bits & sign ? 0 - bits : bits + sign;
}

cpu_forest ulna_cpu_open_forest(const ulna_layer *layer, const void *packed);

// The implementation's `prepare` and `fits`.
ulna_status ulna_cpu_pack_forest(cpu_preparation *job);
bool ulna_cpu_forest_fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed);

#endif
