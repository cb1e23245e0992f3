// A sample backend for an imaginary accelerator, which the processor plays here.
//
// The device works only in memory of its own, on 8-bit tensors of fixed shapes, and has two
// instructions: a convolution and a look-up table. Each partition is compiled into one program,
// which Ulna keeps in a PreCompiled layer and in its cache.
#ifndef NPU_H
#define NPU_H

#include <ulna/backend.h>
#include <ulna/ops.h>

// ---- Programs. They hold no pointers, so they can be stored.

typedef struct operand {
    enum { INPUT, OUTPUT, SCRATCH } place;
    uint64_t at;              // which input or output, or the offset in the scratch
    int64_t count, sizes[4];  // of its elements, and for a convolution of its axes
    int32_t flip, zero_point; // `byte ^ flip` is unsigned, and has this zero point
} operand;

typedef struct instruction {
    enum { CONVOLVE, LOOK_UP } code;
    operand x, y;
    int64_t taps[2], strides[2], dilations[2], pads[2], groups;
    uint64_t data; // the offset of a table, or of the channels and then the int16 weights
} instruction;

typedef struct channel {
    int64_t bias;
    float factor;
} channel;

typedef struct program {
    uint64_t count, scratch_size;
    instruction instructions[];
} program;

// ---- device.c

void execute(const instruction *op, const void *data, const uint8_t *x, uint8_t *y);

// ---- memory.c. With no contexts of our own, each `session` and `model` is the host's table.

extern const ulna_memory_kind shared_memory, private_memory;

// Zeroed, or NULL.
void *allocate(const ulna_host *host, size_t size);
void release(void *context, void *memory);

uint8_t *device_address(const ulna_storage *storage);

// ---- compiler.c

size_t program_size(const ulna_subgraph *subgraph);

// `compiled` has program_size() bytes of zeros.
ulna_status compile(const ulna_host *host, const ulna_subgraph *subgraph, program *compiled,
                    ulna_error *error);

#endif
