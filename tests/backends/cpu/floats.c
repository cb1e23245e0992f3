#include "backends/cpu/floats.h"

const ulna_tensor *draw_floats(trial *t, bool is_constant, ulna_shape shape) {
    const ulna_tensor_info info = {ULNA_FLOAT32, shape};
    return is_constant ? draw_constant(t, &info) : draw_input(t, &info);
}

const ulna_tensor *draw_float_bias(trial *t, int64_t count) {
    return draw(t, 0, 3) ? draw_floats(t, true, *SHAPE(count)) : NULL;
}

const ulna_tensor *draw_activation(trial *t, const ulna_tensor *x) {
    static const ulna_unary_desc activations[] = {{ULNA_RELU},
                                                  {ULNA_CLAMP, -0.5F, 1.5F},
                                                  {ULNA_LEAKY_RELU, 0.2F},
                                                  {ULNA_HARD_SWISH},
                                                  {ULNA_SIGMOID},
                                                  {ULNA_SILU},
                                                  {ULNA_GELU},
                                                  {ULNA_GELU_TANH}};
    const int32_t choice = draw(t, 0, 9);
    if (choice == 8) {
        const ulna_tensor *slopes = draw_floats(t, true, *SHAPE(x->shape.dims[x->shape.rank - 1]));
        return ulna_add_binary(t->network, NULL, ULNA_PRELU, x, slopes);
    }
    // Functions with a small range turn the error of a large sum into a larger share.
    t->tolerance = 1e-4F;
    return choice == 9 ? x : ulna_add_unary(t->network, NULL, x, &activations[choice]);
}

const ulna_tensor *draw_epilogue(trial *t, const ulna_tensor *x) {
    const int32_t residual = draw(t, 0, 2);
    if (residual == 1) {
        x = ulna_add_binary(t->network, NULL, ULNA_ADD, draw_floats(t, false, x->shape), x);
    }
    x = draw_activation(t, x);
    if (residual == 2) {
        x = ulna_add_binary(t->network, NULL, ULNA_ADD, x, draw_floats(t, false, x->shape));
    }
    t->steps = 1;
    return x;
}
