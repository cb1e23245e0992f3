// A backend's answers to `rewrite`: what valid ones do, and how each invalid one is refused.
#include "support/device.h"
#include "support/layers.h"

#include <string.h>

// a = -x, b = |a|, c = a + b, d = c as float64, e = a slice of d.
static void build(fixture *f) {
    static const float values[] = {1, -2, 3, -4};
    const ulna_tensor *a = unary(f, "a", fixture_input(f, INFO(ULNA_FLOAT32, 4), values), ULNA_NEG);
    const ulna_tensor *c =
        ulna_add_binary(f->network, "c", ULNA_ADD, a, unary(f, "b", a, ULNA_ABS));
    const ulna_tensor *d = ulna_add_cast(f->network, "d", c, ULNA_FLOAT64);
    fixture_output(f,
                   ulna_add_slice(f->network, "e", d, INTEGERS(f, 1), INTEGERS(f, 4), NULL, NULL));
}

enum { A, B, C, D, E };

typedef enum fault {
    LEAVES_ONE_OUT,
    LISTS_ONE_TWICE,
    LISTS_A_STRANGER,
    LISTS_NOTHING,
    GIVES_NO_VERDICT,
    DELETES_A_CAST,
    DELETES_A_SLICE,
    DELETES_A_FORK,
    MAKES_A_CYCLE,
    HAS_NO_NETWORK,
    HAS_MORE_INPUTS,
    HAS_MORE_OUTPUTS,
    TAKES_ANOTHER_TYPE,
    GIVES_ANOTHER_TYPE,
    TAKES_ANOTHER_SHAPE,
    GIVES_ANOTHER_SHAPE,
    BUILDS_NONSENSE,
    FAULT_COUNT
} fault;

static fault planted;

static void substitute_badly(const ulna_host *host, const ulna_subgraph *old, ulna_views *views) {
    ulna_network *scratch = host->scratch_network(views);
    const ulna_tensor_info info = {planted == TAKES_ANOTHER_TYPE ? ULNA_INT32 : ULNA_FLOAT32,
                                   ULNA_SHAPE(planted == TAKES_ANOTHER_SHAPE ? 5 : 4)};
    const ulna_tensor *y = host->add_input(scratch, ULNA_AUTO_ID, NULL, &info);
    if (planted == HAS_MORE_INPUTS) {
        host->add_input(scratch, ULNA_AUTO_ID, NULL, &info);
    } else if (planted == HAS_MORE_OUTPUTS) {
        host->add_output(scratch, ULNA_AUTO_ID, NULL, y);
    } else if (planted == GIVES_ANOTHER_TYPE) {
        y = ulna_add_cast(scratch, NULL, y, ULNA_INT8);
    } else if (planted == GIVES_ANOTHER_SHAPE || planted == BUILDS_NONSENSE) {
        const int64_t dims[] = {2, planted == BUILDS_NONSENSE ? 3 : 2};
        y = ulna_add_reshape(scratch, NULL, y, ulna_add_integers(scratch, dims, 2), NULL);
    }
    host->add_output(scratch, ULNA_AUTO_ID, NULL, y);
    host->substitute(views, old, planted == HAS_NO_NETWORK ? NULL : scratch);
}

