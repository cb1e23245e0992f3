// One program holds all the targets, and is the one that it is named for: fuzz_tflite and so on.
//
// ULNA_FUZZ_ALLOCATIONS=1     tries each input again with each of its allocations failing
// ULNA_FUZZ_FILLERS=1         tries it with two fillers in new memory, and wants the same outputs
// ULNA_FUZZ_COMPILE_INTO=DIR  saves each network that runs as a .ulna file there
// ULNA_FUZZ_VERBOSE=1         prints each network, and each error
#include "base/memory.h"
#include "fuzz/exercise.h"
#include "support/fixture.h"

#include <stdlib.h>
#include <string.h>

static const fuzz_target *target;
static exercise_settings settings;
static bool fails_allocations, varies_filler;

void report_finding(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("finding: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static const fuzz_target *const targets[] = {&tflite_target, &onnx_target,  &armnn_target,
                                                 &ulna_target,   &nnapi_target, &npy_target,
                                                 &graph_target};
    const char *name = *argc ? strrchr((*argv)[0], '_') : NULL;
    for (size_t i = 0; name && i < ULNA_COUNT_OF(targets); i++) {
        target = strcmp(name + 1, targets[i]->name) == 0 ? targets[i] : target;
    }
    if (!target) {
        (void)fputs("run it by the name of a target, such as fuzz_tflite\n", stderr);
        exit(2);
    }
    fails_allocations = getenv("ULNA_FUZZ_ALLOCATIONS");
    varies_filler = getenv("ULNA_FUZZ_FILLERS");
    settings.filler = varies_filler ? 0x3D : 0;
    settings.compile_into = getenv("ULNA_FUZZ_COMPILE_INTO");
    settings.is_verbose = getenv("ULNA_FUZZ_VERBOSE");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const ulna_bytes input = {data, size};
    const exercise_result result = exercise(target, input, &settings);
    if (varies_filler && !result.was_cut_short) {
        const exercise_result other = exercise(target, input, &(exercise_settings){.filler = 0xFF});
        if (!other.was_cut_short && other.outputs.low != result.outputs.low) {
            report_finding("an output depends on memory that was never written");
        }
    }
    exercise_settings failing = settings;
    for (; fails_allocations && failing.failing_allocation < result.allocations;) {
        failing.failing_allocation++;
        exercise(target, input, &failing);
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t state = seed;
    const bool is_informed = target->mutate && random_below(&state, 8);
    const size_t changed = is_informed ? target->mutate(data, size, room, &state) : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, room);
}
