// The kernel harness. A case builds a random network; the harness runs it on `cpu`, with every
// target that the machine has and with 1 to 16 threads, and compares with `ref`. Inputs and outputs
// lie against inaccessible pages, so a stray read or write ends the test. At its end a program
// names the targets that this machine could not run.
//
//     test_backends_cpu_NAME [--time] [--rounds N] [--isa TARGET] [CASE]
//
// With --time, each case is built at a realistic size and timed beside `ref`. Targets that are on
// request run only the cases that are for their microkernels, unless --isa names one.
#ifndef ULNA_TESTS_CPU_HARNESS_H
#define ULNA_TESTS_CPU_HARNESS_H

#include "support/fixture.h"

typedef struct guarded {
    void *mapping;
    size_t mapped;
    void *data;
    size_t size;
} guarded;

// One round of a case.
typedef struct trial {
    fixture *f;
    ulna_network *network;
    uint64_t seed;
    size_t round;
    bool large;       // be big enough to share between threads, and to time
    float tolerance;  // for float outputs, as a share of the largest; the rest must be equal
    bool is_relative; // if a case sets it, that is a share of each element itself
    size_t steps;     // if a case sets it, the layers that must be left after fusion
    bool hides_batch; // if a case sets it, the network only has a hint of its inputs' first sizes
    bool hides_rows;  // the same, with no hint
    bool needs_fp16;  // if a case sets it, targets without that arithmetic are passed over
    bool is_bf16;     // if a case sets it, that is the model's precision
    // If a case sets it, it is for the targets that have a microkernel whose name begins so, and
    // they must choose that.
    const char *microkernel;
    size_t input_count;
    guarded inputs[8];
    ulna_shape shapes[8];
} trial;

typedef struct kernel_case {
    const char *name;
    // Returns the first output. Add any others with fixture_output().
    const ulna_tensor *(*build)(trial *t);
    size_t rounds; // 0 means 24
} kernel_case;

// clang-format off
#define KERNEL_CASE(build) {#build, build, 0}
// clang-format on

// The whole of a test program's main().
int run_kernel_cases(int argc, char **argv, const kernel_case *cases, size_t count);

// ---- Seeded choices

// From `low` to `high`, both included.
int32_t draw(trial *t, int32_t low, int32_t high);
bool draw_flag(trial *t);
// From 1 to `small`; in a large round, near `large`.
int32_t draw_size(trial *t, int32_t small, int32_t large);
// Mostly 1 to 17, else on or beside a multiple of a vector's width; in a large round, `large`.
int32_t draw_channels(trial *t, int32_t large);
// A scale within a factor of two of `scale`, and any zero point (0 for 16 bits).
ulna_quantization draw_quantization(trial *t, ulna_type type, float scale);

// Floats are between -1 and 1, and integers cover their type.
void draw_elements(trial *t, ulna_type type, void *data, size_t count);
const ulna_tensor *draw_constant(trial *t, const ulna_tensor_info *info);
// A case may overwrite the values, which are in `t->inputs`.
const ulna_tensor *draw_input(trial *t, const ulna_tensor_info *info);

// Memory that ends, or in odd rounds starts, at an inaccessible page.
guarded guarded_allocate(const trial *t, size_t size);
void guarded_release(guarded *memory);

#endif
