// Prints how many float32 multiply-adds a second one core can do: chains that never wait for memory
// or for each other, in the widest vectors of the machine that it is compiled on.
#include "os/clock.h"

#include <stdio.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

enum { CHAINS = 12, TURNS = 1000000, TRIES = 100 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double rate(void) {
    static volatile float source = 0.5F;
    const vector factor = (vector){0} + source;
    vector sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++) {
        sums[chain] = factor + (float)chain;
    }
    const uint64_t start = ulna_nanoseconds();
    for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++) {
            sums[chain] = (sums[chain] * factor) + factor;
        }
    }
    for (int chain = 0; chain < CHAINS; chain++) {
        source = sums[chain][0] / 2;
    }
    return 1e9 * LANES * CHAINS * TURNS / (double)(ulna_nanoseconds() - start);
}

int main(void) {
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        const double now = rate();
        best = now > best ? now : best;
    }
    printf("%.4g\n", best);
    return 0;
}
