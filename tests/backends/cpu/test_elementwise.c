// Float32 element-wise layers on `cpu`, alone and in chains.
#include "backends/cpu/harness.h"

#include <math.h>
#include <string.h>

static ulna_shape draw_shape(trial *t) {
    return *SHAPE(draw(t, 1, 3), draw_size(t, 5, 56), draw_size(t, 5, 56), draw_channels(t, 40));
}

// An input or constant that broadcasts to the shape.
static const ulna_tensor *draw_part(trial *t, const ulna_shape *whole, ulna_type type) {
    ulna_tensor_info info = {type, {draw(t, 0, 2) ? whole->rank : draw(t, 0, whole->rank)}};
    for (int32_t back = 1; back <= info.shape.rank; back++) {
        info.shape.dims[info.shape.rank - back] =
            draw(t, 0, 2) ? whole->dims[whole->rank - back] : 1;
    }
    return t->input_count && draw_flag(t) ? draw_constant(t, &info) : draw_input(t, &info);
}

static ulna_unary_desc unary_desc(ulna_unary_function function) {
    const bool has_beta = function == ULNA_CLAMP || function == ULNA_LINEAR ||
                          function == ULNA_SELU || function == ULNA_HARD_SIGMOID ||
                          function == ULNA_SCALED_TANH;
    const bool has_alpha = has_beta || function == ULNA_LEAKY_RELU || function == ULNA_ELU ||
                           function == ULNA_THRESHOLDED_RELU;
    return (ulna_unary_desc){function, has_alpha ? 0.3F : 0, has_beta ? 0.6F : 0};
}

// Each function over tiny, middling and large values, with NaN and 0 among them.
static const ulna_tensor *unary(trial *t) {
    const ulna_unary_function function = (ulna_unary_function)(1 + (t->round % ULNA_GELU_TANH));
    const float sizes[] = {4, 1e-5F, 100};
    const ulna_tensor *x =
        draw_input(t, INFO(ULNA_FLOAT32, draw(t, 40, 80) * (t->large ? 999 : 1)));
    float *values = t->inputs[0].data;
    for (size_t i = 0; i < ulna_tensor_count(x); i++) {
        values[i] *= sizes[t->round / ULNA_GELU_TANH % 3];
    }
    values[0] = NAN;
    values[1] = 0;
    const bool gives_floats = function != ULNA_NOT && function != ULNA_IS_NAN;
    const ulna_unary_desc desc = unary_desc(gives_floats ? function : ULNA_TANH);
    return ulna_add_unary(t->network, NULL, x, &desc);
}

static const ulna_tensor *binary(trial *t) {
    static const ulna_binary_function functions[] = {
        ULNA_ADD,   ULNA_SUB, ULNA_MUL, ULNA_DIV, ULNA_MIN, ULNA_MAX, ULNA_SQUARED_DIFFERENCE,
        ULNA_PRELU, ULNA_POW};
    const ulna_shape shape = draw_shape(t);
    const ulna_tensor *a = draw_part(t, &shape, ULNA_FLOAT32);
    const ulna_tensor *b = draw_part(t, &shape, ULNA_FLOAT32);
    *(float *)t->inputs[0].data = NAN;
    return ulna_add_binary(t->network, NULL, functions[t->round % 9], a, b);
}

static const ulna_tensor *chain(trial *t) {
    const ulna_tensor *first = draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, draw_shape(t)});
    const ulna_tensor *x = first;
    for (int32_t links = draw(t, 2, 4); links > 0; links--) {
        const int32_t choice = draw(t, 0, 3);
        if (choice == 0) {
            x = ulna_add_unary(t->network, NULL, x, &(ulna_unary_desc){ULNA_TANH});
            continue;
        }
        const ulna_tensor *other = choice == 1 ? first : draw_part(t, &x->shape, ULNA_FLOAT32);
        x = draw_flag(t) ? ulna_add_binary(t->network, NULL, ULNA_SUB, other, x)
                         : ulna_add_binary(t->network, NULL, ULNA_MUL, x, other);
    }
    t->steps = 1;
    return x;
}

