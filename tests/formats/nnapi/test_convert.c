// The converter's verdicts and pools, on y = neg(relu(x) + constant).
#include "support/fixture.h"
#include "support/nameless_file.h"

#include <string.h>
#include <ulna/nnapi.h>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

enum { SCALAR_INT32 = 1, TENSOR_FLOAT32 = 3 };
enum { ADD = 0, LSH_PROJECTION = 15, RELU = 19, NEG = 67 };
enum { X, RECTIFIED, CONSTANT, ACTIVATION, SUM, Y, OPERAND_COUNT };

typedef struct sample {
    ulna_nnapi_operand operands[OPERAND_COUNT];
    ulna_nnapi_operation operations[3];
    ulna_nnapi_graph graph;
    ulna_nnapi_pool pool;
    ulna_nnapi_model model;
    ulna_nnapi_verdict verdicts[3];
} sample;

static const float pooled[] = {0, 10, 20};

static void describe(sample *s) {
    static const uint32_t dims[] = {2};
    static const uint32_t indices[] = {X, RECTIFIED, CONSTANT, ACTIVATION, SUM, Y};
    static const int32_t none = 0;
    *s = (sample){
        .operations = {{RELU, {1, indices + X}, {1, indices + RECTIFIED}},
                       {ADD, {3, indices + RECTIFIED}, {1, indices + SUM}},
                       {NEG, {1, indices + SUM}, {1, indices + Y}}},
        .graph = {OPERAND_COUNT, s->operands, 3, s->operations, {1, indices + X}, {1, indices + Y}},
        .pool = {pooled, .size = sizeof pooled},
        .model = {&s->graph, 1, &s->pool}};
    for (size_t i = 0; i < OPERAND_COUNT; i++) {
        s->operands[i] = (ulna_nnapi_operand){TENSOR_FLOAT32, 1, dims};
    }
    s->operands[CONSTANT].source = ULNA_NNAPI_POOL;
    s->operands[CONSTANT].offset = sizeof(float);
    s->operands[CONSTANT].size = 2 * sizeof(float);
    s->operands[ACTIVATION] = (ulna_nnapi_operand){SCALAR_INT32, .source = ULNA_NNAPI_INLINE,
                                                   .data = &none, .size = sizeof none};
}

static ulna_status convert(fixture *f, sample *s) {
    ulna_network_free(f->network);
    f->network = NULL;
    return ulna_nnapi_convert(f->runtime, &s->model, &f->options, s->verdicts, &f->network,
                              &f->error);
}

static void expect_only_the_middle_refused(fixture *f, sample *s, const char *reason) {
    expect_error(f, convert(f, s), ULNA_UNSUPPORTED, reason);
    assert_null(f->network);
    assert_true(s->verdicts[0].supported && !s->verdicts[1].supported && s->verdicts[2].supported);
    assert_non_null(strstr(s->verdicts[1].reason, reason));
}

#ifndef _WIN32 // where descriptors are refused
static void a_pool_in_a_file_is_mapped_at_any_offset(void **state) {
    fixture *f = *state;
    sample s;
    describe(&s);
    s.pool = (ulna_nnapi_pool){NULL, open_nameless_file(), 4100, sizeof pooled};
    assert_int_equal(pwrite(s.pool.fd, pooled, sizeof pooled, 4100), sizeof pooled);
    expect_ok(f, convert(f, &s));
    close(s.pool.fd);
    f->feeds[0] = FLOATS(-1, 2);
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(-10, -22), 0);
}

static void a_pool_that_cannot_be_mapped_fails_every_operation(void **state) {
    sample s;
    describe(&s);
    s.pool = (ulna_nnapi_pool){NULL, -1, 0, sizeof pooled};
    expect_error(*state, convert(*state, &s), ULNA_IO_ERROR, "pool 0: cannot map descriptor -1");
    assert_false(s.verdicts[0].supported || s.verdicts[1].supported || s.verdicts[2].supported);
    s.pool.fd = open_nameless_file();
    expect_error(*state, convert(*state, &s), ULNA_IO_ERROR, "has 0 bytes, so not");
    close(s.pool.fd);
}
#endif

static void an_offset_past_a_pools_end_fails_its_reader(void **state) {
    const size_t offsets[] = {5, 13, SIZE_MAX};
    for (size_t i = 0; i < 3; i++) {
        sample s;
        describe(&s);
        s.operands[CONSTANT].offset = offsets[i];
        expect_only_the_middle_refused(*state, &s, "lie outside pool 0");
    }
}

static void an_unsupported_operation_leaves_its_neighbours_supported(void **state) {
    sample s;
    describe(&s);
    s.operations[1].code = LSH_PROJECTION;
    expect_only_the_middle_refused(*state, &s, "does not have LSH_PROJECTION");
    describe(&s);
    s.operands[CONSTANT].source = ULNA_NNAPI_OMITTED;
    expect_only_the_middle_refused(*state, &s, "input 1 cannot be omitted");
}

static void an_operation_can_be_forced_to_be_unsupported(void **state) {
    sample s;
    describe(&s);
    s.model.forced_count = 1;
    s.model.forced = ARRAY(size_t, 1);
    expect_only_the_middle_refused(*state, &s, "forced");
    s.model.forced = ARRAY(size_t, 3);
    expect_error(*state, convert(*state, &s), ULNA_INVALID_ARGUMENT, "no operation 3");
}

static void a_verdict_includes_the_backends(void **state) {
    fixture *f = *state;
    sample s;
    describe(&s);
    f->options.exclusions = (const char *[]){"ref:add"};
    f->options.exclusion_count = 1;
    expect_only_the_middle_refused(f, &s, "ref");
}

static void every_failed_allocation_is_an_error(void **state) {
    fixture *f = *state;
    ulna_status status = ULNA_OUT_OF_MEMORY;
    for (size_t nth = 1; status != ULNA_OK; nth++) {
        sample s;
        describe(&s);
        f->failing = f->allocations + nth;
        status = convert(f, &s);
        assert_true(status == ULNA_OK || status == ULNA_OUT_OF_MEMORY);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        FIXTURE_TEST(a_pool_in_a_file_is_mapped_at_any_offset),
        FIXTURE_TEST(a_pool_that_cannot_be_mapped_fails_every_operation),
#endif
        FIXTURE_TEST(an_offset_past_a_pools_end_fails_its_reader),
        FIXTURE_TEST(an_unsupported_operation_leaves_its_neighbours_supported),
        FIXTURE_TEST(an_operation_can_be_forced_to_be_unsupported),
        FIXTURE_TEST(a_verdict_includes_the_backends),
        FIXTURE_TEST(every_failed_allocation_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
