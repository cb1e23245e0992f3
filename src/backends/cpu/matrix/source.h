// The layers before a convolution that it carries out itself, on a band of its input at a time, so
// that their results never leave the cache. Either they turn a picture's planes into channels, or
// they are some of: a concatenation of channels, a scale and an offset for each channel, and a
// clamp.
#ifndef ULNA_CPU_MATRIX_SOURCE_H
#define ULNA_CPU_MATRIX_SOURCE_H

#include "backends/cpu/kind.h"

#define CPU_SOURCE_MAX_LAYERS 4

typedef struct cpu_source {
    const ulna_layer *layers[CPU_SOURCE_MAX_LAYERS]; // the last to run comes first
    size_t layer_count;
    const ulna_tensor *const *parts; // what is read; with no layers, the head's own input
    size_t part_count;
    size_t channels;
    bool is_planar;
    const ulna_tensor *scales;  // constant, or computed for each image; or NULL
    const ulna_tensor *offsets; // constant, or NULL
    float low, high;
    int stage; // of the last layer taken
} cpu_source;

cpu_source ulna_cpu_begin_source(const ulna_layer *head);

// Takes in the layer that makes the source's one part, if it can.
bool ulna_cpu_extend_source(cpu_source *source, const ulna_layer *earlier);

static inline bool cpu_source_reads(const cpu_source *source, const ulna_tensor *tensor) {
    bool reads = tensor == source->scales;
    for (size_t i = 0; i < source->part_count; i++) {
        reads |= tensor == source->parts[i];
    }
    return reads;
}

// It packs as [scales][offsets], or as nothing.
size_t ulna_cpu_source_floats(const cpu_source *source);
void ulna_cpu_pack_source(const cpu_source *source, float *to);

// What a convolution reads in one run: an image in memory, or what a source makes.
typedef struct cpu_input {
    const float *data;        // of the first part
    const cpu_source *source; // or NULL
    const float *packed;
} cpu_input;

// Some pixels that follow each other in one image.
typedef struct cpu_pixels {
    size_t image, first, count;
} cpu_pixels;

// Writes them as the convolution sees them. The source must not be planar.
void ulna_cpu_read_source(const cpu_model *model, const cpu_input *input, cpu_pixels pixels,
                          float *to);

#endif
