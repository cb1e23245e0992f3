// Random graphs, through a backend that at random refuses, fails, fuses, substitutes and deletes.
#include "support/device.h"

#include <math.h>
#include <string.h>

enum { GRAPHS = 400, MOST_LAYERS = 40, COUNT = 12, MOST_OUTPUTS = 6 };

static uint64_t seed;

static bool one_in(uint32_t n) {
    return random_below(&seed, n) == 0;
}

// Every tensor has twelve elements, so any two can meet after a reshape.
static const ulna_tensor *shaped_like(fixture *f, const ulna_tensor *x, const ulna_tensor *like) {
    const ulna_tensor *shape =
        ulna_add_integers(f->network, like->shape.dims, (size_t)like->shape.rank);
    return ulna_shape_equal(&x->shape, &like->shape)
               ? x
               : ulna_add_reshape(f->network, NULL, x, shape, NULL);
}

static const ulna_tensor *add_random_layer(fixture *f, const ulna_tensor *a, const ulna_tensor *b,
                                           const ulna_tensor *weights) {
    static const ulna_unary_function unary[] = {ULNA_TANH, ULNA_RELU, ULNA_SIGMOID, ULNA_NEG};
    static const ulna_binary_function binary[] = {ULNA_ADD, ULNA_SUB, ULNA_MUL, ULNA_MAX};
    ulna_network *network = f->network;
    switch (random_below(&seed, 8)) {
    case 0:
        return ulna_add_identity(network, NULL, a);
    case 1:
        return ulna_add_reshape(network, NULL, a, one_in(2) ? INTEGERS(f, 2, 6) : INTEGERS(f, 4, 3),
                                NULL);
    case 2:
        return ulna_add_transpose(network, NULL, a, NULL);
    case 3:
        return ulna_add_fully_connected(
            network, NULL, ulna_add_reshape(network, NULL, a, INTEGERS(f, 1, 12), NULL), weights,
            NULL);
    case 4:
    case 5:
        return ulna_add_unary(network, NULL, a, &(ulna_unary_desc){unary[random_below(&seed, 4)]});
    default:
        return ulna_add_binary(network, NULL, binary[random_below(&seed, 4)], a,
                               shaped_like(f, b, a));
    }
}

static size_t build(fixture *f, float values[COUNT * COUNT]) {
    for (size_t i = 0; i < (size_t)COUNT * COUNT; i++) {
        values[i] = random_float(&seed) / 2;
    }
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, COUNT, COUNT), values);
    const ulna_tensor *tensors[3 + MOST_LAYERS] = {
        fixture_constant(f, INFO(ULNA_FLOAT32, 3, 4), values + 7),
        fixture_input(f, INFO(ULNA_FLOAT32, 3, 4), values + 20),
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 12), values + 40)};
    const uint32_t count = 4 + random_below(&seed, MOST_LAYERS);
    for (uint32_t i = 3; i < count; i++) {
        const ulna_tensor *recent = tensors[i - 1 - random_below(&seed, 3)];
        tensors[i] = add_random_layer(f, recent, tensors[random_below(&seed, i)], weights);
    }
    const size_t outputs = 1 + random_below(&seed, MOST_OUTPUTS);
    for (size_t i = 0; i < outputs; i++) {
        fixture_output(f, tensors[i ? random_below(&seed, count) : count - 1]);
    }
    return outputs;
}

static bool supports_most(const ulna_layer *layer) {
    return layer->op != ULNA_OP_FUSED && !one_in(4);
}

static bool prepares_most(const ulna_layer *layer) {
    (void)layer;
    return !one_in(10);
}

// -x as 0 - x, in two layers.
static void substitute_negation(const ulna_host *host, const ulna_layer *layer, ulna_views *views) {
    const ulna_subgraph *old = host->view(views, &layer, 1);
    ulna_network *scratch = host->scratch_network(views);
    const ulna_tensor_info info = {ULNA_FLOAT32, layer->inputs[0]->shape};
    const ulna_tensor *x = host->add_input(scratch, ULNA_AUTO_ID, NULL, &info);
    const ulna_tensor *difference =
        ulna_add_binary(scratch, NULL, ULNA_SUB, ulna_add_float(scratch, 0), x);
    host->add_output(scratch, ULNA_AUTO_ID, NULL, ulna_add_identity(scratch, NULL, difference));
    host->substitute(views, old, scratch);
}

