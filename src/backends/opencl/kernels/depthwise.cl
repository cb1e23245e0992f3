// Depthwise convolution. A work-item makes ROWS by COLUMNS pixels of LANES channels, and reads each
// input pixel that they share once. A dilated axis has tiles of one. Weights are [tap][channel].
// The host also defines TAPS_Y, TAPS_X, and the strides within a tile, STRIDE_Y and STRIDE_X.
#include "depthwise.h"
#include "sums.cl"

#define INPUT_ROWS ((ROWS - 1) * STRIDE_Y + TAPS_Y)
#define INPUT_COLUMNS ((COLUMNS - 1) * STRIDE_X + TAPS_X)

// Adds one row of taps over one row of input.
static inline void add_row(const depthwise_parameters *p, global const char *weights, int first_tap,
                           const sums *inputs, sums *found) {
#pragma unroll
    for (int tap = 0; tap < TAPS_X; tap++) {
        const sums weight = WEIGHTS(LANES, weights, first_tap + tap * p->weight_stride);
#pragma unroll
        for (int column = 0; column < COLUMNS; column++) {
            found[column] = MULTIPLY_ADD(inputs[column * STRIDE_X + tap], weight, found[column]);
        }
    }
}

kernel void depthwise(const depthwise_parameters p, TENSOR(input), TENSOR(weights), TENSOR(bias),
                      EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    int image = get_global_id(0);
    const int channel = peel(&image, p.channel_tiles) * LANES;
    const int first_column = peel(&image, p.column_tiles) * COLUMNS;
    const int first_row = peel(&image, p.row_tiles) * ROWS;
    if (image >= p.images) {
        return;
    }

    sums found[ROWS][COLUMNS] = {{0}};
#pragma unroll
    for (int i = 0; i < INPUT_ROWS; i++) {
        const int y = first_row * p.y.stride + i * p.y.dilation - p.y.pad;
        sums inputs[INPUT_COLUMNS];
#pragma unroll
        for (int j = 0; j < INPUT_COLUMNS; j++) {
            const int x = first_column * p.x.stride + j * p.x.dilation - p.x.pad;
            const uint pixel = ((uint)image * p.y.input + y) * p.x.input + x;
            inputs[j] = INPUT_IF(is_within(y, p.y.input) & is_within(x, p.x.input), LANES,
                                 AT(input), pixel * p.channels + channel, p.zero_point);
        }
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            const int tap_y = i - row * STRIDE_Y;
            if (is_within(tap_y, TAPS_Y)) {
                add_row(&p, AT(weights), tap_y * TAPS_X * p.weight_stride + channel, inputs,
                        found[row]);
            }
        }
    }

#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        // Outside the branch, so that the bias is loaded once.
        const reals result =
            add_bias(found[i / COLUMNS][i % COLUMNS], AT(bias), channel, p.bias_count);
        const int y = first_row + i / COLUMNS;
        const int x = first_column + i % COLUMNS;
        if (y < p.y.output.value && x < p.x.output.value) {
            const int pixel = (image * p.y.output.value + y) * p.x.output.value + x;
            store_results(&last, result, pixel * p.channels + channel);
        }
    }
}
