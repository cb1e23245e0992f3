// Functions of dense arrays of any length and plain type, over the kernels of maps.
#ifndef ULNA_CPU_OPS_MAPS_H
#define ULNA_CPU_OPS_MAPS_H

#include "backends/cpu/implementation.h"

// Whether an element is one number in whole bytes.
static inline bool cpu_is_plain_type(ulna_type type) {
    return ulna_type_bits(type) >= 8 && type != ULNA_COMPLEX64;
}

static inline bool cpu_is_half(ulna_type type) {
    return type == ULNA_FLOAT16 || type == ULNA_BFLOAT16;
}

// The next type that holds all of this one's values. Those of 64 bits stay as they are.
ulna_type ulna_cpu_wider_type(ulna_type type);

// The bytes of an element of each input of a map, or 0 where it has none, and of its output.
typedef struct cpu_map_sizes {
    size_t inputs[3], output;
} cpu_map_sizes;

// Touches nothing past the last element. Returns how many elements, from the first, the kernel
// took.
size_t ulna_cpu_map(cpu_map_kernel *kernel, const cpu_map *map, cpu_map_sizes sizes);

// As a Cast layer does. `y` may be `x` if their elements are as large.
void ulna_cpu_cast_elements(const cpu_kernels *kernels, ulna_type from, const void *x, ulna_type to,
                            void *y, size_t count);

// The type of a tensor's keys, or 0 if it has none: int32 or int64 numbers in its elements' order.
ulna_type ulna_cpu_key_type(const ulna_tensor *x);

void ulna_cpu_make_keys(const cpu_kernels *kernels, cpu_order order, ulna_type type, const void *x,
                        void *keys, size_t count);

// Both are for int32 and int64.
static inline int64_t cpu_integer_at(ulna_type type, const void *integers, size_t index) {
    return type == ULNA_INT32 ? ((const int32_t *)integers)[index]
                              : ((const int64_t *)integers)[index];
}

static inline void cpu_store_integer(const ulna_tensor *y, size_t index, int64_t value) {
    if (y->type == ULNA_INT32) {
        ((int32_t *)y->data)[index] = (int32_t)value;
    } else {
        ((int64_t *)y->data)[index] = value;
    }
}

#endif
