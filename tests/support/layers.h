// Shorthands for the small networks that tests of the engine build.
#ifndef ULNA_TESTS_LAYERS_H
#define ULNA_TESTS_LAYERS_H

#include "support/fixture.h"

static inline const ulna_tensor *unary_in(ulna_network *network, const char *name,
                                          const ulna_tensor *x, ulna_unary_function function) {
    return ulna_add_unary(network, name, x, &(ulna_unary_desc){function});
}

static inline const ulna_tensor *unary(fixture *f, const char *name, const ulna_tensor *x,
                                       ulna_unary_function function) {
    return unary_in(f->network, name, x, function);
}

static inline const ulna_tensor *binary(fixture *f, ulna_binary_function function,
                                        const ulna_tensor *a, const ulna_tensor *b) {
    return ulna_add_binary(f->network, NULL, function, a, b);
}

static inline const ulna_tensor *with_scalar(fixture *f, ulna_binary_function function,
                                             const ulna_tensor *a, float b) {
    return binary(f, function, a, ulna_add_float(f->network, b));
}

static inline ulna_status try_optimize(fixture *f) {
    ulna_model *model = NULL;
    const ulna_status status = ulna_optimize(f->network, &f->options, &model, &f->error);
    ulna_model_free(model);
    return status;
}

// Sets input 0 to floats of that shape, runs, and returns output 0.
static inline const ulna_tensor *run_on(fixture *f, const ulna_shape *shape, const float *values) {
    const size_t size = (size_t)ulna_shape_count(shape) * sizeof *values;
    expect_ok(f, ulna_session_set_input(f->session, 0, values, size, shape, &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    return ulna_session_output(f->session, 0);
}

#endif
