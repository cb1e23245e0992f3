// Seeded sizes, values and tensors for the kernel harness.
#include "backends/cpu/harness.h"

#include "base/half.h"
#include "base/sizes.h"
#include "semantics/quantized.h"
#include "support/pages.h"

#include <stdlib.h>

int32_t draw(trial *t, int32_t low, int32_t high) {
    return low + (int32_t)random_below(&t->seed, (uint32_t)(high - low) + 1);
}

bool draw_flag(trial *t) {
    return draw(t, 0, 1);
}

int32_t draw_size(trial *t, int32_t small, int32_t large) {
    return t->large ? draw(t, large, large + (large / 8)) : draw(t, 1, small);
}

int32_t draw_channels(trial *t, int32_t large) {
    if (t->large) {
        return large;
    }
    if (draw(t, 0, 2)) {
        return draw(t, 1, 17);
    }
    const int32_t multiple = 8 * draw(t, 1, 10);
    return draw_flag(t) ? multiple : multiple + draw(t, -1, 1);
}

ulna_quantization draw_quantization(trial *t, ulna_type type, float scale) {
    const ulna_range range = ulna_type_range(type);
    ulna_quantization quantization = {.scale = scale * exp2f(random_float(&t->seed))};
    if (ulna_type_bits(type) <= 8) {
        quantization.zero_point = draw(t, (int32_t)range.min, (int32_t)range.max);
    }
    return quantization;
}

void draw_elements(trial *t, ulna_type type, void *data, size_t count) {
    if (!ulna_type_is_float(type)) {
        for (size_t i = 0; i < ulna_divide_up(count * ulna_type_bits(type), 8); i++) {
            ((uint8_t *)data)[i] = (uint8_t)draw(t, 0, type == ULNA_BOOL ? 1 : 255);
        }
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const float value = random_float(&t->seed);
        if (type == ULNA_FLOAT32) {
            ((float *)data)[i] = value;
        } else if (type == ULNA_FLOAT64) {
            ((double *)data)[i] = value;
        } else {
            ((uint16_t *)data)[i] =
                type == ULNA_FLOAT16 ? ulna_float_to_float16(value) : ulna_float_to_bfloat16(value);
        }
    }
}

static guarded draw_data(trial *t, const ulna_tensor_info *info) {
    const ulna_tensor sized = {.type = info->type, .shape = info->shape};
    const guarded memory = guarded_allocate(t, ulna_tensor_bytes(&sized));
    draw_elements(t, info->type, memory.data, ulna_tensor_count(&sized));
    return memory;
}

const ulna_tensor *draw_constant(trial *t, const ulna_tensor_info *info) {
    guarded memory = draw_data(t, info);
    const ulna_tensor *constant = fixture_constant(t->f, info, memory.data);
    guarded_release(&memory);
    return constant;
}

const ulna_tensor *draw_input(trial *t, const ulna_tensor_info *info) {
    assert_true(t->input_count < sizeof t->inputs / sizeof t->inputs[0]);
    t->shapes[t->input_count] = info->shape;
    t->inputs[t->input_count++] = draw_data(t, info);
    if (!t->hides_batch && !t->hides_rows) {
        return ulna_add_input(t->network, ULNA_AUTO_ID, NULL, info);
    }
    ulna_tensor_info open = *info;
    open.shape.dims[0] = ULNA_UNKNOWN;
    const ulna_tensor *input = ulna_add_input(t->network, ULNA_AUTO_ID, NULL, &open);
    if (t->hides_batch) {
        ulna_hint_shape(t->network, input, &info->shape);
    }
    return input;
}

guarded guarded_allocate(const trial *t, size_t size) {
    const size_t page = page_size();
    const size_t usable = ulna_round_up(size, page);
    const size_t mapped = usable + (2 * page);
    char *mapping = pages_reserve(mapped);
    assert_non_null(mapping);
    // qemu-user refuses an empty range.
    assert_true(!usable || pages_open(mapping + page, usable));
    return (guarded){mapping, mapped, mapping + page + (t->round % 2 ? 0 : usable - size), size};
}

void guarded_release(guarded *memory) {
    assert_true(pages_release(memory->mapping, memory->mapped));
}
