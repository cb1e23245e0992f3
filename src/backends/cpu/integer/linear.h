// A convolution or matrix product with constant weights, as sums of products.
#ifndef ULNA_CPU_INTEGER_LINEAR_H
#define ULNA_CPU_INTEGER_LINEAR_H

#include "backends/cpu/integer/panels.h"
#include "backends/cpu/matrix/geometry.h"

typedef struct cpu_linear {
    const ulna_tensor *x, *weights, *bias, *y;
    cpu_geometry geometry;
    size_t depth, columns; // of one group's matrix
    bool is_depth_major;   // the weights are [depth][outputs]
} cpu_linear;

// False unless the weights are one constant matrix or filter, of any type, and any bias is
// constant. The second takes a transposed convolution.
bool ulna_cpu_read_linear(const ulna_layer *head, cpu_linear *linear);
bool ulna_cpu_read_transposed(const ulna_layer *head, cpu_linear *linear);

// Whether the weights are 8 bits wide, with at most one scale for each output.
bool ulna_cpu_has_byte_weights(const cpu_linear *linear);
bool ulna_cpu_has_integer_bias(const cpu_linear *linear);
// Whether the input, weights and output are all quantised to 8 bits, and any bias is an integer.
bool ulna_cpu_is_all_bytes(const cpu_linear *linear);
// Whether no sum with its bias can leave int32, nor its product with the factor. It reads the bias.
bool ulna_cpu_rounds_in_int32(const cpu_linear *linear);

float ulna_cpu_weight_scale(const cpu_linear *linear, size_t output);
// How far any of the weights' zero points is from the middle of their range.
size_t ulna_cpu_weight_offset(const cpu_linear *linear);
bool ulna_cpu_has_one_zero_point(const cpu_linear *linear); // for all the weights
// The bias in units of the sum; 0 if there is none, or it is a float.
int64_t ulna_cpu_linear_bias(const cpu_linear *linear, size_t output);
float ulna_cpu_linear_factor(const cpu_linear *linear, size_t output);

// The weights of one output of a convolution.
typedef struct cpu_filter {
    const uint8_t *stored;
    uint8_t flip;
    int32_t zero_point;
} cpu_filter;

cpu_filter ulna_cpu_linear_filter(const cpu_linear *linear, size_t output);

static inline int32_t cpu_filter_weight(const cpu_filter *filter, size_t index) {
    return (filter->stored[index] ^ filter->flip) - filter->zero_point;
}

// The lines of a panel that starts at `output`, for part of the depth.
void ulna_cpu_load_linear(const cpu_model *model, const cpu_linear *linear, size_t output,
                          size_t columns, size_t first, size_t depth, int16_t *lines);

// One matrix for each group.
static inline cpu_panel_shape cpu_linear_shape(const cpu_linear *linear) {
    return (cpu_panel_shape){linear->geometry.groups, linear->depth, linear->columns};
}

// Packs those matrices for 8-bit rows.
cpu_panel_job ulna_cpu_linear_job(const cpu_model *model, cpu_linear *linear, size_t header_size);

// Gives each packed column its factor, and a bias in place of its sum. Columns past the layer's
// outputs go through them again.
void ulna_cpu_pack_biases(const cpu_panel_job *job, const cpu_linear *linear,
                          const cpu_packed_panels *panels, float *factors);

#endif
