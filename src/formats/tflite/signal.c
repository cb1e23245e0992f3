// The Fourier transform, and the parts of complex numbers.
#include "formats/tflite/mapping.h"

static void map_rfft2d(ulna_tflite_op *op) {
    ulna_network *network = op->network;
    const ulna_tensor *lengths[2] = {NULL};
    ulna_add_split(network, NULL, op->inputs[1], NULL, 0, lengths, 2);
    const ulna_tensor *y = UNSQUEEZE(op, op->inputs[0], -1);
    y = ulna_add_dft(network, NULL, y, NULL, lengths[1], &(ulna_dft_desc){.one_sided = true});
    // TensorFlow writes its one-dimensional transform as one with a single row.
    const bool is_one_row = dim_of(y, -3) == 1 && lengths[0]->data && count_of(lengths[0]) == 1 &&
                            lengths[0]->type == ULNA_INT32 && ulna_parameter_at(lengths[0], 0) == 1;
    if (!is_one_row) {
        y = ulna_add_dft(network, NULL, y, INTEGERS(op, -3), lengths[0], NULL);
    }
    op->outputs[0] = ulna_add_bitcast(network, NULL, y, ULNA_COMPLEX64, NULL);
}

// The input, with a last axis for its two parts.
static const ulna_tensor *parts(ulna_tflite_op *op) {
    if (op->inputs[0]->type != ULNA_COMPLEX64) {
        REJECT(op, "its input must be complex64, not %s", ulna_type_name(op->inputs[0]->type));
    }
    return ulna_add_bitcast(op->network, NULL, op->inputs[0], ULNA_FLOAT32, NULL);
}

// The variant is the part's place.
static void map_part(ulna_tflite_op *op) {
    op->outputs[0] = gather(op, parts(op), integer(op, op->variant), -1);
}

// In float64, since the square of a float32 need not be one.
static void map_complex_abs(ulna_tflite_op *op) {
    const ulna_tensor *squares = unary(op, ULNA_SQUARE, cast(op, parts(op), ULNA_FLOAT64));
    const ulna_tensor *sum = reduce(op, ULNA_REDUCE_SUM, squares, INTEGERS(op, -1), false);
    op->outputs[0] = cast(op, unary(op, ULNA_SQRT, sum), ULNA_FLOAT32);
}

const ulna_tflite_mapping ulna_tflite_signal[] = {
    {"RFFT2D", map_rfft2d, 2, 1},
    {"REAL", map_part, 1, 1, 0},
    {"IMAG", map_part, 1, 1, 1},
    {"COMPLEX_ABS", map_complex_abs, 1, 1},
    {0},
};
