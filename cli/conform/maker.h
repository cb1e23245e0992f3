// What the cases of `ulna conform` build their networks with: seeded choices, inputs and constants.
#ifndef CLI_CONFORM_MAKER_H
#define CLI_CONFORM_MAKER_H

#include "data/array.h"

#include <ulna/ulna.h>

typedef struct encoding {
    const char *name;
    ulna_type type;
    bool is_quantized;
    ulna_type weights; // a quantised type, or 0 for `type` itself
} encoding;

// The values that an input is fed: stored numbers, from `low` to `high`.
typedef struct value_range {
    double low, high;
    bool spoils_a_run; // in one run they are all above the range instead
} value_range;

enum { MOST_INPUTS = 16 };

typedef struct maker {
    ulna_network *network;
    const encoding *encoding;
    uint64_t random;
    int32_t variant; // from 0, for a case that has several
    bool is_open;    // some dimensions are left unknown; in a run they all have one size
    bool per_tensor; // quantised weights get one scale
    size_t input_count;
    value_range ranges[MOST_INPUTS];
} maker;

// A case adds layers, and returns an output for the network, or NULL if it has added its own. The
// builder may refuse what it asks for, which only means that this draw is not a test.
typedef struct test_case {
    const char *name;
    const ulna_tensor *(*make)(maker *m);
    int32_t variants;
    bool has_weights; // it is also tried with float inputs and quantised weights
    bool is_concurrent;
} test_case;

// Each list ends with a case that has no name.
extern const test_case arithmetic_cases[];
extern const test_case movement_cases[];
extern const test_case sequence_cases[];
extern const test_case statistics_cases[];
extern const test_case subgraph_cases[];

#define SHAPE(...) ((ulna_shape)ULNA_SHAPE(__VA_ARGS__))
#define LIST(m, ...)                                                                               \
    ulna_add_integers((m)->network, (int64_t[]){__VA_ARGS__},                                      \
                      sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

// From `low` to `high`, both included.
int32_t pick(maker *m, int32_t low, int32_t high);
bool coin(maker *m);
float pick_real(maker *m, float low, float high);

// As pick(), or unknown if the network is open.
int64_t open_size(maker *m, int32_t low, int32_t high);

// The first of several dimensions may be open, and the last is at times past any vector's width.
ulna_shape some_shape(maker *m, int32_t min_rank, int32_t max_rank);
int32_t some_axis(maker *m, const ulna_shape *shape); // negative half of the time

void fill_array(array *values, value_range range, uint64_t *random);

// These are in the case's encoding, with real values of about -2 to 2.
const ulna_tensor *input(maker *m, ulna_shape shape);
const ulna_tensor *operand(maker *m, ulna_shape shape); // a constant half of the time
const ulna_tensor *input_like(maker *m, const ulna_tensor *like, ulna_shape shape);

const ulna_tensor *plain_input(maker *m, ulna_type type, ulna_shape shape, value_range range);

// Nearly always constant, and sized so that sums of products stay near the inputs' range.
const ulna_tensor *weights(maker *m, ulna_shape shape, int32_t output_axis);
const ulna_tensor *bias(maker *m, int64_t count); // at times NULL

// Gives a quantised result a scale of its own.
const ulna_tensor *rescaled(maker *m, const ulna_tensor *y);

// Adds all but the first as outputs, and returns that.
const ulna_tensor *all_outputs(maker *m, const ulna_tensor *const *outputs, size_t count);

ulna_window some_window(maker *m);

#endif
