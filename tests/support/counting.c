#include "support/counting.h"

const float *counting_values(void) {
    static float values[MOST_COUNTED];
    for (size_t i = 0; i < MOST_COUNTED; i++) {
        values[i] = (float)i;
    }
    return values;
}

const ulna_tensor *counting(fixture *f, const ulna_shape *shape) {
    assert_true(ulna_shape_count(shape) <= MOST_COUNTED);
    return fixture_input(f, &(ulna_tensor_info){ULNA_FLOAT32, *shape}, counting_values());
}

void expect_moved(fixture *f, const ulna_tensor *y, const ulna_shape *shape,
                  const float *expected) {
    expect_floats(fixture_run(f, y), shape, expected, 0);
    fixture_restart(f);
}

void expect_run_fails(fixture *f, const ulna_tensor *y, ulna_status status, const char *part) {
    fixture_output(f, y);
    fixture_optimize(f);
    for (size_t i = 0; i < ulna_model_input_count(f->model); i++) {
        const size_t size = ulna_tensor_bytes(ulna_model_input(f->model, i)->tensor);
        expect_ok(f, ulna_session_set_input(f->session, i, f->feeds[i], size, NULL, &f->error));
    }
    expect_error(f, ulna_session_run(f->session, &f->error), status, part);
    fixture_restart(f);
}

void expect_bad_data(fixture *f, const ulna_tensor *y, const char *part) {
    expect_run_fails(f, y, ULNA_INVALID_DATA, part);
}

void expect_inferred(fixture *f, const ulna_tensor *y, const char *shape) {
    expect_ok(f, ulna_network_status(f->network, &f->error));
    const ulna_shape_label found = ulna_shape_text(&y->shape);
    assert_string_equal(found.text, shape);
}