static void rewrite_badly(const ulna_host *host, const ulna_subgraph *subgraph, ulna_views *views) {
    const ulna_layer *const *layers = subgraph->layers;
    const ulna_layer stranger = *layers[A];
    if (planted == LEAVES_ONE_OUT) {
        host->mark(views, ULNA_LAYERS_UNTOUCHED, layers, E, NULL);
        return;
    }
    host->keep_rest(views);
    if (planted == LISTS_ONE_TWICE) {
        host->mark(views, ULNA_LAYERS_UNTOUCHED, &layers[B], 1, NULL);
        host->mark(views, ULNA_LAYERS_FAILED, layers, 2, NULL);
    } else if (planted == LISTS_A_STRANGER || planted == LISTS_NOTHING) {
        host->fuse(views, &(const ulna_layer *){&stranger}, planted == LISTS_A_STRANGER, "one");
    } else if (planted == GIVES_NO_VERDICT) {
        host->mark(views, (ulna_verdict)7, layers, 1, NULL);
    } else if (planted == DELETES_A_CAST || planted == DELETES_A_SLICE) {
        host->mark(views, ULNA_LAYERS_DELETED, &layers[planted == DELETES_A_CAST ? D : E], 1, NULL);
    } else if (planted == DELETES_A_FORK) {
        host->mark(views, ULNA_LAYERS_DELETED, layers, 2, NULL);
    } else if (planted == MAKES_A_CYCLE) {
        host->fuse(views, (const ulna_layer *[]){layers[A], layers[C]}, 2, "around b");
    } else {
        substitute_badly(host, host->view(views, &layers[B], 1), views);
    }
}

static void each_invalid_answer_has_its_message(void **state) {
    static const char *const messages[FAULT_COUNT] = {"layer 'e' is in no list",
                                                      "layer 'b' is listed twice",
                                                      "layer 'a' is not in its subgraph",
                                                      "a list of layers is empty",
                                                      "7 is not a verdict",
                                                      "another type or quantisation",
                                                      "join [4] to [3], another number of elements",
                                                      "have 2 outputs but 1 inputs",
                                                      "would make a cycle",
                                                      "a scratch network of its own",
                                                      "has 2 inputs, but what it replaces has 1",
                                                      "has 2 outputs, but what it replaces has 1",
                                                      "input 0 is int32, but 'a' is float32",
                                                      "output 0 is int8, but 'b' is float32",
                                                      "input 0 has shape [5], but 'a' has [4]",
                                                      "output 0 has shape [2,2], but 'b' has [4]",
                                                      "built an invalid replacement"};
    fixture *f = *state;
    add_device(f);
    build(f);
    device.rewrite = rewrite_badly;
    for (planted = 0; planted < FAULT_COUNT; planted++) {
        const ulna_status status = ulna_optimize(f->network, &f->options, &f->model, &f->error);
        expect_error(f, status, ULNA_BACKEND_ERROR, messages[planted]);
        expect_error(f, status, ULNA_BACKEND_ERROR, "backend 'device'");
    }
}

static void expect_result(fixture *f) {
    expect_bytes(fixture_run(f, NULL), ULNA_FLOAT64, SHAPE(3), ARRAY(double, 4, 0, 8));
}

static void fuse_three(const ulna_host *host, const ulna_subgraph *subgraph, ulna_views *views) {
    host->fuse(
        views,
        (const ulna_layer *[]){subgraph->layers[C], subgraph->layers[A], subgraph->layers[B]}, 3,
        "rectify");
    host->keep_rest(views);
}

static void a_fused_layer_keeps_its_origins(void **state) {
    fixture *f = *state;
    add_device(f);
    build(f);
    device.rewrite = fuse_three;
    expect_result(f);
    assert_string_equal(placed_kinds(f), "rectify cast slice");
    assert_ptr_equal(placement_of(f, "a"), placement_of(f, "c"));
    assert_int_equal(placement_of(f, "b")->layer->origin_count, 3);

    f->options.no_simplify = true;
    expect_result(f);
    assert_string_equal(placed_kinds(f), "neg abs add cast slice");
}

static bool prepares_no_fusion(const ulna_layer *layer) {
    return layer->op != ULNA_OP_FUSED;
}

static void a_fusion_that_cannot_be_prepared_is_undone(void **state) {
    fixture *f = *state;
    add_device(f);
    build(f);
    device.rewrite = fuse_three;
    device.prepares = prepares_no_fusion;
    expect_result(f);
    assert_string_equal(placed_kinds(f), "neg abs add cast slice");
    assert_string_equal(placement_of(f, "b")->backend, "ref");
    assert_string_equal(placement_of(f, "b")->refusals[0]->reason, "its compiler gave up");
    assert_string_equal(placement_of(f, "d")->backend, "device");
    assert_int_equal(ulna_model_report(f->model)->warning_count, 1);
}

