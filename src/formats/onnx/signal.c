// Fourier transforms, and the windows that go with them.
#include "formats/onnx/mapping.h"

#include <math.h>

static const ulna_tensor *integer(ulna_network *network, int64_t value) {
    return ulna_add_integers(network, &value, 1);
}

static const ulna_tensor *as_int64(ulna_network *network, const ulna_tensor *x) {
    return ulna_add_cast(network, NULL, x, ULNA_INT64);
}

static const ulna_tensor *as_column(ulna_network *network, const ulna_tensor *x) {
    return ulna_add_unsqueeze(network, NULL, x, integer(network, -1));
}

static const ulna_tensor *count_to(ulna_network *network, const ulna_tensor *limit) {
    return ulna_add_range(network, NULL, integer(network, 0), limit, integer(network, 1));
}

static const ulna_tensor *size_of(ulna_network *network, const ulna_tensor *x, int64_t axis) {
    const ulna_tensor *shape = ulna_add_shape(network, NULL, x, ULNA_INT64);
    return ulna_add_gather(network, NULL, shape, integer(network, axis), NULL);
}

static const ulna_tensor *map_dft(ulna_onnx_node *node) {
    const ulna_dft_desc desc = {ulna_onnx_int(node, "inverse", 0) != 0,
                                ulna_onnx_int(node, "onesided", 0) != 0};
    const ulna_tensor *axis =
        node->opset < 20 ? integer(node->network, ulna_onnx_int(node, "axis", 1)) : node->inputs[2];
    return ulna_add_dft(node->network, NULL, node->inputs[0], axis, node->inputs[1], &desc);
}

// Gathers the frames, weighs them by the window, and transforms each.
static const ulna_tensor *map_stft(ulna_onnx_node *node) {
    ulna_network *network = node->network;
    const ulna_tensor *signal = node->inputs[0];
    const ulna_tensor *window = node->inputs[2];
    if (!window && !node->inputs[3]) {
        return ULNA_ONNX_INVALID(node, "it needs a window or a frame_length");
    }
    if (signal->shape.rank == 2) { // as PyTorch exports a real signal
        signal = as_column(network, signal);
    }
    const ulna_tensor *length =
        node->inputs[3] ? as_int64(network, node->inputs[3]) : size_of(network, window, 0);
    const ulna_tensor *last =
        ulna_add_binary(network, NULL, ULNA_SUB, size_of(network, signal, 1), length);
    const ulna_tensor *end = ulna_add_binary(network, NULL, ULNA_ADD, last, integer(network, 1));
    const ulna_tensor *step = as_int64(network, node->inputs[1]);
    const ulna_tensor *starts =
        as_column(network, ulna_add_range(network, NULL, integer(network, 0), end, step));
    const ulna_tensor *samples =
        ulna_add_binary(network, NULL, ULNA_ADD, starts, count_to(network, length));
    const ulna_tensor *frames =
        ulna_add_gather(network, NULL, signal, samples, &(ulna_gather_desc){.axis = 1});
    if (window) {
        frames = ulna_add_binary(network, NULL, ULNA_MUL, frames, as_column(network, window));
    }
    const ulna_dft_desc desc = {.one_sided = ulna_onnx_int(node, "onesided", 1) != 0};
    return ulna_add_dft(network, NULL, frames, NULL, NULL, &desc);
}

static const ulna_tensor *linear(ulna_network *network, const ulna_tensor *x, float factor,
                                 float offset) {
    return ulna_add_unary(network, NULL, x, &(ulna_unary_desc){ULNA_LINEAR, factor, offset});
}

enum { HANN, HAMMING, BLACKMAN };

// The sum over k of coefficient k times cos(2 pi k n / period).
static const ulna_tensor *map_window(ulna_onnx_node *node) {
    static const float coefficients[][3] = {[HANN] = {0.5F, -0.5F},
                                            [HAMMING] = {25.0F / 46, -21.0F / 46},
                                            [BLACKMAN] = {0.42F, -0.5F, 0.08F}};
    const float *terms = coefficients[node->variant];
    ulna_network *network = node->network;
    const ulna_tensor *size = as_int64(network, node->inputs[0]);
    const ulna_tensor *period = linear(network, ulna_add_cast(network, NULL, size, ULNA_FLOAT64), 1,
                                       ulna_onnx_int(node, "periodic", 1) ? 0 : -1);
    const ulna_tensor *places = ulna_add_cast(network, NULL, count_to(network, size), ULNA_FLOAT64);
    const ulna_tensor *turns = ulna_add_binary(network, NULL, ULNA_DIV, places, period);
    const ulna_tensor *sum = linear(network, places, 0, terms[0]);
    for (int k = 1; k < 3 && terms[k] != 0; k++) {
        const ulna_tensor *angles = linear(network, turns, (float)(2 * M_PI * k), 0);
        const ulna_tensor *wave =
            ulna_add_unary(network, NULL, angles, &(ulna_unary_desc){ULNA_COS});
        sum = ulna_add_binary(network, NULL, ULNA_ADD, sum, linear(network, wave, terms[k], 0));
    }
    return ulna_add_cast(network, NULL, sum, ulna_onnx_type(node, "output_datatype", ULNA_FLOAT32));
}

const ulna_onnx_mapping ulna_onnx_signal[] = {
    {"BlackmanWindow", map_window, 1, 1, BLACKMAN},
    {"DFT", map_dft, 1, 3},
    {"HammingWindow", map_window, 1, 1, HAMMING},
    {"HannWindow", map_window, 1, 1, HANN},
    {"STFT", map_stft, 2, 4},
    {0},
};
