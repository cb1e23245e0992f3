#include "reliability/subject.h"

#include "base/hash.h"
#include "support/layers.h"

#include <stdlib.h>

enum { CHANNELS = 16, MOST_VALUES = SUBJECT_SIZES * SUBJECT_SIZES * CHANNELS };

static float values[MOST_VALUES];

// Doubles a list until it has 100 elements or more.
static const ulna_tensor *add_loop(fixture *f, const ulna_tensor *list) {
    const ulna_while_desc desc = {ulna_network_create_body(f->network),
                                  ulna_network_create_body(f->network)};
    const ulna_tensor_info *info = INFO(ULNA_FLOAT32, ULNA_UNKNOWN);
    const ulna_tensor *x = ulna_add_input(desc.condition, ULNA_AUTO_ID, NULL, info);
    const ulna_tensor *length = ulna_add_shape(desc.condition, NULL, x, ULNA_INT64);
    ulna_add_output(desc.condition, ULNA_AUTO_ID, NULL,
                    ulna_add_binary(desc.condition, NULL, ULNA_LESS, length, INTEGERS(f, 100)));
    x = ulna_add_input(desc.body, ULNA_AUTO_ID, NULL, info);
    ulna_add_output(desc.body, ULNA_AUTO_ID, NULL,
                    ulna_add_concat(desc.body, NULL, (const ulna_tensor *[]){x, x}, 2, 0));
    ulna_add_while(f->network, NULL, &list, 1, &desc, &x, 1);
    return x;
}

void build_subject(fixture *f) {
    static const ulna_option cpu[] = {{"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 2}},
                                      {"cpu.spin_us", ULNA_OPTION_INTEGER, {.integer = 10}}};
    f->options = (ulna_model_options){.backend_options = cpu, .backend_option_count = 2};
    uint64_t seed = 1;
    for (size_t i = 0; i < MOST_VALUES; i++) {
        values[i] = random_float(&seed);
    }
    const ulna_tensor *x =
        fixture_input(f, INFO(ULNA_FLOAT32, 1, ULNA_UNKNOWN, ULNA_UNKNOWN, CHANNELS), NULL);
    const ulna_tensor *weights =
        fixture_constant(f, INFO(ULNA_FLOAT32, CHANNELS, 3, 3, CHANNELS), values);
    const ulna_conv_desc same = {.window.padding = ULNA_PADDING_SAME};
    const ulna_tensor *y = ulna_add_conv(f->network, NULL, x, weights, NULL, &same);
    y = ulna_add_reduce(f->network, NULL, binary(f, ULNA_ADD, x, y), INTEGERS(f, 0, 1, 2),
                        &(ulna_reduce_desc){ULNA_REDUCE_MEAN});
    fixture_output(f, ulna_add_non_zero(f->network, NULL, unary(f, NULL, y, ULNA_RELU)));
    fixture_output(f, add_loop(f, y));
}

uint64_t run_subject(ulna_session *session, size_t size) {
    const ulna_shape shape = ULNA_SHAPE(1, (int64_t)size + 1, ((int64_t)size / 2) + 1, CHANNELS);
    const size_t bytes = (size_t)ulna_shape_count(&shape) * sizeof *values;
    if (ulna_session_set_input(session, 0, values, bytes, &shape, NULL) ||
        ulna_session_run(session, NULL)) {
        return 0;
    }
    ulna_hash hash = {0};
    const ulna_tensor *output = NULL;
    for (size_t i = 0; (output = ulna_session_output(session, i)); i++) {
        ulna_hash_bytes(&hash, output->data, ulna_tensor_bytes(output));
    }
    return hash.low | 1;
}

size_t repeats(size_t few, size_t many) {
    return getenv("ULNA_LONG_TESTS") ? many : few;
}
