#include "optimize/simplified.h"

#include <stdlib.h>
#include <string.h>

const ulna_tensor *open_input(fixture *f, const ulna_shape *shape) {
    ulna_tensor_info info = {ULNA_FLOAT32, *shape};
    ulna_shape typical = *shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        info.shape.dims[axis] = shape->dims[axis] < 0 ? ULNA_UNKNOWN : shape->dims[axis];
        typical.dims[axis] = llabs(shape->dims[axis]);
    }
    const ulna_tensor *x = fixture_input(f, &info, NULL);
    ulna_hint_shape(f->network, x, &typical);
    return x;
}

static void run_on_seeded_inputs(fixture *f, bool simplify) {
    static float values[MOST_COUNTED];
    uint64_t seed = 1;
    f->options.no_simplify = !simplify;
    fixture_optimize(f);
    for (size_t i = 0; i < ulna_model_input_count(f->model); i++) {
        const ulna_shape *shape = &ulna_model_input(f->model, i)->tensor->typical_shape;
        const size_t count = (size_t)ulna_shape_count(shape);
        assert_in_range(count, 0, MOST_COUNTED);
        for (size_t j = 0; j < count; j++) {
            values[j] = random_float(&seed);
        }
        expect_ok(f, ulna_session_set_input(f->session, i, values, count * sizeof *values, shape,
                                            &f->error));
    }
    expect_ok(f, ulna_session_run(f->session, &f->error));
}

void expect_same_results(fixture *f, const ulna_tensor *y) {
    if (y) {
        fixture_output(f, y);
    }
    run_on_seeded_inputs(f, false);
    ulna_model *plain_model = f->model;
    ulna_session *plain = f->session;
    f->model = NULL;
    f->session = NULL;
    run_on_seeded_inputs(f, true);
    for (size_t i = 0; i < ulna_model_output_count(f->model); i++) {
        const ulna_tensor *wanted = ulna_session_output(plain, i);
        const ulna_tensor *found = ulna_session_output(f->session, i);
        if (wanted->type == ULNA_FLOAT32) {
            expect_floats(found, &wanted->shape, wanted->data, 1e-4F);
        } else {
            expect_bytes(found, wanted->type, &wanted->shape, wanted->data);
        }
    }
    ulna_session_free(plain);
    ulna_model_free(plain_model);
}

size_t count_layers(const fixture *f, ulna_op op) {
    const ulna_report *report = ulna_model_report(f->model);
    size_t count = 0;
    for (size_t i = 0; i < report->placement_count; i++) {
        count += report->placements[i]->layer->op == op;
    }
    return count;
}

void expect_layers(fixture *f, const ulna_tensor *y, const char *kinds) {
    expect_same_results(f, y);
    const ulna_report *report = ulna_model_report(f->model);
    char found[1024] = "";
    for (size_t i = 0; i < report->placement_count; i++) {
        const size_t length = strlen(found);
        (void)snprintf(found + length, sizeof found - length, "%s%s", i ? " " : "",
                       ulna_layer_kind(report->placements[i]->layer));
    }
    assert_string_equal(found, kinds);
    fixture_restart(f);
}
