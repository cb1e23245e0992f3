// The checksum is XXH64. Expected values are from the xxHash library.
#include "base/checksum.h"
#include "support/fixture.h"

static void every_kind_of_length_agrees_with_xxhash(void **state) {
    (void)state;
    static const struct {
        size_t size;
        uint64_t expected;
    } cases[] = {{0, 0xEF46DB3751D8E999U},  {1, 0x1F25C8D0BC1F4BB6U},   {3, 0x03925F881277ED8AU},
                 {4, 0xBB199537CF42FA2DU},  {7, 0xF9CAF6561DC2F2CCU},   {8, 0xF1FA9F9C6F9769C9U},
                 {15, 0xCA30955FDCCD4656U}, {31, 0xAB0F2550D70D4AF5U},  {32, 0x6E110801EEEAF7C8U},
                 {33, 0xC29756A35D78DF17U}, {47, 0x4686FE25D3697B5BU},  {64, 0xA4102A8C8C51E2B4U},
                 {95, 0x9D767F0D57E67E30U}, {5000, 0x2B7EF0CA7F3A924AU}};
    static unsigned char bytes[5000];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (unsigned char)((i * i) + (7 * i) + 3);
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const ulna_bytes given = {bytes, cases[i].size};
        unsigned char copy[sizeof bytes + 2] = {0};
        assert_int_equal(ulna_checksum(given), cases[i].expected);
        assert_int_equal(ulna_copy_with_checksum(copy + 1, given), cases[i].expected);
        assert_memory_equal(copy + 1, bytes, given.size);
        assert_int_equal(copy[1 + given.size], 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kind_of_length_agrees_with_xxhash)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