// Neighbours in a running order can always be fused without a cycle.
static void rewrite_at_random(const ulna_host *host, const ulna_subgraph *subgraph,
                              ulna_views *views) {
    for (size_t i = 0, count = 1; i < subgraph->layer_count; i += count) {
        const ulna_layer *const *layers = subgraph->layers + i;
        count = 1;
        if ((layers[0]->op == ULNA_OP_RESHAPE || layers[0]->op == ULNA_OP_IDENTITY) && one_in(2)) {
            host->mark(views, ULNA_LAYERS_DELETED, layers, 1, NULL);
        } else if (strcmp(host->layer_kind(layers[0]), "neg") == 0 && one_in(2)) {
            substitute_negation(host, layers[0], views);
        } else if (one_in(3)) {
            count = 1 + random_below(&seed, (uint32_t)(subgraph->layer_count - i < 4
                                                           ? subgraph->layer_count - i
                                                           : 4));
            host->fuse(views, layers, count, "several");
        } else {
            host->mark(views, one_in(6) ? ULNA_LAYERS_FAILED : ULNA_LAYERS_UNTOUCHED, layers, 1,
                       "bad luck");
        }
    }
}

// Each layer stands once in the report, after all that it reads: so there is no cycle.
static void expect_placed_once(const ulna_report *report) {
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_layer *layer = report->placements[i]->layer;
        assert_int_equal(layer->index, i);
        for (size_t j = 0; j < layer->input_count; j++) {
            const ulna_layer *producer = layer->inputs[j] ? layer->inputs[j]->producer : NULL;
            assert_true(!producer || (producer->index < i &&
                                      report->placements[producer->index]->layer == producer));
        }
    }
}

static void any_answer_keeps_the_result(void **state) {
    fixture *f = *state;
    add_device(f);
    size_t fused = 0;
    size_t copies = 0;
    for (uint64_t graph = 0; graph < GRAPHS; graph++) {
        seed = graph * 7919;
        float values[COUNT * COUNT];
        float expected[MOST_OUTPUTS][COUNT];
        ulna_shape shapes[MOST_OUTPUTS];
        fixture_restart(f);
        const size_t outputs = build(f, values);
        f->options = (ulna_model_options){.backends = "ref", .no_simplify = true};
        fixture_run(f, NULL);
        for (size_t i = 0; i < outputs; i++) {
            shapes[i] = ulna_session_output(f->session, i)->shape;
            memcpy(expected[i], ulna_session_output(f->session, i)->data, sizeof expected[i]);
        }
        device = (test_device){
            .supports = supports_most, .rewrite = rewrite_at_random, .prepares = prepares_most};
        if (graph % 3) {
            isolate_device(graph % 3 == 1 ? &device_memory : &shared_memory);
        }
        f->options = (ulna_model_options){.backends = graph % 2 ? "device,cpu,ref" : "device,ref"};
        fixture_run(f, NULL);
        expect_ok(f, ulna_session_run(f->session, &f->error)); // inputs survive a run
        for (size_t i = 0; i < outputs; i++) {
            expect_floats(ulna_session_output(f->session, i), &shapes[i], expected[i], 1e-4F);
        }
        expect_placed_once(ulna_model_report(f->model));
        fused += strstr(placed_kinds(f), "several") != NULL;
        copies += ulna_model_report(f->model)->copy_count;
        fixture_restart(f);
        assert_int_equal(device.adopted, device.released);
    }
    assert_true(fused > GRAPHS / 4 && copies > GRAPHS);
}

int main(void) {
    const struct CMUnitTest tests[] = {FIXTURE_TEST(any_answer_keeps_the_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
