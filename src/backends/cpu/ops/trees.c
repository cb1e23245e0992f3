// Sums over decision trees, packed as forest.h says. Many rows go through each tree in lockstep; a
// few go through many trees in lockstep. Either way, a row's scores are added in the order of the
// trees.
#include "backends/cpu/ops/forest.h"
#include "backends/cpu/registry.h"

#define SPECIALIZED static inline __attribute__((always_inline))
#define EACH_LANE(lane)                                                                            \
    _Pragma("GCC unroll 8") for (size_t lane = 0; lane < LANES; lane++) // NOLINT(*-parentheses)

enum { LANES = CPU_FOREST_LANES };
enum { MAKE_KEYS, FIND_LEAVES, ADD_SCORES }; // the phases for a few rows
// A block of rows meets one tree after another. The larger it is, the fewer times each tree is
// fetched; but its keys must stay in the level-2 cache beside that tree.
enum { BLOCK_KEY_BYTES = 96 << 10, MOST_BLOCK_ROWS = 1024 };
enum { CYCLES_PER_STEP = 2, CYCLES_PER_SCORE = 6, CYCLES_PER_KEY = 3 };

typedef struct forest_plan {
    cpu_forest forest;
    size_t rows;
    size_t group_bytes;  // of the keys of LANES rows
    size_t block_groups; // in one task; 0 if there are only a few rows
    size_t leaves_at;    // in the shared scratch, after the keys: [rows][trees, in whole lanes]
} forest_plan;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    bool fits = ((const ulna_tree_ensemble_desc *)layer->desc)->function == ULNA_REDUCE_SUM;
    for (size_t i = ULNA_TREES_ROOTS; fits && i < ULNA_TREES_INPUT_COUNT; i++) {
        fits = layer->inputs[i]->is_constant && ulna_tensor_count(layer->inputs[i]);
    }
    return fits ? ULNA_OK
                : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it is not a sum over constant trees");
}

