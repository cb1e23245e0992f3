// The fast Fourier transform in float64, with a signal in each lane. Stockham's form goes back and
// forth between two buffers, and so needs no reordering at the end.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"

typedef double vf64 __attribute__((vector_size(sizeof(vf32))));

typedef struct numbers {
    vf64 real, imaginary;
} numbers;

VEC_INLINE numbers plus(numbers a, numbers b) {
    return (numbers){a.real + b.real, a.imaginary + b.imaginary};
}

VEC_INLINE numbers minus(numbers a, numbers b) {
    return (numbers){a.real - b.real, a.imaginary - b.imaginary};
}

VEC_INLINE numbers turned(numbers a, cpu_root root) {
    return (numbers){(a.real * root.real) - (a.imaginary * root.imaginary),
                     (a.real * root.imaginary) + (a.imaginary * root.real)};
}

// One butterfly reads numbers that are `part` apart, and writes them `stride` apart, with the k-th
// turned by root `k * angle`.
typedef struct pass {
    const cpu_root *roots;
    size_t radix, part, stride;
} pass;

VEC_INLINE void butterfly_of_four(const pass *p, size_t angle, const numbers *x, numbers *y) {
    const numbers even_sum = plus(x[0], x[2 * p->part]);
    const numbers even_gap = minus(x[0], x[2 * p->part]);
    const numbers odd_sum = plus(x[p->part], x[3 * p->part]);
    const numbers odd_gap = minus(x[p->part], x[3 * p->part]);
    const numbers quarter_turned = {odd_gap.imaginary, -odd_gap.real};
    y[0] = plus(even_sum, odd_sum);
    y[p->stride] = turned(plus(even_gap, quarter_turned), p->roots[angle]);
    y[2 * p->stride] = turned(minus(even_sum, odd_sum), p->roots[2 * angle]);
    y[3 * p->stride] = turned(minus(even_gap, quarter_turned), p->roots[3 * angle]);
}

VEC_INLINE void butterfly(const pass *p, size_t angle, const numbers *x, numbers *y) {
    for (size_t k = 0; k < p->radix; k++) {
        numbers sum = x[0];
        for (size_t j = 1, power = k; j < p->radix; j++) {
            sum = plus(sum, turned(x[j * p->part], p->roots[power * p->part]));
            power += power + k < p->radix ? k : k - p->radix;
        }
        y[k * p->stride] = turned(sum, p->roots[k * angle]);
    }
}

static double *transform(const cpu_root *roots, size_t length, double *signals, double *spare) {
    numbers *from = (numbers *)signals;
    numbers *to = (numbers *)spare;
    for (pass p = {roots, .stride = 1}; p.stride < length; p.stride *= p.radix) {
        p.radix = cpu_first_radix(length / p.stride);
        p.part = length / p.radix;
        for (size_t angle = 0; angle < p.part; angle += p.stride) {
            for (size_t i = 0; i < p.stride; i++) {
                const numbers *x = from + angle + i;
                numbers *y = to + (angle * p.radix) + i;
                if (p.radix == 4) {
                    butterfly_of_four(&p, angle, x, y);
                } else {
                    butterfly(&p, angle, x, y);
                }
            }
        }
        numbers *const spent = from;
        from = to;
        to = spent;
    }
    return (double *)from;
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->fourier_lanes = sizeof(vf64) / sizeof(double);
    kernels->fourier = transform;
}
