#include "harness.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SPY ULNA_BUILD_FOLDER "/tests/opencl_spy.so"
#define POCL "/etc/OpenCL/vendors/pocl.icd"

enum { SKIPPED = 77, PAGE = 4096 };

spy *watched;

static struct {
    alignas(PAGE) char bytes[1 << 22];
    size_t used;
    uint64_t seed;
} pool;

int run_opencl_tests(int argc, char **argv, const struct CMUnitTest *tests, size_t count) {
    if (!getenv("OCL_ICD_VENDORS") && access(POCL, R_OK) != 0) {
        print_message("skipped: these tests need PoCL (Debian's pocl-opencl-icd)\n");
        return SKIPPED;
    }
    // PoCL compiles in half the time without optimising, and once for groups of all sizes.
    setenv("OCL_ICD_VENDORS", POCL, false);
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", false);
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", false);
    setenv("POCL_CACHE_DIR", ULNA_BUILD_FOLDER "/tests/pocl", false);
    setenv("OPENCL_LAYERS", SPY, true);
    void *layer = dlopen(SPY, RTLD_NOW);
    watched = layer ? dlsym(layer, "opencl_spy") : NULL;
    if (!watched) {
        print_error("%s\n", dlerror());
        return 1;
    }
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
    return _cmocka_run_group_tests(argv[0], tests, count, fixture_setup, fixture_teardown);
}

int start_opencl_test(void **state) {
    fixture *f = *state;
    fixture_restart(f);
    f->options = (ulna_model_options){.backends = "opencl"};
    *watched = (spy){.gpu_units = 8};
    pool.used = 0;
    pool.seed = 1;
    return 0;
}

void *random_elements(const ulna_tensor_info *info) {
    const size_t size = ulna_tensor_bytes(&(ulna_tensor){.type = info->type, .shape = info->shape});
    char *data = pool.bytes + pool.used;
    pool.used += (size / PAGE + 1) * PAGE;
    assert_in_range(pool.used, 0, sizeof pool.bytes);
    for (size_t i = 0; info->type == ULNA_FLOAT32 && i < size / sizeof(float); i++) {
        ((float *)data)[i] = random_float(&pool.seed);
    }
    for (size_t i = 0; info->type != ULNA_FLOAT32 && i < size; i++) {
        data[i] = (char)random_below(&pool.seed, info->type == ULNA_BOOL ? 2 : 256);
    }
    return data;
}

const ulna_tensor *random_input(fixture *f, const ulna_tensor_info *info) {
    return fixture_input(f, info, random_elements(info));
}

const ulna_tensor *random_constant(fixture *f, const ulna_tensor_info *info) {
    return fixture_constant(f, info, random_elements(info));
}

void feed(fixture *f, ulna_session *session, const ulna_shape *shapes) {
    for (size_t i = 0; i < ulna_model_input_count(f->model); i++) {
        ulna_tensor input = *ulna_model_input(f->model, i)->tensor;
        input.shape = shapes ? shapes[i] : input.shape;
        expect_ok(f, ulna_session_set_input(session, i, f->feeds[i], ulna_tensor_bytes(&input),
                                            &input.shape, &f->error));
    }
}

void expect_outputs_of_ref(fixture *f, const ulna_shape *shapes, float tolerance) {
    ulna_model *model = NULL;
    ulna_session *reference = NULL;
    expect_ok(f, ulna_optimize(f->network, &(ulna_model_options){"ref"}, &model, &f->error));
    expect_ok(f, ulna_session_create(model, &reference, &f->error));
    feed(f, reference, shapes);
    expect_ok(f, ulna_session_run(reference, &f->error));
    for (size_t i = 0; i < ulna_model_output_count(f->model); i++) {
        const ulna_tensor *found = ulna_session_output(f->session, i);
        const ulna_tensor *expected = ulna_session_output(reference, i);
        if (expected->type == ULNA_FLOAT32) {
            expect_floats(found, &expected->shape, expected->data, tolerance);
        } else {
            expect_bytes(found, expected->type, &expected->shape, expected->data);
        }
    }
    ulna_session_free(reference);
    ulna_model_free(model);
}

void expect_like_ref(fixture *f, const ulna_tensor *output, float tolerance) {
    const size_t launches = watched->counts[SPY_LAUNCH];
    fixture_run(f, output);
    assert_true(watched->counts[SPY_LAUNCH] > launches);
    expect_outputs_of_ref(f, NULL, tolerance);
    fixture_restart(f);
}

const ulna_tensor *add_conv(fixture *f, const ulna_tensor *x, int64_t outputs, int32_t groups) {
    const int64_t inputs = x->shape.dims[3] / groups;
    const ulna_tensor *weights = random_constant(f, INFO(ULNA_FLOAT32, outputs, 3, 3, inputs));
    const ulna_tensor *bias = random_constant(f, INFO(ULNA_FLOAT32, outputs));
    const ulna_conv_desc desc = {.window.padding = ULNA_PADDING_SAME, .groups = groups};
    return ulna_add_conv(f->network, NULL, x, weights, bias, &desc);
}

const ulna_tensor *add_softmax(fixture *f, const ulna_tensor *x, int32_t axis) {
    return ulna_add_softmax(f->network, NULL, x, &(ulna_softmax_desc){axis, 1});
}

const ulna_tensor *add_unary(fixture *f, ulna_unary_function function, const ulna_tensor *x) {
    return ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){function});
}