static void fail_all(const ulna_host *host, const ulna_subgraph *subgraph, ulna_views *views) {
    host->mark(views, ULNA_LAYERS_FAILED, subgraph->layers, subgraph->layer_count, "too warm");
}

static void failed_layers_are_rewritten_by_the_next_backend(void **state) {
    fixture *f = *state;
    add_device(f);
    device.rewrite = fail_all;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(1, 2));
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 2, 2), FLOATS(1, 1, 1, -1));
    fixture_output(f,
                   unary(f, "relu", ulna_add_fully_connected(f->network, "dense", x, weights, NULL),
                         ULNA_RELU));
    f->options.backends = "device,cpu";
    expect_floats(fixture_run(f, NULL), SHAPE(1, 2), FLOATS(3, 0), 0);
    assert_ptr_equal(placement_of(f, "dense"), placement_of(f, "relu"));
    assert_string_equal(placement_of(f, "dense")->backend, "cpu");

    f->options.backends = "device";
    ulna_model *model = NULL;
    expect_error(f, ulna_optimize(f->network, &f->options, &model, &f->error), ULNA_UNSUPPORTED,
                 "device: too warm");
}

static void delete_all(const ulna_host *host, const ulna_subgraph *subgraph, ulna_views *views) {
    host->mark(views, ULNA_LAYERS_DELETED, subgraph->layers, subgraph->layer_count, NULL);
}

static void a_deleted_layers_output_keeps_its_shape_and_name(void **state) {
    fixture *f = *state;
    add_device(f);
    device.rewrite = delete_all;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 4), FLOATS(1, 2, 3, 4));
    ulna_add_output(f->network, 5, "square",
                    ulna_add_reshape(f->network, NULL, x, INTEGERS(f, 2, 2), NULL));
    const ulna_tensor *y = fixture_run(f, NULL);
    expect_floats(y, SHAPE(2, 2), FLOATS(1, 2, 3, 4), 0);
    assert_string_equal(y->name, "square");
    assert_int_equal(device.runs, 0);
}

static void substitute_expanded(const ulna_host *host, const ulna_subgraph *subgraph,
                                ulna_views *views) {
    ulna_network *scratch = host->scratch_network(views);
    const ulna_tensor *x = host->add_input(scratch, ULNA_AUTO_ID, NULL, INFO(ULNA_FLOAT32, 4));
    const ulna_tensor *y = ulna_add_unary(scratch, NULL, x, &(ulna_unary_desc){ULNA_NEG});
    ulna_declare_shape(scratch, y, SHAPE(1, 4));
    host->add_output(scratch, ULNA_AUTO_ID, NULL, y);
    host->substitute(views, subgraph, scratch);
}

static void a_scratch_network_inherits_the_shape_options(void **state) {
    fixture *f = *state;
    add_device(f);
    device.rewrite = substitute_expanded;
    fixture_output(
        f, unary(f, "a", fixture_input(f, INFO(ULNA_FLOAT32, 4), FLOATS(1, 2, 3, 4)), ULNA_NEG));
    expect_error(f, ulna_optimize(f->network, &f->options, &f->model, &f->error),
                 ULNA_BACKEND_ERROR, "declared as [1,4]");
    f->options.allow_expanded_dims = true;
    expect_floats(fixture_run(f, NULL), SHAPE(4), FLOATS(-1, -2, -3, -4), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_invalid_answer_has_its_message),
        FIXTURE_TEST(a_fused_layer_keeps_its_origins),
        FIXTURE_TEST(a_fusion_that_cannot_be_prepared_is_undone),
        FIXTURE_TEST(failed_layers_are_rewritten_by_the_next_backend),
        FIXTURE_TEST(a_deleted_layers_output_keeps_its_shape_and_name),
        FIXTURE_TEST(a_scratch_network_inherits_the_shape_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
