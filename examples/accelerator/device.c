// What the hardware would do: run one instruction.
#include "npu.h"

#include <math.h>

// One element of a convolution. docs/arithmetic.md has the formula.
static uint8_t convolve_at(const instruction *op, const channel *channels, const uint8_t *image,
                           const int64_t corner[2], int64_t output) {
    const int64_t *sizes = op->x.sizes;
    const int64_t depth = sizes[3] / op->groups;
    const int16_t *weights = (const int16_t *)(channels + op->y.sizes[3]);
    weights += output * op->taps[0] * op->taps[1] * depth;
    image += output / (op->y.sizes[3] / op->groups) * depth;
    int64_t sum = channels[output].bias;
    for (int64_t i = 0, row = corner[0]; i < op->taps[0]; i++, row += op->dilations[0]) {
        for (int64_t j = 0, column = corner[1]; j < op->taps[1]; j++, column += op->dilations[1]) {
            const bool is_inside = row >= 0 && row < sizes[1] && column >= 0 && column < sizes[2];
            const int64_t pixel = ((row * sizes[2]) + column) * sizes[3];
            for (int64_t c = 0; is_inside && c < depth; c++) {
                sum += ((image[pixel + c] ^ op->x.flip) - op->x.zero_point) * weights[c];
            }
            weights += depth;
        }
    }
    const float stored = rintf((float)sum * channels[output].factor) + (float)op->y.zero_point;
    return (uint8_t)((int32_t)fminf(fmaxf(stored, 0), 255) ^ op->y.flip);
}

void execute(const instruction *op, const void *data, const uint8_t *x, uint8_t *y) {
    const int64_t *sizes = op->y.sizes;
    for (int64_t i = 0; op->code == LOOK_UP && i < op->y.count; i++) {
        y[i] = ((const uint8_t *)data)[x[i]];
    }
    for (int64_t pixel = 0; op->code == CONVOLVE && pixel * sizes[3] < op->y.count; pixel++) {
        const uint8_t *image = x + (pixel / (sizes[1] * sizes[2]) * (op->x.count / sizes[0]));
        const int64_t corner[] = {(pixel / sizes[2] % sizes[1] * op->strides[0]) - op->pads[0],
                                  (pixel % sizes[2] * op->strides[1]) - op->pads[1]};
        for (int64_t output = 0; output < sizes[3]; output++) {
            *y++ = convolve_at(op, data, image, corner, output);
        }
    }
}
