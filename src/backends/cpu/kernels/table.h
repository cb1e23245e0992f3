// The kernels other than GEMM's. The portable ones fill the table, and each target that the
// processor can run then replaces those that it improves.
#ifndef ULNA_CPU_KERNELS_TABLE_H
#define ULNA_CPU_KERNELS_TABLE_H

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/kernels/fourier.h"
#include "backends/cpu/kernels/indexing.h"
#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/moving.h"
#include "backends/cpu/kernels/pixels.h"
#include "backends/cpu/kernels/recurrent.h"
#include "backends/cpu/kernels/reducing.h"
#include "backends/cpu/kernels/rotary.h"
#include "backends/cpu/kernels/sampling.h"
#include "backends/cpu/kernels/typed.h"
#include "backends/cpu/kernels/wide_sums.h"
#include "backends/cpu/kernels/winograd_1d.h"

struct ulna_fixed_lstm;
struct ulna_fixed_rows;

typedef struct cpu_winograd_f32_kernels {
    size_t group; // tiles for `multiply_lean`
    // From [channel][tap][lane] to [position][channel][stride].
    void (*weights)(const float *windows, size_t depth, float *to, size_t stride);
    // False if the tile has an outlier. Its inputs are then only copied, for `output_directly`.
    bool (*input)(const cpu_winograd_input *tile);
    void (*multiply_lean)(const cpu_winograd_lean *job);
    void (*output)(const cpu_winograd_output *tile);
    void (*output_directly)(const cpu_winograd_direct *job, const cpu_winograd_output *tile);
} cpu_winograd_f32_kernels;

// `side` is that of a tile of outputs: 2 or 4.
typedef struct cpu_winograd_q8_kernels {
    void (*weights)(size_t side, const cpu_winograd_filter *filter);
    void (*input)(size_t side, const cpu_winograd_input *tile);
    void (*output)(size_t side, const cpu_winograd_output *tile);
} cpu_winograd_q8_kernels;

