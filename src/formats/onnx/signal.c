// Fourier transforms, and the windows and filter banks that go with them.
#include "formats/onnx/mapping.h"

#include <math.h>

static const ulna_tensor *number_input(ulna_onnx_node *node, size_t index, ulna_type type) {
    return cast(node, as_scalar(node, node->inputs[index]), type);
}

static const ulna_tensor *map_dft(ulna_onnx_node *node) {
    const ulna_dft_desc desc = {ulna_onnx_int(node, "inverse", 0) != 0,
                                ulna_onnx_int(node, "onesided", 0) != 0};
    const ulna_tensor *axis =
        node->opset < 20 ? integer(node, ulna_onnx_int(node, "axis", 1)) : node->inputs[2];
    return ulna_add_dft(node->network, NULL, node->inputs[0], axis, node->inputs[1], &desc);
}

// Gathers the frames, weighs them by the window, and transforms each.
static const ulna_tensor *map_stft(ulna_onnx_node *node) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    const ulna_tensor *signal = node->inputs[SIGNAL];
    const ulna_tensor *window = node->inputs[WINDOW];
    if (!window && !node->inputs[LENGTH]) {
        return REJECT(node, "it needs a window or a frame_length");
    }
    if (rank_of(signal) == 2) { // as PyTorch exports a real signal
        signal = UNSQUEEZE(node, signal, -1);
    }
    const ulna_tensor *length =
        node->inputs[LENGTH] ? number_input(node, LENGTH, ULNA_INT64) : length_of(node, window, 0);
    const ulna_tensor *last = binary(node, ULNA_SUB, length_of(node, signal, 1), length);
    const ulna_tensor *end = with_number(node, ULNA_ADD, last, 1);
    const ulna_tensor *step = number_input(node, STEP, ULNA_INT64);
    const ulna_tensor *starts = ulna_add_range(node->network, NULL, integer(node, 0), end, step);
    const ulna_tensor *samples =
        binary(node, ULNA_ADD, UNSQUEEZE(node, starts, -1), count_to(node, length));
    const ulna_tensor *frames = gather(node, signal, samples, 1);
    if (window) {
        frames = binary(node, ULNA_MUL, frames, UNSQUEEZE(node, window, -1));
    }
    const ulna_dft_desc desc = {.one_sided = ulna_onnx_int(node, "onesided", 1) != 0};
    return ulna_add_dft(node->network, NULL, frames, NULL, NULL, &desc);
}

static const ulna_tensor *as_output(ulna_onnx_node *node, const ulna_tensor *y) {
    const ulna_type type = ulna_onnx_type(node, "output_datatype", ULNA_FLOAT32);
    return ulna_add_cast(node->network, NULL, y, type);
}

enum { HANN, HAMMING, BLACKMAN };

