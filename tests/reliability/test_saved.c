// A .ulna file's packed weights, and what it says of them, are no more trusted than its graph.
#include "formats/ulna/layout.h"
#include "support/counting.h"
#include "support/forging.h"
#include "support/layers.h"

#include <stdalign.h>
#include <string.h>

#define SAVED ULNA_BUILD_FOLDER "/tests/reliability.ulna"

enum { COUNT = 256, LARGE = 8192 };

typedef struct saved_file {
    alignas(64) unsigned char bytes[1 << 17];
    size_t size;
    ulna_saved_header header;
    ulna_saved_entry entries[2];
} saved_file;

static void compile_and_read(fixture *f, saved_file *file) {
    expect_ok(f, ulna_compile(f->network, NULL, SAVED, &f->error));
    FILE *stream = fopen(SAVED, "rb");
    assert_non_null(stream);
    file->size = fread(file->bytes, 1, sizeof file->bytes, stream);
    assert_int_equal(fclose(stream), 0);
    memcpy(&file->header, file->bytes, sizeof file->header);
}

static void open_changed(fixture *f, saved_file *file) {
    forge_checksums(file->bytes, file->size);
    fixture_restart(f);
    ulna_network_free(f->network);
    expect_ok(f, ulna_network_read_memory(f->runtime, (ulna_bytes){file->bytes, file->size}, NULL,
                                          &f->network, &f->error));
    f->options.backends = NULL;
}

// Two sums with a constant, which take different kernels.
static void compile_sums(fixture *f, saved_file *file) {
    static const int8_t ones[COUNT] = {1, 1};
    const ulna_tensor *x = counting(f, SHAPE(COUNT));
    fixture_output(f, binary(f, ULNA_ADD, x,
                             fixture_constant(f, INFO(ULNA_FLOAT32, COUNT), counting_values())));
    const ulna_tensor_info *narrow = QUANTIZED(ULNA_INT8, 1, 0, COUNT);
    fixture_output(
        f, binary(f, ULNA_ADD, fixture_input(f, narrow, NULL), fixture_constant(f, narrow, ones)));
    compile_and_read(f, file);
    assert_int_equal(file->header.entry_count, 2);
    memcpy(file->entries, file->bytes + file->header.table_offset, sizeof file->entries);
}

static void expect_right_sums(fixture *f, saved_file *file) {
    static const int8_t twos[COUNT] = {2, 2};
    memcpy(file->bytes + file->header.table_offset, file->entries, sizeof file->entries);
    open_changed(f, file);
    f->feeds[0] = counting_values();
    f->feeds[1] = twos;
    assert_true(((const float *)fixture_run(f, NULL)->data)[COUNT - 1] == 2 * (COUNT - 1));
    assert_int_equal(((const int8_t *)ulna_session_output(f->session, 1)->data)[1], 3);
}

static void constants_that_are_wrongly_called_packed_are_still_there(void **state) {
    static saved_file file;
    compile_sums(*state, &file);
    file.entries[0].packed_inputs = file.entries[1].packed_inputs = UINT64_MAX;
    expect_right_sums(*state, &file);
}

static void a_large_constant_that_is_wrongly_called_packed_reads_as_zeros(void **state) {
    fixture *f = *state;
    static saved_file file;
    const ulna_tensor *addend = fixture_constant(f, INFO(ULNA_FLOAT32, LARGE), counting_values());
    fixture_output(f, binary(f, ULNA_ADD, counting(f, SHAPE(LARGE)), addend));
    compile_and_read(f, &file);
    assert_int_equal(file.header.entry_count, 1);
    memset(file.bytes + file.header.table_offset + offsetof(ulna_saved_entry, packed_inputs), 0xFF,
           8);
    open_changed(f, &file);
    f->feeds[0] = counting_values();
    expect_floats(fixture_run(f, NULL), SHAPE(LARGE), counting_values(), 0);
}

static void a_kernel_that_does_not_support_the_layer_is_not_used(void **state) {
    static saved_file file;
    compile_sums(*state, &file);
    const ulna_hash key = file.entries[0].key;
    file.entries[0].key = file.entries[1].key;
    file.entries[1].key = key;
    expect_right_sums(*state, &file);
}

// Three products of 32767 * 32767 pass 2^31, and come out below zero.
static void sums_of_impossible_weights_wrap_around(void **state) {
    fixture *f = *state;
    static saved_file file;
    static const int16_t taps[][2] = {{101, 102}, {103, 104}, {105, 106}};
    static const int16_t most[] = {32767, 32767, 32767, 32767, 32767, 32767};
    const ulna_tensor *x = fixture_input(f, QUANTIZED(ULNA_INT16, 1, 0, 1, 3, 2), NULL);
    const ulna_tensor *weights = fixture_constant(f, QUANTIZED(ULNA_INT8, 1, 0, 2, 3, 1),
                                                  ARRAY(int8_t, 101, 103, 105, 102, 104, 106));
    fixture_output(
        f, ulna_add_conv(f->network, NULL, x, weights, NULL, &(ulna_conv_desc){.groups = 2}));
    compile_and_read(f, &file);
    for (size_t i = 0; i < 3; i++) {
        size_t place = 0;
        while (memcmp(file.bytes + place, taps[i], sizeof taps[i]) != 0) {
            assert_true(++place + sizeof taps[i] <= file.size);
        }
        memcpy(file.bytes + place, most, sizeof taps[i]);
    }
    open_changed(f, &file);
    f->feeds[0] = most;
    assert_int_equal(*(const int16_t *)fixture_run(f, NULL)->data, INT16_MIN);
}

static void a_fused_layer_cannot_pass_for_one_of_cpus_own(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = counting(f, SHAPE(1, 1, 1, 2));
    const ulna_fused_desc desc = {"pipeline", ulna_network_create_body(f->network)};
    const ulna_tensor *inner = ulna_add_input(desc.body, 0, NULL, INFO(ULNA_FLOAT32, 1, 1, 1, 2));
    ulna_add_output(desc.body, 0, NULL, unary_in(desc.body, "negate", inner, ULNA_NEG));
    ulna_add_fused(f->network, NULL, &x, 1, &desc, &x, 1);
    f->options.backends = NULL;
    expect_floats(fixture_run(f, x), SHAPE(1, 1, 1, 2), FLOATS(0, -1), 0);
    assert_int_equal(ulna_model_report(f->model)->placements[0]->layer->op, ULNA_OP_UNARY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(constants_that_are_wrongly_called_packed_are_still_there),
        FIXTURE_TEST(a_large_constant_that_is_wrongly_called_packed_reads_as_zeros),
        FIXTURE_TEST(a_kernel_that_does_not_support_the_layer_is_not_used),
        FIXTURE_TEST(sums_of_impossible_weights_wrap_around),
        FIXTURE_TEST(a_fused_layer_cannot_pass_for_one_of_cpus_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
