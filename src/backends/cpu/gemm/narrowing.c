#include "backends/cpu/gemm/narrowing.h"

#include "base/half.h"

#include <string.h>

// Most weights have all their digits, which the first piece shows.
enum { PIECE = 512 };

static bool fits_bfloat16(const float *floats, size_t count) {
    uint32_t all_bits = 0;
    for (size_t i = 0; i < count; i++) {
        all_bits |= ulna_float_bits(floats[i]);
    }
    return (uint16_t)all_bits == 0;
}

static bool fits_float16(const cpu_model *model, const float *floats, size_t count) {
    cpu_half halves[PIECE];
    float again[PIECE];
    model->kernels.from_floats(&(cpu_cast){(float *)floats, halves, count, ULNA_FLOAT16});
    model->kernels.to_floats(&(cpu_cast){again, halves, count, ULNA_FLOAT16});
    return memcmp((const char *)again, (const char *)floats, count * sizeof *floats) == 0;
}

static bool fits(const cpu_model *model, ulna_type type, const float *floats, size_t count) {
    bool all = true;
    for (size_t at = 0; all && at < count; at += PIECE) {
        const size_t piece = ulna_min_size(PIECE, count - at);
        all = type == ULNA_FLOAT16 ? fits_float16(model, floats + at, piece)
                                   : fits_bfloat16(floats + at, piece);
    }
    return all;
}

ulna_type ulna_cpu_narrowest_type(const cpu_model *model, const float *floats, size_t count) {
    if (fits(model, ULNA_BFLOAT16, floats, count)) {
        return ULNA_BFLOAT16;
    }
    // Portable code widens float16 one weight at a time, which takes longer than reading float32.
    const bool is_quick = strcmp(model->target, "portable") != 0;
    return is_quick && fits(model, ULNA_FLOAT16, floats, count) ? ULNA_FLOAT16 : ULNA_FLOAT32;
}
