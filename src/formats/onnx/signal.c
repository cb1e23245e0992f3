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

// The spectrum's bin for each band's start, and for two more: a band peaks where the next starts.
// Equal steps in mels are equal ratios of 700 Hz plus the frequency.
static const ulna_tensor *mel_corners(ulna_onnx_node *node) {
    const ulna_tensor *given[5];
    for (size_t i = 0; i < 5; i++) {
        given[i] = number_input(node, i, ULNA_FLOAT64);
    }
    const ulna_tensor *count = with_number(node, ULNA_ADD, given[MEL_BANDS], 2);
    const ulna_tensor *places =
        count_to(node, with_number(node, ULNA_ADD, number_input(node, MEL_BANDS, ULNA_INT64), 2));
    const ulna_tensor *shares = binary(node, ULNA_DIV, cast(node, places, ULNA_FLOAT64), count);
    const ulna_tensor *low = with_number(node, ULNA_ADD, given[MEL_LOW_HERTZ], 700);
    const ulna_tensor *ratio =
        binary(node, ULNA_DIV, with_number(node, ULNA_ADD, given[MEL_HIGH_HERTZ], 700), low);
    const ulna_tensor *raised = binary(node, ULNA_MUL, low, binary(node, ULNA_POW, ratio, shares));
    const ulna_tensor *hertz = with_number(node, ULNA_SUB, raised, 700);
    const ulna_tensor *scaled =
        binary(node, ULNA_MUL, hertz, with_number(node, ULNA_ADD, given[MEL_DFT_LENGTH], 1));
    return binary(node, ULNA_FLOOR_DIV, scaled, given[MEL_SAMPLE_RATE]);
}

// One side of each triangle, which rises or falls over at least one bin.
static const ulna_tensor *mel_side(ulna_onnx_node *node, const ulna_tensor *bins,
                                   const ulna_tensor *peaks, const ulna_tensor *feet, bool rises) {
    const ulna_tensor *run = with_number(node, rises ? ULNA_MAX : ULNA_MIN,
                                         binary(node, ULNA_SUB, peaks, feet), rises ? 1 : -1);
    const ulna_tensor *foot = binary(node, ULNA_SUB, peaks, run);
    const ulna_tensor *distance = binary(node, ULNA_SUB, rises ? bins : foot, rises ? foot : bins);
    return binary(node, ULNA_DIV, distance, unary(node, ULNA_ABS, run));
}

// Each weight is one quotient of whole numbers, so float32 rounds it no more than its output must.
static const ulna_tensor *map_mel_weight_matrix(ulna_onnx_node *node) {
    const bool is_wide = ulna_onnx_type(node, "output_datatype", ULNA_FLOAT32) == ULNA_FLOAT64;
    const ulna_type type = is_wide ? ULNA_FLOAT64 : ULNA_FLOAT32;
    const ulna_tensor *half =
        with_number(node, ULNA_DIV, number_input(node, MEL_DFT_LENGTH, ULNA_INT64), 2);
    const ulna_tensor *row = count_to(node, with_number(node, ULNA_ADD, half, 1));
    const ulna_tensor *bins = UNSQUEEZE(node, cast(node, row, type), -1);
    const ulna_tensor *corners = cast(node, mel_corners(node), type);
    const ulna_tensor *starts = sublist(node, corners, 0, -2);
    const ulna_tensor *peaks = sublist(node, corners, 1, -1);
    const ulna_tensor *ends = sublist(node, corners, 2, TO_END);
    const ulna_tensor *height = binary(node, ULNA_MIN, mel_side(node, bins, peaks, starts, true),
                                       mel_side(node, bins, peaks, ends, false));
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
