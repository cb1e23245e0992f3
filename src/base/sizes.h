// Arithmetic on sizes. Sums and products stop at the top of their type instead of wrapping, so a
// chain of them needs one check at its end, which the allocator or the shape verifier makes.
#ifndef ULNA_BASE_SIZES_H
#define ULNA_BASE_SIZES_H

#include <stddef.h>
#include <stdint.h>

static inline size_t ulna_size_add(size_t a, size_t b) {
    size_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t ulna_size_mul(size_t a, size_t b) {
    size_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

// The same for signed values, such as dimensions and pads.
static inline int64_t ulna_int_add(int64_t a, int64_t b) {
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum)) {
        return a < 0 ? INT64_MIN : INT64_MAX;
    }
    return sum;
}

static inline int64_t ulna_int_mul(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) {
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    }
    return product;
}

// And for counts of work, which can be past what a size holds.
static inline uint64_t ulna_work_mul(uint64_t a, uint64_t b) {
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline size_t ulna_divide_up(size_t value, size_t divisor) {
    return (value / divisor) + (value % divisor != 0);
}

static inline size_t ulna_round_up(size_t value, size_t multiple) {
    return ulna_size_mul(ulna_divide_up(value, multiple), multiple);
}

static inline size_t ulna_min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t ulna_max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline int64_t ulna_min_int(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ulna_max_int(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ulna_clamp_int(int64_t value, int64_t low, int64_t high) {
    return ulna_min_int(ulna_max_int(value, low), high);
}

#endif
