// A prologue: the layers before a float32 convolution that im2col carries out itself, on a band of
// the input at a time, so that their results never leave the cache. Either they turn a picture's
// planes into channels, or they are some of these, in order: a concatenation of channels, a scale
// and an offset for each channel, and a clamp.
#ifndef ULNA_CPU_FUSION_PROLOGUE_H
#define ULNA_CPU_FUSION_PROLOGUE_H

#include "backends/cpu/implementation.h"

#define CPU_MAX_PROLOGUE_LAYERS 4

// A prologue grows backwards from its head, so this is the order in which it takes its layers.
typedef enum cpu_prologue_reach {
    CPU_TOOK_NOTHING,
    CPU_TOOK_CLAMP,
    CPU_TOOK_OFFSET,
    CPU_TOOK_SCALE,
    CPU_TAKES_NO_MORE,
} cpu_prologue_reach;

typedef struct cpu_prologue {
    const ulna_layer *layers[CPU_MAX_PROLOGUE_LAYERS]; // the last to run comes first
    size_t layer_count;
    cpu_prologue_reach reach;
    const ulna_tensor *const *parts; // what is read; with no layers, the head's own input
    size_t part_count;
    size_t channels;
    bool is_planar;
    const ulna_tensor *scales;  // constant, or computed for each image; or NULL
    const ulna_tensor *offsets; // constant, or NULL
    float low, high;
    const float *packed; // in a plan: [scales][offsets]
} cpu_prologue;

cpu_prologue ulna_cpu_empty_prologue(const ulna_layer *head, unsigned fusion);

static inline bool cpu_may_be_prologue(const ulna_layer *layer) {
    return layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY ||
           layer->op == ULNA_OP_CONCAT || layer->op == ULNA_OP_TRANSPOSE;
}

// Takes in the layer that makes the prologue's one part, if it can.
bool ulna_cpu_extend_prologue(cpu_prologue *prologue, const ulna_layer *earlier);

// A multiple of 64 bytes.
size_t ulna_cpu_prologue_size(const cpu_prologue *prologue);
void ulna_cpu_pack_prologue(const cpu_prologue *prologue, float *to);

// What a head reads in one run: an image in memory, or what a prologue makes of some.
typedef struct cpu_input {
    const void *data;             // of the first part
    size_t size;                  // bytes that may be read there
    const cpu_prologue *prologue; // NULL if it has no layers
    cpu_rounding encoding;
} cpu_input;

static inline cpu_input cpu_tensor_input(const ulna_tensor *x) {
    return (cpu_input){x->data, ulna_tensor_bytes(x), NULL, cpu_rounding_of(x)};
}

static inline cpu_input cpu_open_input(const cpu_prologue *prologue) {
    cpu_input input = cpu_tensor_input(prologue->parts[0]);
    input.prologue = prologue->layer_count ? prologue : NULL;
    return input;
}

// Some pixels that follow each other in one image.
typedef struct cpu_pixels {
    size_t image, first, count;
} cpu_pixels;

// Writes them as the head sees them.
void ulna_cpu_run_prologue(const cpu_model *model, const cpu_prologue *prologue, cpu_pixels pixels,
                           float *to);

#endif
