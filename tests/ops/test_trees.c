// Tree ensembles worked by hand, and tables that break the rules.
#include "support/layers.h"

#include <math.h>

// x0 <= 1 ? {10 to target 0} : (x1 == 2 ? {1 to 0, 2 to 1} : nothing), and then a tree that is
// the second of those leaves.
typedef struct tables {
    int32_t roots[2];
    ulna_tree_node nodes[5];
    int32_t targets[3];
    ulna_tree_ensemble_desc desc;
} tables;

static const tables sound = {
    .roots = {0, 3},
    .nodes = {{ULNA_TREE_LESS_EQUAL, .feature = 0, .nan_passes = true, .next = {2, 1}},
              {ULNA_TREE_LEAF, .next = {0, 1}},
              {ULNA_TREE_EQUAL, .feature = 1, .next = {4, 3}},
              {ULNA_TREE_LEAF, .next = {1, 3}},
              {ULNA_TREE_LEAF, .next = {3, 3}}},
    .targets = {0, 0, 1},
    .desc = {ULNA_REDUCE_SUM, .target_count = 3, .longest_walk = 5},
};

static const float rows[4][2] = {{1, 0}, {NAN, 0}, {1.5F, 2}, {1.5F, NAN}};
static const char *const backend_lists[] = {"ref", "cpu,ref"};

static const ulna_tensor *add_trees(fixture *f, const tables *given) {
    const ulna_tree_ensemble_tables trees = {
        fixture_constant(f, INFO(ULNA_INT32, 2), given->roots),
        fixture_constant(f, INFO(ULNA_INT32, 5, 5), given->nodes),
        fixture_constant(f, INFO(ULNA_FLOAT32, 5), FLOATS(1, 0, 2, 0, 0)),
        fixture_constant(f, INFO(ULNA_INT32, 3), given->targets),
        fixture_constant(f, INFO(ULNA_FLOAT32, 3), FLOATS(10, 1, 2))};
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 4, 2), rows);
    return ulna_add_tree_ensemble(f->network, NULL, x, &trees, &given->desc);
}

static void leaves_are_summed(void **state) {
    fixture *f = *state;
    for (size_t i = 0; i < 2; i++) {
        fixture_restart(f);
        f->options.backends = backend_lists[i];
        expect_floats(fixture_run(f, add_trees(f, &sound)), SHAPE(4, 3),
                      FLOATS(11, 2, 0, 11, 2, 0, 2, 4, 0, 1, 2, 0), 0);
    }
}

static void the_largest_of_no_weights_is_zero(void **state) {
    fixture *f = *state;
    tables largest = sound;
    largest.desc.function = ULNA_REDUCE_MAX;
    expect_floats(fixture_run(f, add_trees(f, &largest)), SHAPE(4, 3),
                  FLOATS(10, 2, 0, 10, 2, 0, 1, 2, 0, 1, 2, 0), 0);
}

static void broken_tables_fail_the_run(void **state) {
    fixture *f = *state;
    tables broken;
    const struct {
        int32_t *field;
        int32_t value;
        const char *message;
    } faults[] = {
        {&broken.nodes[2].next[0], 0, "node 2 leads to a node that does not come after it"},
        {&broken.nodes[2].next[1], 2, "node 2 leads to a node that does not come after it"},
        {&broken.nodes[0].next[1], 5, "node 0 leads to"},
        {&broken.nodes[0].test, 4, "node 0 has an unknown test"},
        {&broken.nodes[0].feature, -1, "negative feature"},
        {&broken.nodes[0].feature, 2, "the trees read 3 features, but the input has 2"},
        {&broken.nodes[3].next[1], 4, "node 3 has weights outside"},
        {&broken.nodes[3].next[0], -1, "node 3 has weights outside"},
        {&broken.targets[2], 3, "weight 2 goes to target 3 of 3"},
        {&broken.roots[1], 5, "tree 1 starts at node 5 of 5"},
        {&broken.desc.longest_walk, 4, "tree 0 has a walk of 5"},
    };
    for (size_t i = 0; i < 2 * (sizeof faults / sizeof *faults); i++) {
        broken = sound;
        *faults[i / 2].field = faults[i / 2].value;
        fixture_restart(f);
        f->options.backends = backend_lists[i % 2];
        fixture_output(f, add_trees(f, &broken));
        fixture_optimize(f);
        expect_ok(f, ulna_session_set_input(f->session, 0, rows, sizeof rows, NULL, &f->error));
        expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_DATA,
                     faults[i / 2].message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(leaves_are_summed),
        FIXTURE_TEST(the_largest_of_no_weights_is_zero),
        FIXTURE_TEST(broken_tables_fail_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
