// Random numbers. Only a key changes from run to run: the layers that turn one into numbers are
// pure, and give the same numbers on every backend and with any number of threads.
#ifndef ULNA_OPS_RANDOM_H
#define ULNA_OPS_RANDOM_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_random_key_desc {
    int64_t stream[2]; // give each layer its own, unless they are to draw the same numbers
    // Every session gives the same series of keys, which starts with `stream` itself, until
    // ulna_session_set_seed() chooses another.
    bool repeatable;
} ulna_random_key_desc;

// An int64 [2] that is new in each run, and in each iteration of a loop. The session makes it.
static inline const ulna_tensor *ulna_add_random_key(ulna_network *network, const char *name,
                                                     const ulna_random_key_desc *desc) {
    return ulna_add_op(network, ULNA_OP_RANDOM_KEY, name, desc, sizeof *desc, NULL, 0);
}

typedef enum ulna_distribution {
    ULNA_DISTRIBUTION_UNIFORM = 0, // from 0 up to, but not including, 1
    ULNA_DISTRIBUTION_NORMAL = 1,  // mean 0 and variance 1
} ulna_distribution;

typedef struct ulna_random_desc {
    ulna_distribution distribution;
    ulna_type type; // float32 or float64; 0 means float32
} ulna_random_desc;

// Numbers of that `shape`, as TensorFlow makes them from Philox4x32-10: key[0] is its key, and
// key[1] the upper half of its counter.
static inline const ulna_tensor *ulna_add_random(ulna_network *network, const char *name,
                                                 const ulna_tensor *key, const ulna_tensor *shape,
                                                 const ulna_random_desc *desc) {
    const ulna_tensor *inputs[] = {key, shape};
    return ulna_add_op(network, ULNA_OP_RANDOM, name, desc, sizeof *desc, inputs, 2);
}

// Draws `count` (one integer) classes from each row of `logits`, [rows, classes], with the chances
// that their softmax gives, as int64 [rows, count]. A logit that is not finite has no chance, and a
// row of only those gives `classes`. Each draw takes one of the key's uniform float64 numbers.
static inline const ulna_tensor *ulna_add_multinomial(ulna_network *network, const char *name,
                                                      const ulna_tensor *key,
                                                      const ulna_tensor *logits,
                                                      const ulna_tensor *count) {
    const ulna_tensor *inputs[] = {key, logits, count};
    return ulna_add_op(network, ULNA_OP_MULTINOMIAL, name, NULL, 0, inputs, 3);
}

ULNA_END_DECLS

#endif
