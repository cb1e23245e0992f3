// Tensors of any plain type for the kernel harness, with the values that kernels get wrong.
#ifndef ULNA_TESTS_CPU_NUMBERS_H
#define ULNA_TESTS_CPU_NUMBERS_H

#include "backends/cpu/harness.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

static inline void set_number(ulna_type type, void *data, size_t index, double value) {
    const size_t size = ulna_type_bits(type) / 8;
    if (type == ULNA_FLOAT32) {
        ((float *)data)[index] = (float)value;
    } else if (type == ULNA_FLOAT64) {
        ((double *)data)[index] = value;
    } else {
        const int64_t whole = (int64_t)value; // its first bytes are the low ones
        memcpy((char *)data + (index * size), &whole, size);
    }
}

static inline void *last_input(const trial *t) {
    return t->inputs[t->input_count - 1].data;
}

// Whole numbers from `low` to `high`, so that many are equal.
static inline const ulna_tensor *draw_whole(trial *t, ulna_type type, ulna_shape shape, int32_t low,
                                            int32_t high) {
    const ulna_tensor *x = draw_input(t, &(ulna_tensor_info){type, shape});
    for (size_t i = 0, count = ulna_tensor_count(x); i < count; i++) {
        set_number(type, last_input(t), i, draw(t, low, high));
    }
    return x;
}

// Puts NaN, the infinities and the two zeros here and there in the last input, if it is of floats.
static inline void add_special_values(trial *t, const ulna_tensor *x) {
    static const double values[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0};
    const int32_t count = (int32_t)ulna_tensor_count(x);
    const bool has_them = count && (x->type == ULNA_FLOAT32 || x->type == ULNA_FLOAT64);
    for (size_t i = 0; has_them && i < sizeof values / sizeof *values; i++) {
        set_number(x->type, last_input(t), (size_t)draw(t, 0, count - 1), values[i]);
    }
}

#endif