// Kernels for int16 (q16) take a zero point of 0. Only targets with half-precision arithmetic have
// those for float16.
typedef struct cpu_kernels {
    size_t lanes; // floats in a vector
    cpu_typed_kernels of_type[ULNA_COMPLEX64 + 1];
    size_t plain_panel_bytes;
    void (*stream_f32)(const cpu_plain_product *product);

    // ---- Convolution
    void (*depthwise_f32)(const cpu_depthwise_band *band);
    void (*max_pool_rows)(const cpu_depthwise_band *band); // of up to 64 taps; it takes no weights
    void (*depthwise_q8)(const cpu_patch *patch);
    cpu_quad_kernel depthwise_dots; // only on targets with dot products of bytes
    void (*depthwise_f16)(const cpu_half_tile *tile);
    void (*add_tap_products)(const cpu_tap_products *products);
    cpu_winograd_f32_kernels winograd_f32;
    cpu_winograd_q8_kernels winograd_q8;
    void (*winograd_1d_input)(const cpu_1d_input *tile);
    void (*winograd_1d_output)(const cpu_1d_output *tile);

    // ---- Element-wise
    // `y` may be `x`. Both return false, and do nothing, for a function that they lack.
    bool (*unary)(const ulna_unary_desc *desc, const float *x, float *y, size_t count);
    bool (*binary)(ulna_binary_function function, const cpu_pairs *pairs);
    // NULL for all but the commonest activations. A coarse one has a cheaper exponential.
    cpu_activation *(*find_activation)(ulna_unary_function function, bool coarse);
    void (*affine)(const cpu_block *to, const float *dense_rows, const cpu_affine *affine);
    void (*arithmetic_q8)(const cpu_arithmetic *arithmetic, const cpu_pairs *pairs);
    void (*arithmetic_q16)(const cpu_arithmetic *arithmetic, const cpu_pairs *pairs); // no PReLU
    void (*look_up)(const uint8_t table[256], cpu_operand x, const cpu_block *y);
    void (*split_words)(const cpu_block *words, uint8_t *low, uint8_t *high); // into dense bytes
    void (*clamp_q16)(int16_t low, int16_t high, cpu_operand x, const cpu_block *y);

    // ---- Conversion
    void (*to_floats)(const cpu_cast *cast);
    void (*from_floats)(const cpu_cast *cast);
    void (*quantize)(const float *x, float scale, cpu_rounding rounding, uint8_t *y, size_t count);
    void (*dequantize)(const uint8_t *x, float scale, cpu_rounding encoding, float *y,
                       size_t count);
    // The least and the greatest of 0 and the numbers among `x`.
    void (*find_range)(const float *x, size_t count, float range[2]);
    // Quantises each of the rows over its own range. They follow each other in `x`.
    void (*quantize_rows)(const float *x, const cpu_block *y, cpu_row_encoding *encodings);
    void (*scale_runs)(const cpu_scaling *scaling);
    void (*add_wide_sums)(const cpu_wide_sums *sums, double *totals); // laid out as its `sums`
    void (*store_wide_sums)(const cpu_wide_sums *sums);

    // ---- Pooling, reducing and normalising
    void (*fold)(const cpu_fold *fold);
    void (*locate_maxima)(const cpu_window_search *search);
    void (*normalize)(const cpu_norm_row *row);
    void (*measure)(const cpu_moments *job);
    void (*softmax)(const cpu_softmax *job);
    void (*softmax_q8)(const cpu_softmax_q8 *job);
    cpu_pool_kernels pool_q8, pool_q16, pool_f16;
    // In each row of up to 65,536 bytes, xored with `flip`: the first or last place of the largest.
    void (*find_largest)(const cpu_block *rows, uint8_t flip, bool last, uint32_t *places);

    // ---- Moving and resampling
    void (*copy)(const cpu_copy *copy);
    void (*zip)(const cpu_zip *zip);
    // Joins each row's segments, whose elements have `size` bytes, into a row of `to`. It reads and
    // writes up to CPU_ROW_SLACK bytes past each; `to` counts bytes.
    void (*join_segments)(const cpu_rows *from, size_t size, const cpu_block *to);
    cpu_indexing_kernels indexing;
    cpu_sampling_kernels sampling;
    cpu_pixel_kernels pixels;
    // Blends the pixels of one row, less their zero point. It writes up to 16 floats too many.
    void (*blend_pixels)(const uint8_t *x, cpu_rounding encoding, const cpu_blend *blends,
                         size_t count, size_t channels, float *y);
    // Rounds (low + (high - low) * fraction) * factor. It reads up to 64 floats too many.
    void (*blend_rows)(const float *low, const float *high, float fraction, float factor,
                       cpu_rounding rounding, uint8_t *y, size_t count);

    // ---- Sequences
    cpu_attention_kernels attention;
    void (*rotate)(const cpu_rotation *job);
    // One token, on those columns of the state, whose rows `strip` has as CPU_STRIP_VECTORS each.
    void (*attend_linearly)(const struct ulna_linear_head *head, void *strip, size_t first,
                            size_t columns);
    void (*svdf)(const cpu_svdf_row *row);
    void (*svdf_q16)(const cpu_svdf_row *row, float response_factor, float output_factor);
    void (*lstm_gates)(const cpu_gate_sums *sums, float cell_bound);
    void (*gru_gates)(const cpu_gate_sums *sums);
    // Both take whole vectors.
    void (*lstm_step)(const struct ulna_fixed_lstm *lstm, const struct ulna_fixed_rows *rows);
    void (*rescale_projection)(const struct ulna_fixed_lstm *lstm, int32_t *sums, size_t count);
    // Each number is `fourier_lanes` real parts and then as many imaginary ones. It returns
    // whichever of the two buffers has the result.
    size_t fourier_lanes;
    double *(*fourier)(const cpu_root *roots, size_t length, double *signals, double *spare);
} cpu_kernels;

// Each kernel file but GEMM's defines this function, to put its kernels in the table. The build
// gives it a name of its own for each file and target.
#ifdef CPU_INSTALLER
__attribute__((cold)) void CPU_INSTALLER(cpu_kernels *kernels);
#endif

#endif