// The sum over k of coefficient k times cos(2 pi k n / period).
static const ulna_tensor *map_window(ulna_onnx_node *node) {
    static const double coefficients[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    const double *terms = coefficients[node->variant];
    double given[3] = {0};
    if (node->variant == HAMMING && node->opset >= 29) {
        given[0] = ulna_onnx_float(node, "alpha", 0.54F);
        given[1] = -ulna_onnx_float(node, "beta", 0.46F);
        terms = given;
    }
    const ulna_tensor *size = number_input(node, 0, ULNA_INT64);
    const ulna_tensor *period = with_number(node, ULNA_SUB, cast(node, size, ULNA_FLOAT64),
                                            !ulna_onnx_int(node, "periodic", 1));
    const ulna_tensor *turns =
        binary(node, ULNA_DIV, cast(node, count_to(node, size), ULNA_FLOAT64), period);
    const ulna_tensor *sum = scalar(node, ULNA_FLOAT64, terms[0]);
    for (int k = 1; k < (node->variant == BLACKMAN ? 3 : 2); k++) {
        const ulna_tensor *wave =
            unary(node, ULNA_COS, with_number(node, ULNA_MUL, turns, 2 * M_PI * k));
        sum = binary(node, ULNA_ADD, sum, with_number(node, ULNA_MUL, wave, terms[k]));
    }
    return as_output(node, sum);
}

enum { MEL_BANDS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOW_HERTZ, MEL_HIGH_HERTZ };

// The spectrum's bin for each band's start (0), peak (1) or end (2). Equal steps in mels are equal
// ratios of 700 Hz plus the frequency.
static const ulna_tensor *mel_corners(ulna_onnx_node *node, int corner) {
    const ulna_tensor *given[5];
    for (size_t i = 0; i < 5; i++) {
        given[i] = number_input(node, i, ULNA_FLOAT64);
    }
    const ulna_tensor *bands = count_to(node, number_input(node, MEL_BANDS, ULNA_INT64));
    const ulna_tensor *places =
        with_number(node, ULNA_ADD, cast(node, bands, ULNA_FLOAT64), corner);
    const ulna_tensor *shares =
        binary(node, ULNA_DIV, places, with_number(node, ULNA_ADD, given[MEL_BANDS], 2));
    const ulna_tensor *low = with_number(node, ULNA_ADD, given[MEL_LOW_HERTZ], 700);
    const ulna_tensor *ratio =
        binary(node, ULNA_DIV, with_number(node, ULNA_ADD, given[MEL_HIGH_HERTZ], 700), low);
    const ulna_tensor *raised = binary(node, ULNA_MUL, low, binary(node, ULNA_POW, ratio, shares));
    const ulna_tensor *hertz = with_number(node, ULNA_SUB, raised, 700);
    const ulna_tensor *scaled =
        binary(node, ULNA_MUL, hertz, with_number(node, ULNA_ADD, given[MEL_DFT_LENGTH], 1));
    return binary(node, ULNA_FLOOR_DIV, scaled, given[MEL_SAMPLE_RATE]);
}

// (a - b) over the width of a triangle's side, which is at least one bin.
static const ulna_tensor *descent(ulna_onnx_node *node, const ulna_tensor *a, const ulna_tensor *b,
                                  const ulna_tensor *width) {
    const ulna_tensor *distance = binary(node, ULNA_SUB, a, b);
    return binary(node, ULNA_DIV, distance, with_number(node, ULNA_MAX, width, 1));
}

static const ulna_tensor *map_mel_weight_matrix(ulna_onnx_node *node) {
    const ulna_tensor *half =
        with_number(node, ULNA_DIV, number_input(node, MEL_DFT_LENGTH, ULNA_INT64), 2);
    const ulna_tensor *row = count_to(node, with_number(node, ULNA_ADD, half, 1));
    row = cast(node, row, ULNA_FLOAT64);
    const ulna_tensor *bins = UNSQUEEZE(node, row, -1);
    const ulna_tensor *peaks = mel_corners(node, 1);
    const ulna_tensor *before =
        descent(node, peaks, bins, binary(node, ULNA_SUB, peaks, mel_corners(node, 0)));
    const ulna_tensor *after =
        descent(node, bins, peaks, binary(node, ULNA_SUB, mel_corners(node, 2), peaks));
    const ulna_tensor *lost = binary(node, ULNA_MAX, before, after);
    const ulna_tensor *height = binary(node, ULNA_SUB, scalar(node, ULNA_FLOAT64, 1), lost);
    return as_output(node, unary(node, ULNA_RELU, height));
}

const ulna_onnx_mapping ulna_onnx_signal[] = {
    {"BlackmanWindow", map_window, 1, 1, BLACKMAN},
    {"DFT", map_dft, 1, 3},
    {"HammingWindow", map_window, 1, 1, HAMMING},
    {"HannWindow", map_window, 1, 1, HANN},
    {"MelWeightMatrix", map_mel_weight_matrix, 5, 5},
    {"STFT", map_stft, 2, 4},
    {0},
};
