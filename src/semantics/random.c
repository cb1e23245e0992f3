// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and the Box-Muller transform. The loops over
// lanes have fixed lengths and no branches, so that compilers vectorise them.
#include "semantics/random.h"

#include "base/half.h"
#include "base/sizes.h"

#include <math.h>
#include <string.h>

enum { WORDS = 4, LANES = ULNA_RANDOM_BATCH / WORDS, ROUNDS = 10, FRACTION_BITS = 23 };

#define FRACTION_MASK ((1U << FRACTION_BITS) - 1)
#define LEAST_UNIFORM 1e-7 // whose logarithm is taken

// Each lane is the generator's block for one value of the counter.
typedef struct blocks {
    uint32_t words[WORDS][LANES];
} blocks;

// `counter` is a multiple of LANES.
static void philox(const int64_t key[2], uint64_t counter, blocks *made) {
    for (uint32_t lane = 0; lane < LANES; lane++) {
        made->words[0][lane] = (uint32_t)counter + lane;
        made->words[1][lane] = (uint32_t)(counter >> 32);
        made->words[2][lane] = (uint32_t)key[1];
        made->words[3][lane] = (uint32_t)((uint64_t)key[1] >> 32);
    }
    uint32_t low_key = (uint32_t)key[0];
    uint32_t high_key = (uint32_t)((uint64_t)key[0] >> 32);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            const uint64_t first = (uint64_t)made->words[0][lane] * 0xD2511F53U;
            const uint64_t second = (uint64_t)made->words[2][lane] * 0xCD9E8D57U;
            made->words[0][lane] = (uint32_t)(second >> 32) ^ made->words[1][lane] ^ low_key;
            made->words[1][lane] = (uint32_t)second;
            made->words[2][lane] = (uint32_t)(first >> 32) ^ made->words[3][lane] ^ high_key;
            made->words[3][lane] = (uint32_t)first;
        }
        low_key += 0x9E3779B9U;
        high_key += 0xBB67AE85U;
    }
}

static inline float uniform_float(uint32_t word) {
    return (float)(int32_t)(word & FRACTION_MASK) * 0x1p-23F;
}

// Of a positive, normal number: with a mantissa m from sqrt(1/2) to sqrt(2), log(m) is the series
// of 2 atanh((m - 1) / (m + 1)).
static inline float logarithm(float x) {
    const uint32_t root_of_half = 0x3F3504F3;
    const uint32_t above = ulna_float_bits(x) - root_of_half;
    const float mantissa = ulna_bits_float((above & FRACTION_MASK) + root_of_half);
    const float s = (mantissa - 1) / (mantissa + 1);
    const float z = s * s;
    const float series =
        2 + (z * ((2.0F / 3) + (z * ((2.0F / 5) + (z * ((2.0F / 7) + (z * (2.0F / 9))))))));
    return ((float)((int32_t)above >> FRACTION_BITS) * (float)M_LN2) + (s * series);
}

// The sine of the word's fraction of a turn. The nearest half turn gives the sign, and what is left
// is within a quarter turn, where Taylor's series to the 11th power is off by less than 6e-8.
static inline float sine(uint32_t word) {
    const uint32_t half = 1U << (FRACTION_BITS - 1);
    const uint32_t shifted = word + (half / 2);
    const int32_t rest = (int32_t)(shifted & (half - 1)) - (int32_t)(half / 2);
    const float x = (float)rest * (float)(2 * M_PI * 0x1p-23);
    const float z = x * x;
    const float tail = (1.0F / 5040) - (z * ((1.0F / 362880) - (z * (1 / 39916800.0F))));
    const float series = 1 - (z * ((1.0F / 6) - (z * ((1.0F / 120) - (z * tail)))));
    return ulna_bits_float(ulna_float_bits(x * series) ^
                           ((shifted & half) << (32 - FRACTION_BITS)));
}

static void make_floats(const blocks *from, ulna_distribution distribution,
                        float numbers[ULNA_RANDOM_BATCH]) {
    const uint32_t quarter_turn = 1U << (FRACTION_BITS - 2);
    float by_word[WORDS][LANES];
    for (size_t word = 0; distribution != ULNA_DISTRIBUTION_NORMAL && word < WORDS; word++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            by_word[word][lane] = uniform_float(from->words[word][lane]);
        }
    }
    for (size_t word = 0; distribution == ULNA_DISTRIBUTION_NORMAL && word < WORDS; word += 2) {
        for (size_t lane = 0; lane < LANES; lane++) {
            const uint32_t bits = ulna_float_bits(uniform_float(from->words[word][lane]));
            const uint32_t least = bits ? 0 : ulna_float_bits((float)LEAST_UNIFORM);
            const float radius = sqrtf(-2 * logarithm(ulna_bits_float(bits | least)));
            const uint32_t angle = from->words[word + 1][lane];
            by_word[word][lane] = radius * sine(angle);
            by_word[word + 1][lane] = radius * sine(angle + quarter_turn);
        }
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        numbers[WORDS * lane] = by_word[0][lane];
        numbers[(WORDS * lane) + 1] = by_word[1][lane];
        numbers[(WORDS * lane) + 2] = by_word[2][lane];
        numbers[(WORDS * lane) + 3] = by_word[3][lane];
    }
}

static double uniform_double(uint32_t high, uint32_t low) {
    return (double)(((int64_t)(high & 0xFFFFFU) << 32) | low) * 0x1p-52;
}

static void make_doubles(const blocks *from, ulna_distribution distribution,
                         double numbers[ULNA_RANDOM_BATCH / 2]) {
    for (size_t lane = 0; lane < LANES; lane++) {
        double *pair = &numbers[2 * lane];
        pair[0] = uniform_double(from->words[0][lane], from->words[1][lane]);
        pair[1] = uniform_double(from->words[2][lane], from->words[3][lane]);
        if (distribution == ULNA_DISTRIBUTION_NORMAL) {
            const double radius = sqrt(-2 * log(fmax(pair[0], LEAST_UNIFORM)));
            const double angle = 2 * M_PI * pair[1];
            pair[0] = radius * sin(angle);
            pair[1] = radius * cos(angle);
        }
    }
}

void ulna_draw_random(const ulna_random_desc *desc, const int64_t key[2], size_t first,
                      size_t count, void *numbers) {
    union {
        float floats[ULNA_RANDOM_BATCH];
        double doubles[ULNA_RANDOM_BATCH / 2];
    } batch;
    const size_t size = desc->type == ULNA_FLOAT64 ? sizeof(double) : sizeof(float);
    const size_t bytes = count * size;
    uint64_t counter = (uint64_t)first * size / sizeof(uint32_t[WORDS]);
    for (size_t done = 0; done < bytes; done += sizeof batch, counter += LANES) {
        blocks made;
        philox(key, counter, &made);
        if (desc->type == ULNA_FLOAT64) {
            make_doubles(&made, desc->distribution, batch.doubles);
        } else {
            make_floats(&made, desc->distribution, batch.floats);
        }
        memcpy((char *)numbers + done, &batch, ulna_min_size(sizeof batch, bytes - done));
    }
}
