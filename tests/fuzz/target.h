// A fuzz target turns any bytes into a network, or an error. What follows is the same for all.
#ifndef ULNA_TESTS_FUZZ_TARGET_H
#define ULNA_TESTS_FUZZ_TARGET_H

#include <ulna/ulna.h>

typedef struct fuzz_target {
    const char *name;
    // Whatever it leaves in `network` is freed for it. The bytes last as long as that.
    ulna_status (*read)(ulna_runtime *runtime, ulna_bytes input, ulna_network **network,
                        ulna_error *error);
    // Optional: one change that knows the format. Returns the new size, or 0 if it made none.
    size_t (*mutate)(uint8_t *data, size_t size, size_t room, uint64_t *seed);
    bool compares;      // its networks are so tame that `cpu` must agree with `ref`
    bool keeps_options; // any but the default ones would have its packed weights ignored
} fuzz_target;

// The name of an output that `cpu` and `ref` may differ in after all.
#define UNCOMPARED "uncompared"

extern const fuzz_target tflite_target, onnx_target, armnn_target, ulna_target, nnapi_target,
    npy_target, graph_target;

// A finding: says what is wrong, and aborts.
ULNA_PRINTF(1, 2) _Noreturn void report_finding(const char *format, ...);

// libFuzzer's interface. In other builds driver.c stands in for libFuzzer.
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

#endif