static size_t key_size(bool is_float64) {
    return is_float64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

static void plan_blocks(const cpu_model *model, forest_plan *state, uint64_t cycles,
                        cpu_plan *plan) {
    const size_t groups = ulna_divide_up(state->rows, LANES);
    const size_t most =
        ulna_min_size(ulna_divide_up(BLOCK_KEY_BYTES, state->group_bytes), MOST_BLOCK_ROWS / LANES);
    const size_t blocks = ulna_round_up(ulna_divide_up(groups, most), model->threads);
    state->block_groups = ulna_divide_up(groups, blocks);
    plan->thread_scratch = state->block_groups * state->group_bytes;
    plan->phases[0] = (cpu_phase){ulna_divide_up(groups, state->block_groups), cycles};
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[ULNA_TREES_X];
    forest_plan *state = ulna_cpu_reserve_state(plan, sizeof *state);
    ULNA_NEED_MEMORY(state, plan->error);
    state->forest = ulna_cpu_open_forest(plan->layer, plan->packed);
    const cpu_forest_counts *counts = &state->forest.counts;
    ULNA_TRY(ulna_need_tree_features(x, counts->features, plan->error));
    const size_t rows = state->rows = (size_t)x->shape.dims[0];
    state->group_bytes =
        ulna_max_size(counts->columns, 1) * LANES * key_size(x->type == ULNA_FLOAT64);
    uint64_t walking = 0; // cycles for one row
    for (size_t i = 0; i < counts->trees; i++) {
        walking += (uint64_t)state->forest.trees[i].depth * CYCLES_PER_STEP;
    }
    const uint64_t keying = (uint64_t)counts->columns * CYCLES_PER_KEY;
    const uint64_t adding = (uint64_t)counts->trees * CYCLES_PER_SCORE;
    if (rows >= LANES * plan->model->threads || rows >= counts->trees) {
        plan_blocks(plan->model, state, ulna_work_mul(rows, keying + walking + adding), plan);
        return ULNA_OK;
    }
    const size_t groups = ulna_divide_up(rows, LANES);
    const size_t tree_groups = ulna_divide_up(counts->trees, LANES);
    state->leaves_at = groups * state->group_bytes;
    plan->shared_scratch =
        ulna_size_add(state->leaves_at, ulna_size_mul(rows * sizeof(uint32_t[LANES]), tree_groups));
    plan->phases[MAKE_KEYS] = (cpu_phase){groups, rows * keying};
    plan->phases[FIND_LEAVES] = (cpu_phase){tree_groups, ulna_work_mul(rows, walking)};
    plan->phases[ADD_SCORES] = (cpu_phase){rows, rows * adding};
    return ULNA_OK;
}

// The lanes past the last row repeat it, unless they are never read.
SPECIALIZED void make_keys(const cpu_tasks *tasks, size_t group, void *keys, bool is_float64) {
    const forest_plan *state = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[ULNA_TREES_X];
    const cpu_forest_column *columns = state->forest.columns;
    const size_t column_count = state->forest.counts.columns;
    const size_t lanes =
        state->block_groups ? LANES : ulna_min_size(LANES, state->rows - (group * LANES));
    if (!column_count) { // leaves read a key too
        memset(keys, 0, state->group_bytes);
    }
    for (size_t lane = 0; lane < lanes; lane++) {
        const size_t row = ulna_min_size((group * LANES) + lane, state->rows - 1);
        const size_t start = row * (size_t)x->shape.dims[1];
        for (size_t i = 0; i < column_count; i++) {
            const uint64_t nan_key = 0 - (uint64_t)columns[i].nan_is_highest;
            if (is_float64) {
                uint64_t bits = 0;
                memcpy(&bits, (const double *)x->data + start + columns[i].feature, sizeof bits);
                const bool is_nan = bits << 1 > (uint64_t)0x7FF << 53;
                ((uint64_t *)keys)[(i * LANES) + lane] = is_nan ? nan_key : cpu_forest_key64(bits);
            } else {
                const uint32_t bits =
                    ulna_float_bits(((const float *)x->data)[start + columns[i].feature]);
                const bool is_nan = bits << 1 > (uint32_t)0xFF << 24;
                ((uint32_t *)keys)[(i * LANES) + lane] =
                    is_nan ? (uint32_t)nan_key : cpu_forest_key32(bits);
            }
        }
    }
}

SPECIALIZED const cpu_forest_node *node_at(const cpu_forest *forest, size_t offset) {
    return (const cpu_forest_node *)((const char *)forest->nodes + offset);
}

SPECIALIZED size_t step_from(const cpu_forest *forest, size_t at, const void *keys, size_t lane,
                             bool is_float64) {
    const cpu_forest_node *node = node_at(forest, at);
    const size_t key = node->key + lane;
    return node
        ->next[is_float64 ? ((const uint64_t *)keys)[key] > forest->thresholds64[at / sizeof *node]
                          : ((const uint32_t *)keys)[key] > node->threshold];
}

// Takes each lane of `at` down to its leaf. Lane i reads the keys of row i * `row_step`.
SPECIALIZED void walk(const cpu_forest *forest, size_t at[LANES], size_t depth, const void *keys,
                      size_t row_step, bool is_float64) {
    if (depth % 2) {
        EACH_LANE(lane) {
            at[lane] = step_from(forest, at[lane], keys, lane * row_step, is_float64);
        }
    }
    for (size_t pairs = depth / 2, moved = 1; pairs && moved; pairs--) {
        moved = 0;
        EACH_LANE(lane) {
            at[lane] = step_from(forest, at[lane], keys, lane * row_step, is_float64);
        }
        EACH_LANE(lane) {
            const size_t next = step_from(forest, at[lane], keys, lane * row_step, is_float64);
            moved |= next ^ at[lane];
            at[lane] = next;
        }
    }
}

SPECIALIZED void add_leaf(const cpu_forest *forest, size_t leaf, void *sums, bool is_float64) {
    size_t i = ulna_min_size(node_at(forest, leaf)->next[1], forest->counts.scores - 1);
    for (bool is_last = false; !is_last; i++) {
        const cpu_forest_score score = forest->scores[i];
        if (is_float64) {
            ((double *)sums)[score.target] += forest->weights64[i];
        } else {
            ((float *)sums)[score.target] += score.weight;
        }
        is_last = score.is_last;
    }
}

static size_t output_row_bytes(const cpu_tasks *tasks) {
    const ulna_tensor *y = tasks->layer->outputs[0];
    return (size_t)y->shape.dims[1] * cpu_element_size(y);
}

SPECIALIZED void score_block(const cpu_tasks *tasks, size_t block, bool is_float64) {
    const forest_plan *state = tasks->state;
    const cpu_forest forest = state->forest;
    const size_t first = block * state->block_groups * LANES;
    const size_t rows = ulna_min_size(state->block_groups * LANES, state->rows - first);
    const size_t row_bytes = output_row_bytes(tasks);
    char *keys = tasks->thread_scratch;
    char *sums = (char *)tasks->layer->outputs[0]->data + (first * row_bytes);
    memset(sums, 0, rows * row_bytes);
    for (size_t row = 0; row < rows; row += LANES) {
        make_keys(tasks, (first + row) / LANES, keys + (row / LANES * state->group_bytes),
                  is_float64);
    }
    for (size_t i = 0; i < forest.counts.trees; i++) {
        for (size_t row = 0; row < rows; row += LANES) {
            size_t at[LANES];
            EACH_LANE(lane) {
                at[lane] = forest.trees[i].root;
            }
            walk(&forest, at, forest.trees[i].depth, keys + (row / LANES * state->group_bytes), 1,
                 is_float64);
            EACH_LANE(lane) {
                if (row + lane < rows) {
                    add_leaf(&forest, at[lane], sums + ((row + lane) * row_bytes), is_float64);
                }
            }
        }
    }
}

static uint32_t *leaves_of_row(const cpu_tasks *tasks, size_t row) {
    const forest_plan *state = tasks->state;
    uint32_t *leaves = (uint32_t *)((char *)tasks->shared_scratch + state->leaves_at);
    return leaves + (row * ulna_divide_up(state->forest.counts.trees, LANES) * LANES);
}

SPECIALIZED void find_leaves(const cpu_tasks *tasks, size_t first_tree, bool is_float64) {
    const forest_plan *state = tasks->state;
    const cpu_forest forest = state->forest;
    for (size_t row = 0; row < state->rows; row++) {
        const char *keys = (const char *)tasks->shared_scratch +
                           (row / LANES * state->group_bytes) +
                           (row % LANES * key_size(is_float64));
        size_t at[LANES];
        size_t depth = 0;
        EACH_LANE(lane) {
            at[lane] = forest.trees[first_tree + lane].root;
            depth = ulna_max_size(depth, forest.trees[first_tree + lane].depth);
        }
        walk(&forest, at, depth, keys, 0, is_float64);
        uint32_t *leaves = leaves_of_row(tasks, row) + first_tree;
        EACH_LANE(lane) {
            leaves[lane] = (uint32_t)at[lane];
        }
    }
}

SPECIALIZED void add_scores(const cpu_tasks *tasks, size_t row, bool is_float64) {
    const cpu_forest forest = ((const forest_plan *)tasks->state)->forest;
    const uint32_t *leaves = leaves_of_row(tasks, row);
    const size_t row_bytes = output_row_bytes(tasks);
    void *sums = memset((char *)tasks->layer->outputs[0]->data + (row * row_bytes), 0, row_bytes);
    for (size_t i = 0; i < forest.counts.trees; i++) {
        add_leaf(&forest, leaves[i], sums, is_float64);
    }
}

SPECIALIZED void run_typed(const cpu_tasks *tasks, bool is_float64) {
    const forest_plan *state = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (state->block_groups) {
            score_block(tasks, task, is_float64);
        } else if (tasks->phase == MAKE_KEYS) {
            make_keys(tasks, task, (char *)tasks->shared_scratch + (task * state->group_bytes),
                      is_float64);
        } else if (tasks->phase == FIND_LEAVES) {
            find_leaves(tasks, task * LANES, is_float64);
        } else {
            add_scores(tasks, task, is_float64);
        }
    }
}

static void run(const cpu_tasks *tasks) {
    if (tasks->layer->outputs[0]->type == ULNA_FLOAT64) {
        run_typed(tasks, true);
    } else {
        run_typed(tasks, false);
    }
}

const cpu_implementation ulna_cpu_trees = {
    .name = "trees",
    .ops = {ULNA_OP_TREE_ENSEMBLE},
    .packed_inputs = (1U << ULNA_TREES_INPUT_COUNT) - (1U << ULNA_TREES_ROOTS),
    .supports = supports,
    .prepare = ulna_cpu_pack_forest,
    .fits = ulna_cpu_forest_fits,
    .plan = plan,
    .run = run,
};
