// Moves the first and the last ops into the kernels that sample and store, where those can do them.
#include "backends/cpu/ops/preprocess/preprocess.h"

static bool is_byte(float value) {
    return value >= 0 && value <= UINT8_MAX;
}

// Whether the ops are sure to make numbers from 0 to 255 of others.
static bool stays_within_bytes(const cpu_pixel_ops *ops) {
    bool stays = true;
    for (const cpu_pixel_op *op = ops->items; op < ops->items + ops->count; op++) {
        stays &=
            op->work == CPU_PIXELS_REORDER || (op->work == CPU_PIXELS_PAD && is_byte(op->fill));
    }
    return stays;
}

// Sampling takes over a conversion of colours, and a floor before it, if they are all that there
// is. With bounded results, an axis that is not resized needs no care.
static void plan_colours(cpu_preprocessing *self) {
    const cpu_pixel_op *first = self->before.items;
    const cpu_pixel_op *mix = cpu_last_op_if(&self->before, CPU_PIXELS_MIX);
    bool can = mix && self->group_count <= 2 && mix <= first + 1 && self->source_channels == 3 &&
               mix->channels == 3 && mix->mixing.outputs == 3 && self->sampled_channels == 3 &&
               is_byte(mix->mixing.low) && is_byte(mix->mixing.high);
    for (size_t i = 0; can && i < 9; i++) { // so that no sum is NaN
        can = fabsf(mix->mixing.weights[i / 3][i % 3]) + fabsf(mix->mixing.biases[i / 3]) < 0x1p64F;
    }
    for (size_t i = 0; can && mix != first && i < 3; i++) {
        const float floor = first->binary.values[i] < 0 ? 0 : first->binary.values[i];
        can = first->work == CPU_PIXELS_BINARY && first->binary.function == ULNA_MAX &&
              is_byte(floor) && floor == floorf(floor);
        self->blending.floors[i][0] = self->blending.floors[i][1] = can ? (uint8_t)floor : 0;
    }
    if (can) {
        self->blending.mixing = &mix->mixing;
        self->before.count = 0;
    }
}

// If the last op is that arithmetic, takes it away and gives its constants times `sign`.
static bool take_last(cpu_preprocessing *self, ulna_binary_function function, float sign,
                      float *values) {
    const cpu_pixel_op *op = cpu_last_op_if(&self->after, CPU_PIXELS_BINARY);
    if (!op || op->binary.function != function || (op->binary.is_first && function == ULNA_SUB)) {
        return false;
    }
    for (size_t i = 0; i < op->channels; i++) {
        values[i] = sign * op->binary.values[i];
    }
    self->after.count--;
    self->store.scales = true;
    return true;
}

static void plan_store(cpu_preprocessing *self, const ulna_tensor *y) {
    cpu_pixel_ops *ops = &self->after;
    cpu_pixel_store *store = &self->store;
    *store = (cpu_pixel_store){.has_bytes = cpu_is_8_bits(y),
                               .is_bounded = true,
                               .offsets = {-0.0F, -0.0F, -0.0F, -0.0F},
                               .factors = {1, 1, 1, 1},
                               .rounding = cpu_stored_numbers(y),
                               .count = self->sizes[CPU_COLUMN]};
    if (store->has_bytes && cpu_last_op_if(ops, CPU_PIXELS_WIDEN) &&
        ops->items[ops->count - 2].work == CPU_PIXELS_QUANTIZE) {
        ops->count -= 2;
        store->scale = ops->items[ops->count].rounding.factor;
        store->rounding = ops->items[ops->count].rounding.encoding;
        store->is_bounded =
            store->scale == 1 && stays_within_bytes(&self->before) && stays_within_bytes(ops);
    }
    take_last(self, ULNA_MUL, 1, store->factors);
    if (!take_last(self, ULNA_SUB, -1, store->offsets)) {
        take_last(self, ULNA_ADD, 1, store->offsets);
    }
    const bool only_rounds = store->has_bytes && store->is_bounded && !store->scales &&
                             ops->count == (cpu_last_op_if(ops, CPU_PIXELS_PAD) != NULL);
    self->blending.rounds &= !only_rounds;

    const ptrdiff_t *strides = self->strides;
    const bool interleaves =
        self->sizes[CPU_CHANNEL] == 3 && strides[CPU_CHANNEL] == 1 && strides[CPU_COLUMN] == 3;
    self->is_copied = !interleaves && strides[CPU_COLUMN] != 1;
    store->pitch = self->is_copied ? self->pitch : (interleaves ? 0 : (size_t)strides[CPU_CHANNEL]);
    const bool pads_only_rows =
        cpu_last_op_if(ops, CPU_PIXELS_PAD) && self->blending.count == store->count;
    self->is_direct = self->samples_three && ops->count == pads_only_rows && !self->is_copied &&
                      self->sizes[CPU_CHANNEL] == 3 && store->count >= CPU_PIXEL_MULTIPLE &&
                      strides[CPU_ROW] == (ptrdiff_t)store->count * strides[CPU_COLUMN];
}

void ulna_cpu_plan_pixel_ends(cpu_preprocessing *self, const ulna_tensor *y) {
    plan_colours(self);
    self->samples_three = !self->before.count && self->sampled_channels == 3 &&
                          (self->blending.mixing || self->group_count == 1);
    plan_store(self, y);
}
