// Random numbers. With the file's seeds, a session's first run gives LiteRT's own.
#include "formats/random.h"
#include "formats/tflite/mapping.h"

// LiteRT keeps 32 bits of each seed.
static const ulna_tensor *new_key(ulna_tflite_op *op) {
    enum { SEED, SEED2 };
    const int64_t seeds[] = {(int32_t)ulna_flat_ulong(op->options, SEED),
                             (int32_t)ulna_flat_ulong(op->options, SEED2)};
    return ulna_import_random_key(op->network, seeds[0] || seeds[1] ? seeds : NULL);
}

// The variant is the distribution.
static void map_random(ulna_tflite_op *op) {
    const ulna_random_desc desc = {(ulna_distribution)op->variant, op->declared[0].type};
    op->outputs[0] = ulna_add_random(op->network, NULL, new_key(op), op->inputs[0], &desc);
}

static void map_multinomial(ulna_tflite_op *op) {
    const ulna_tensor *classes =
        ulna_add_multinomial(op->network, NULL, new_key(op), op->inputs[0], op->inputs[1]);
    op->outputs[0] = ulna_tflite_conform(op->network, classes, &op->declared[0]);
}

const ulna_tflite_mapping ulna_tflite_random[] = {
    {"RANDOM_UNIFORM", map_random, 1, 1, ULNA_DISTRIBUTION_UNIFORM},
    {"RANDOM_STANDARD_NORMAL", map_random, 1, 1, ULNA_DISTRIBUTION_NORMAL},
    {"MULTINOMIAL", map_multinomial, 2, 1},
    {0},
};
