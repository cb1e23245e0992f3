#include "support/fixture.h"

#include "os/allocator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void *counting_allocate(void *user, size_t size, size_t alignment) {
    fixture *f = user;
    if (++f->allocations == f->failing) {
        return NULL;
    }
    void *pointer = ulna_default_allocator.allocate(NULL, size, alignment);
    f->live += pointer != NULL;
    return pointer;
}

static void counting_release(void *user, void *pointer) {
    ((fixture *)user)->live--;
    ulna_default_allocator.release(NULL, pointer);
}

static void free_model(fixture *f) {
    ulna_session_free(f->session);
    ulna_model_free(f->model);
    f->session = NULL;
    f->model = NULL;
}

void fixture_restart(fixture *f) {
    free_model(f);
    ulna_network_free(f->network);
    memset((void *)f->feeds, 0, sizeof f->feeds);
    expect_ok(f, ulna_network_create(f->runtime, NULL, &f->network, &f->error));
}

int fixture_setup(void **state) {
    fixture *f = calloc(1, sizeof *f);
    *state = f;
    const ulna_runtime_options options = {.allocator = {counting_allocate, counting_release, f}};
    if (!f || ulna_runtime_create(&options, &f->runtime, NULL) != ULNA_OK) {
        return 1;
    }
    f->options.backends = "ref";
    fixture_restart(f);
    return 0;
}

int fixture_teardown(void **state) {
    fixture *f = *state;
    free_model(f);
    ulna_network_free(f->network);
    ulna_runtime_free(f->runtime);
    const size_t leaked = f->live;
    free(f);
    if (leaked) {
        print_error("%zu allocations were never released\n", leaked);
    }
    return leaked != 0;
}

const ulna_tensor *fixture_input(fixture *f, const ulna_tensor_info *info, const void *data) {
    size_t index = 0;
    while (ulna_network_input(f->network, index)) {
        index++;
    }
    assert_in_range(index, 0, (sizeof f->feeds / sizeof f->feeds[0]) - 1);
    f->feeds[index] = data;
    return ulna_add_input(f->network, ULNA_AUTO_ID, NULL, info);
}

const ulna_tensor *fixture_constant(fixture *f, const ulna_tensor_info *info, const void *data) {
    const ulna_tensor sized = {.type = info->type, .shape = info->shape};
    return ulna_add_constant(f->network, NULL, info, data, ulna_tensor_bytes(&sized));
}

void fixture_output(fixture *f, const ulna_tensor *tensor) {
    ulna_add_output(f->network, ULNA_AUTO_ID, NULL, tensor);
}

void fixture_optimize(fixture *f) {
    free_model(f);
    expect_ok(f, ulna_optimize(f->network, &f->options, &f->model, &f->error));
    expect_ok(f, ulna_session_create(f->model, &f->session, &f->error));
}

const ulna_tensor *fixture_run(fixture *f, const ulna_tensor *output) {
    if (output) {
        fixture_output(f, output);
    }
    fixture_optimize(f);
    for (size_t i = 0; i < ulna_model_input_count(f->model); i++) {
        const size_t size = ulna_tensor_bytes(ulna_model_input(f->model, i)->tensor);
        if (f->feeds[i]) {
            expect_ok(f, ulna_session_set_input(f->session, i, f->feeds[i], size, NULL, &f->error));
        }
    }
    expect_ok(f, ulna_session_run(f->session, &f->error));
    return ulna_session_output(f->session, 0);
}

static void expect_type_and_shape(const ulna_tensor *tensor, ulna_type type,
                                  const ulna_shape *shape) {
    assert_string_equal(ulna_type_name(tensor->type), ulna_type_name(type));
    const ulna_shape_label found = ulna_shape_text(&tensor->shape);
    const ulna_shape_label wanted = ulna_shape_text(shape);
    assert_string_equal(found.text, wanted.text);
}

void expect_floats(const ulna_tensor *tensor, const ulna_shape *shape, const float *expected,
                   float tolerance) {
    expect_type_and_shape(tensor, ULNA_FLOAT32, shape);
    const float *found = tensor->data;
    for (size_t i = 0; i < ulna_tensor_count(tensor); i++) {
        const bool same = found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]));
        const float allowed = isinf(expected[i]) ? 0 : tolerance * fmaxf(1, fabsf(expected[i]));
        if (!same && !(fabsf(found[i] - expected[i]) <= allowed)) {
            fail_msg("element %zu is %.9g, not %.9g", i, (double)found[i], (double)expected[i]);
        }
    }
}

void expect_bytes(const ulna_tensor *tensor, ulna_type type, const ulna_shape *shape,
                  const void *expected) {
    expect_type_and_shape(tensor, type, shape);
    if (ulna_tensor_bytes(tensor)) {
        assert_memory_equal(tensor->data, expected, ulna_tensor_bytes(tensor));
    }
}

void expect_ok(const fixture *f, ulna_status status) {
    if (status != ULNA_OK) {
        fail_msg("%s", f->error.message);
    }
}

void expect_error(const fixture *f, ulna_status status, ulna_status expected, const char *part) {
    if (status != expected || !strstr(f->error.message, part)) {
        fail_msg("wanted status %d with \"%s\", but got %d: %s", expected, part, status,
                 status == ULNA_OK ? "" : f->error.message);
    }
}

void expect_refused(fixture *f, const char *part) {
    const ulna_status status = ulna_network_status(f->network, &f->error);
    expect_error(f, status, status == ULNA_OK ? ULNA_INVALID_MODEL : status, part);
    fixture_restart(f);
}

uint32_t random_below(uint64_t *seed, uint32_t limit) {
    *seed = (*seed * 6364136223846793005U) + 1442695040888963407U; // Knuth's MMIX generator
    return (uint32_t)(((*seed >> 32) * limit) >> 32);
}

float random_float(uint64_t *seed) {
    return ((float)random_below(seed, 1U << 24) * 0x1p-23F) - 1.0F;
}
