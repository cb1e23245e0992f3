// Fourier transforms on `cpu`.
#include "backends/cpu/harness.h"

// Forward and inverse, one-sided or not, cut or padded, along an inner or an outer axis.
static const ulna_tensor *dft(trial *t) {
    static const int32_t lengths[] = {1, 2, 3, 4, 8, 12, 30, 31, 49, 64, 400};
    const int32_t length = t->large ? 1024 : lengths[t->round % 11];
    const ulna_dft_desc desc = {!t->large && draw_flag(t), draw_flag(t)};
    const int32_t parts = desc.one_sided && !desc.inverse ? 1 : draw(t, 1, 2);
    const int32_t axis = t->large ? 1 : draw(t, 0, 1);
    const int32_t size = draw_flag(t) ? length : draw(t, 1, length + 3);
    const int32_t others = draw_size(t, 20, 200);
    const ulna_tensor *x =
        draw_input(t, INFO(ULNA_FLOAT32, axis ? others : size, axis ? size : others, parts));
    const ulna_tensor_info scalar = {ULNA_INT32};
    return ulna_add_dft(
        t->network, NULL, x, ulna_add_constant(t->network, NULL, &scalar, &axis, sizeof axis),
        ulna_add_constant(t->network, NULL, &scalar, &length, sizeof length), &desc);
}

// Of real or complex frames, which are cut or padded.
static const ulna_tensor *windowed_dft(trial *t) {
    const int32_t size = t->large ? 400 : draw(t, 2, 24);
    const int32_t length = draw_flag(t) ? size : 16;
    const ulna_dft_desc desc = {!t->large && draw_flag(t), draw_flag(t)};
    const int32_t parts = desc.one_sided && !desc.inverse ? 1 : draw(t, 1, 2);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_FLOAT32, draw_size(t, 20, 200), size, parts));
    const ulna_tensor *window =
        (draw_flag(t) ? draw_input : draw_constant)(t, INFO(ULNA_FLOAT32, size, 1));
    t->steps = 1;
    return ulna_add_dft(t->network, NULL, ulna_add_binary(t->network, NULL, ULNA_MUL, x, window),
                        NULL,
                        ulna_add_constant(t->network, NULL, &(ulna_tensor_info){ULNA_INT32},
                                          &length, sizeof length),
                        &desc);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {{"dft", dft, 44}, {"windowed_dft", windowed_dft, 24}};
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
