// Chooses the targets that the processor and the `isa` option allow, and installs their kernels.
#include "backends/cpu/targets.h"

#include <string.h>

#define CPU_INSTALLER(features, function) void function(cpu_kernels *kernels);
#define CPU_MICROKERNELS(list) extern const cpu_microkernel list[];
#include "targets.inc"

static const cpu_target targets[] = {
#define CPU_TARGET(name, features) {name, features},
#include "targets.inc" // NOLINT(readability-duplicate-include)
};

static const struct {
    uint32_t features;
    void (*install)(cpu_kernels *kernels);
} installers[] = {
#define CPU_INSTALLER(features, function) {features, function},
#include "targets.inc" // NOLINT(readability-duplicate-include)
};

static const cpu_microkernel *const microkernel_lists[] = {
#define CPU_MICROKERNELS(list) list,
#include "targets.inc" // NOLINT(readability-duplicate-include)
};

#define SLOWLY_EMULATED (CPU_EMULATES_VNNI ? ULNA_CPU_AVX512_BF16 | ULNA_CPU_AMX : 0)
#define EMULATED                                                                                   \
    (CPU_EMULATES_VNNI ? ULNA_CPU_AVX512_VNNI | ULNA_CPU_AVX_VNNI | SLOWLY_EMULATED : 0)

// Those that only a target's name turns on. Arm's bfloat16 kernel has run under qemu alone.
static uint32_t features_on_request(void) {
    return SLOWLY_EMULATED | ULNA_CPU_NEON_BF16 |
           (ulna_cpu_features(ULNA_CPU_SLOW_BF16) ? ULNA_CPU_AVX512_BF16 : 0);
}

static uint32_t usable_features(uint32_t wanted) {
    return ulna_cpu_features(wanted & ~(uint32_t)EMULATED) | (wanted & EMULATED);
}

static bool has_all(uint32_t features, uint32_t needed) {
    return (features & needed) == needed;
}

bool ulna_cpu_target_at(size_t index, cpu_target *target) {
    if (index >= ULNA_COUNT_OF(targets)) {
        return false;
    }
    *target = targets[index];
    target->is_usable = has_all(usable_features(target->features), target->features);
    target->is_on_request = target->features & features_on_request();
    return true;
}

const cpu_microkernel *ulna_cpu_microkernel_at(size_t index) {
    for (size_t i = 0; i < ULNA_COUNT_OF(microkernel_lists); i++) {
        for (const cpu_microkernel *record = microkernel_lists[i]; record->name; record++) {
            if (index-- == 0) {
                return record;
            }
        }
    }
    return NULL;
}

static void add_microkernel(cpu_model *model, const cpu_microkernel *record) {
    size_t place = 0;
    while (place < model->microkernel_count &&
           strcmp(model->microkernels[place]->name, record->name) != 0) {
        place++;
    }
    model->microkernels[place] = record;
    model->microkernel_count = ulna_max_size(model->microkernel_count, place + 1);
}

void ulna_cpu_install_kernels(cpu_model *model, const char *cap) {
    uint32_t wanted = ~features_on_request();
    for (size_t i = 0; i < ULNA_COUNT_OF(targets); i++) {
        wanted = strcmp(cap, targets[i].name) == 0 ? targets[i].features : wanted;
    }
    const uint32_t features = usable_features(wanted);
    for (size_t i = 0; i < ULNA_COUNT_OF(targets); i++) {
        model->target = has_all(features, targets[i].features) ? targets[i].name : model->target;
    }
    for (size_t i = 0; i < ULNA_COUNT_OF(installers); i++) {
        if (has_all(features, installers[i].features)) {
            installers[i].install(&model->kernels);
        }
    }
    const cpu_microkernel *record = NULL;
    for (size_t i = 0; (record = ulna_cpu_microkernel_at(i)); i++) {
        if (has_all(features, record->features)) {
            add_microkernel(model, record);
        }
    }
}
