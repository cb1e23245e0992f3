// An input read as a list of choices, for targets that build their networks. It is cut into records
// of one size, so that a changed byte alters one layer and leaves the others as they were.
#ifndef ULNA_TESTS_FUZZ_CHOICES_H
#define ULNA_TESTS_FUZZ_CHOICES_H

#include "base/sizes.h"
#include "fuzz/values.h"
#include "support/fixture.h"

enum { RECORD_SIZE = 64 };

typedef struct choices {
    ulna_bytes rest;
    const uint8_t *next, *end;
    uint64_t seed; // for elements, and for choices past the record's end
} choices;

static inline bool next_record(choices *c) {
    const size_t size = ulna_min_size(c->rest.size, RECORD_SIZE);
    c->next = c->rest.data;
    c->end = c->next + size;
    c->rest = (ulna_bytes){c->end, c->rest.size - size};
    c->seed = size ? c->end[-1] : 0;
    return size > 0;
}

// Below `limit`, which is at most 256.
static inline uint32_t choose(choices *c, size_t limit) {
    return c->next < c->end ? *c->next++ % (uint32_t)limit
                            : random_below(&c->seed, (uint32_t)limit);
}

// Never true for a zero byte, so that zeros give the plainest network.
static inline bool one_in(choices *c, uint32_t count) {
    return choose(c, count) == count - 1;
}

static inline int64_t choose_integer(choices *c) {
    return odd_integer(&(uint64_t){choose(c, 256)});
}

static inline float choose_float(choices *c) {
    return odd_float(&(uint64_t){choose(c, 256)});
}

#define CHOOSE(c, list) ((list)[choose((c), sizeof(list) / sizeof((list)[0]))])

#endif