// Up to 16 layers, which read any of the values before them.
static const ulna_tensor *expression(trial *t) {
    static const ulna_unary_function functions[] = {ULNA_SIN, ULNA_COS, ULNA_TANH};
    const ulna_tensor *values[17] = {
        draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, draw_shape(t)})};
    const int32_t links = draw(t, 5, 16);
    for (int32_t i = 0; i < links; i++) {
        const ulna_tensor *x = values[i];
        if (i % 2) {
            const ulna_unary_desc desc = {functions[draw(t, 0, 2)]};
            values[i + 1] = ulna_add_unary(t->network, NULL, x, &desc);
            continue;
        }
        const bool is_new = i == 0 || (t->input_count < 7 && draw_flag(t));
        const ulna_tensor *other =
            is_new ? draw_part(t, &x->shape, ULNA_FLOAT32) : values[draw(t, 0, i - 1)];
        values[i + 1] = ulna_add_binary(t->network, NULL, ULNA_ADD, other, x);
    }
    t->steps = 1;
    return values[links];
}

// A style's scale and shift for each channel, and then x + sin(alpha x)^2 / alpha.
static const ulna_tensor *snake(trial *t) {
    const int32_t channels = draw_channels(t, 128);
    const ulna_tensor_info *each = INFO(ULNA_FLOAT32, channels);
    ulna_network *n = t->network;
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, draw_size(t, 99, 4000), channels));
    x = ulna_add_binary(n, NULL, ULNA_MUL, draw_input(t, each), x);
    x = ulna_add_binary(n, NULL, ULNA_ADD, x, draw_input(t, each));
    const ulna_tensor *y = ulna_add_binary(n, NULL, ULNA_MUL, draw_constant(t, each), x);
    y = ulna_add_unary(n, NULL, y, &(ulna_unary_desc){ULNA_SIN});
    y = ulna_add_binary(n, NULL, ULNA_POW, y, ulna_add_float(n, 2));
    y = ulna_add_binary(n, NULL, ULNA_MUL, draw_constant(t, each), y);
    t->steps = 1;
    return ulna_add_binary(n, NULL, ULNA_ADD, x, y);
}

static const ulna_tensor *selection(trial *t) {
    const ulna_shape shape = draw_shape(t);
    const ulna_tensor *condition = draw_part(t, &shape, ULNA_BOOL);
    const ulna_tensor *a = draw_part(t, &shape, ULNA_FLOAT32);
    return ulna_add_select(t->network, NULL, condition, a, draw_part(t, &shape, ULNA_FLOAT32));
}

// Each function on each of its types, where the first elements are equal.
static const ulna_tensor *logic(trial *t) {
    static const ulna_binary_function functions[] = {
        ULNA_EQUAL, ULNA_NOT_EQUAL, ULNA_LESS, ULNA_LESS_EQUAL, ULNA_GREATER, ULNA_GREATER_EQUAL,
        ULNA_ADD,   ULNA_SUB,       ULNA_MUL,  ULNA_AND,        ULNA_OR};
    static const ulna_type types[] = {ULNA_INT32, ULNA_INT64, ULNA_FLOAT32};
    const ulna_binary_function function = functions[t->round % 11];
    const ulna_type type = function >= ULNA_AND ? ULNA_BOOL : types[t->round / 11 % 3];
    const ulna_shape shape = draw_shape(t);
    const ulna_tensor *a = draw_part(t, &shape, type);
    const ulna_tensor *b = draw_part(t, &shape, type);
    memcpy(t->inputs[0].data, b->is_constant ? b->data : t->inputs[1].data,
           ulna_type_bits(type) / 8);
    return ulna_add_binary(t->network, NULL, function, a, b);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"unary", unary, (size_t)3 * ULNA_GELU_TANH},
        {"binary", binary, 54},
        KERNEL_CASE(chain),
        KERNEL_CASE(expression),
        {"snake", snake, 8},
        KERNEL_CASE(selection),
        {"logic", logic, 66},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
