// Random numbers through the C interface.
#include "support/layers.h"

// The authors' known answer for a counter and key of zeros is 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
static void uniform_numbers_are_the_low_bits_of_philox(void **state) {
    fixture *f = *state;
    const ulna_tensor *key = fixture_input(f, INFO(ULNA_INT64, 2), ARRAY(int64_t, 0, 0));
    const ulna_tensor *y = ulna_add_random(f->network, NULL, key, INTEGERS(f, 4), NULL);
    expect_floats(fixture_run(f, y), SHAPE(4),
                  FLOATS(0x27e8d5p-23F, 0x69c58dp-23F, 0x57ac4cp-23F, 0x00dbd8p-23F), 0);
}

static void a_repeatable_key_starts_as_its_stream_and_moves_on(void **state) {
    fixture *f = *state;
    const ulna_random_key_desc desc = {{3, -4}, .repeatable = true};
    expect_bytes(fixture_run(f, ulna_add_random_key(f->network, NULL, &desc)), ULNA_INT64, SHAPE(2),
                 desc.stream);
    expect_ok(f, ulna_session_reset(f->session, &f->error));
    const size_t allocations = f->allocations;
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_memory_not_equal(ulna_session_output(f->session, 0)->data, desc.stream,
                            sizeof desc.stream);
    assert_int_equal(f->allocations, allocations);
}

static void a_key_is_two_int64(void **state) {
    fixture *f = *state;
    ulna_add_random(f->network, NULL, INTEGERS(f, 1), INTEGERS(f, 4), NULL);
    expect_refused(f, "the key");
    ulna_add_multinomial(f->network, NULL, fixture_input(f, INFO(ULNA_INT32, 2), NULL),
                         fixture_input(f, INFO(ULNA_FLOAT32, 1, 3), NULL), INTEGERS(f, 1));
    expect_refused(f, "the key must be int64");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(uniform_numbers_are_the_low_bits_of_philox),
        FIXTURE_TEST(a_repeatable_key_starts_as_its_stream_and_moves_on),
        FIXTURE_TEST(a_key_is_two_int64),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
