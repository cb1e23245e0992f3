#include "base/checksum.h"

#include "base/sizes.h"

#include <string.h>

#define PRIME_1 0x9E3779B185EBCA87U
#define PRIME_2 0xC2B2AE3D27D4EB4FU
#define PRIME_3 0x165667B19E3779F9U
#define PRIME_4 0x85EBCA77C2B2AE63U
#define PRIME_5 0x27D4EB2F165667C5U

enum {
    STRIPE = 32,             // bytes: a word for each lane
    PREFETCH_DISTANCE = 2048 // bytes: the processor's own prefetching stops at the end of each page
};

typedef struct lanes {
    uint64_t a, b, c, d;
} lanes;

static const lanes first_lanes = {PRIME_1 + PRIME_2, PRIME_2, 0, 0 - PRIME_1};

static uint64_t rotate(uint64_t value, unsigned bits) {
    return (value << bits) | (value >> (64 - bits));
}

static uint64_t load(const unsigned char *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static uint64_t mix(uint64_t lane, uint64_t word) {
    return rotate(lane + (word * PRIME_2), 31) * PRIME_1;
}

// Takes in the first `size` bytes, a whole number of stripes, and copies them unless `to` is NULL.
static inline lanes take_stripes(unsigned char *to, const unsigned char *from, size_t size) {
    lanes now = first_lanes;
    for (size_t at = 0; at < size; at += STRIPE) {
        __builtin_prefetch(from + ulna_min_size(at + PREFETCH_DISTANCE, size));
        const unsigned char *stripe = to ? memcpy(to + at, from + at, STRIPE) : from + at;
        now.a = mix(now.a, load(stripe, 8));
        now.b = mix(now.b, load(stripe + 8, 8));
        now.c = mix(now.c, load(stripe + 16, 8));
        now.d = mix(now.d, load(stripe + 24, 8));
    }
    return now;
}

static uint64_t merge(lanes all) {
    const uint64_t each[] = {all.a, all.b, all.c, all.d};
    uint64_t sum = rotate(all.a, 1) + rotate(all.b, 7) + rotate(all.c, 12) + rotate(all.d, 18);
    for (size_t i = 0; i < 4; i++) {
        sum = ((sum ^ mix(0, each[i])) * PRIME_1) + PRIME_4;
    }
    return sum;
}

// Takes in what follows the last whole stripe.
static uint64_t finalize(lanes all, const unsigned char *bytes, size_t size) {
    uint64_t sum = (size < STRIPE ? PRIME_5 : merge(all)) + size;
    size_t at = size - (size % STRIPE);
    for (; size - at >= 8; at += 8) {
        sum = (rotate(sum ^ mix(0, load(bytes + at, 8)), 27) * PRIME_1) + PRIME_4;
    }
    for (; size - at >= 4; at += 4) {
        sum = (rotate(sum ^ (load(bytes + at, 4) * PRIME_1), 23) * PRIME_2) + PRIME_3;
    }
    for (; at < size; at++) {
        sum = rotate(sum ^ (bytes[at] * PRIME_5), 11) * PRIME_1;
    }
    sum = (sum ^ (sum >> 33)) * PRIME_2;
    sum = (sum ^ (sum >> 29)) * PRIME_3;
    return sum ^ (sum >> 32);
}

uint64_t ulna_checksum(ulna_bytes bytes) {
    const size_t whole = bytes.size - (bytes.size % STRIPE);
    return finalize(take_stripes(NULL, bytes.data, whole), bytes.data, bytes.size);
}

uint64_t ulna_copy_with_checksum(void *to, ulna_bytes from) {
    const size_t whole = from.size - (from.size % STRIPE);
    if (whole < from.size) {
        memcpy((char *)to + whole, (const char *)from.data + whole, from.size - whole);
    }
    return finalize(take_stripes(to, from.data, whole), to, from.size);
}
