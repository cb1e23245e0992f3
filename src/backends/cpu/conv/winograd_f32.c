// Chooses a Winograd method for a float32 layer, and packs its weights for it.
#include "backends/cpu/conv/winograd_f32.h"

#include "backends/cpu/registry.h"

#define TYPICAL_SIDE 28     // of an image whose size is unknown: ResNet's middle stage
#define WEIGHT_CYCLES 1.0   // to read a float from memory, which overlaps with arithmetic
#define WORTH_ITS_ERROR 0.9 // of the direct time

typedef enum method { DIRECT, STORED, LEAN } method;

// Costs are cycles for one input channel and one vector of outputs, at two multiply-adds a cycle. A
// lean group spends 36 cycles on transforming its window, and a ninth more on its 36 positions.
static method cheapest_method(const cpu_model *model, const ulna_layer *layer) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    cpu_geometry g = linear.geometry;
    const double lanes = (double)model->kernels.lanes;
    const double group = (double)model->kernels.winograd_f32.group;
    g.channels = cpu_winograd_depth(&g);
    g.batch = g.batch ? g.batch : 1;
    g.y.output = g.y.output ? g.y.output : TYPICAL_SIDE;
    g.x.output = g.x.output ? g.x.output : TYPICAL_SIDE;
    const double tiles = (double)cpu_winograd_tiles(&g, CPU_WINOGRAD_TILE);
    const double padding =
        (double)ulna_round_up(g.channels, model->kernels.lanes) / (double)g.channels;
    const double transforms = tiles * CPU_WINOGRAD_TRANSFORM_CYCLES *
                              ((padding / (double)g.outputs) + (1 / (double)g.channels));
    const double reading_windows = 9 * lanes * WEIGHT_CYCLES;
    const double gain = ulna_cpu_gain_by_rounding(model, &linear);
    const double direct = fmax(9.0 / 2 * (double)cpu_output_pixels(&g) / gain, reading_windows);
    const double stored = fmax(36.0 / 2 * tiles, 4 * reading_windows) + transforms;
    const double lean =
        (padding * fmax(ceil(tiles / group) * ((20 * group) + 36), reading_windows)) + transforms;
    if (fmin(stored, lean) > WORTH_ITS_ERROR * direct) {
        return DIRECT;
    }
    return stored < lean ? STORED : LEAN;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear_with(CPU_VOLUMES, layer, &linear, reason));
    const cpu_geometry *g = &linear.geometry;
    const bool has_whole_slices = !g->is_volume || (g->channels % model->kernels.lanes == 0 &&
                                                    g->z.taps <= CPU_WINOGRAD_MOST_SLICES);
    return cpu_supports_if(model->winograd && cpu_is_float32_linear(&linear) &&
                           cpu_suits_winograd(g) && has_whole_slices);
}

cpu_winograd_layout ulna_cpu_winograd_layout(const cpu_model *model, const cpu_geometry *g,
                                             bool is_lean) {
    const size_t lanes = model->kernels.lanes;
    const size_t columns = ulna_round_up(g->outputs, lanes);
    const size_t depth = cpu_winograd_depth(g);
    const cpu_weights position = cpu_plain_weights(ULNA_FLOAT32, NULL, depth, g->outputs, true);
    const cpu_panels panels = cpu_matrix_panels(model, ULNA_FLOAT32, &position);
    cpu_winograd_layout layout = {.is_lean = is_lean,
                                  .microkernel = panels.microkernel,
                                  .panels = is_lean ? columns / lanes : panels.count,
                                  .width = is_lean ? lanes : panels.width,
                                  .window_depth = 9 * ulna_round_up(depth, lanes),
                                  .windows_start = cpu_columns_size(cpu_float_columns(g->outputs)) /
                                                   sizeof(float)};
    layout.transformed_start =
        ulna_size_add(layout.windows_start, ulna_size_mul(layout.window_depth, columns));
    layout.end =
        ulna_size_add(layout.transformed_start,
                      is_lean ? 0 : ulna_size_mul(CPU_WINOGRAD_POSITIONS * depth, columns));
    return layout;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer, bool is_lean) {
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return ulna_size_mul(ulna_cpu_winograd_layout(model, &g, is_lean).end, sizeof(float));
}

// Those of the vector of outputs that starts in that column.
static void pack_windows(const cpu_kernels *kernels, const cpu_geometry *g, const float *weights,
                         size_t column, float *to) {
    const size_t taps = cpu_window_taps(g);
    for (size_t tap = 0; tap < taps; tap++) {
        const size_t place = (tap / 9 * 9 * g->channels) + (tap % 9);
        kernels->copy(
            &(cpu_copy){.to = (char *)(to + (place * kernels->lanes)),
                        .from = (const char *)(weights + (((column * taps) + tap) * g->channels)),
                        .to_strides = {(ptrdiff_t)(9 * kernels->lanes), 1},
                        .from_strides = {1, (ptrdiff_t)(taps * g->channels)},
                        .rows = g->channels,
                        .columns = ulna_min_size(kernels->lanes, g->outputs - column),
                        .size = sizeof(float)});
    }
}

static ulna_status prepare(cpu_preparation *job, bool is_lean) {
    const cpu_kernels *kernels = &job->model->kernels;
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_geometry *g = &linear.geometry;
    const cpu_winograd_layout layout = ulna_cpu_winograd_layout(job->model, g, is_lean);
    const float *weights = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
    const size_t depth = cpu_winograd_depth(g);
    float *packed = job->packed;
    for (size_t column = 0; column < g->outputs; column += kernels->lanes) {
        float *windows = packed + layout.windows_start + (column * layout.window_depth);
        pack_windows(kernels, g, weights, column, windows);
        if (!is_lean) {
            const size_t first = column - (column % layout.width); // of its panel
            const size_t width =
                ulna_round_up(ulna_min_size(layout.width, g->outputs - first), kernels->lanes);
            float *panel =
                packed + layout.transformed_start + (first * CPU_WINOGRAD_POSITIONS * depth);
            kernels->winograd_f32.weights(windows, depth, panel + (column - first), width);
        }
    }
    return ulna_cpu_pack_columns(job, &linear, cpu_float_columns(g->outputs), packed);
}

#define IMPLEMENTATION(variant, wanted)                                                            \
    static bool prefers_##variant(const cpu_model *model, const ulna_layer *layer) {               \
        return cheapest_method(model, layer) == (wanted);                                          \
    }                                                                                              \
    static size_t size_##variant(const cpu_model *model, const ulna_layer *layer) {                \
        return packed_size(model, layer, (wanted) == LEAN);                                        \
    }                                                                                              \
    static ulna_status prepare_##variant(cpu_preparation *job) {                                   \
        return prepare(job, (wanted) == LEAN);                                                     \
    }                                                                                              \
    static ulna_status plan_##variant(cpu_plan *plan) {                                            \
        return ulna_cpu_plan_winograd(plan, (wanted) == LEAN);                                     \
    }                                                                                              \
    const cpu_implementation ulna_cpu_##variant = {                                                \
        .name = #variant,                                                                          \
        .ops = {ULNA_OP_CONV},                                                                     \
        .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,                                            \
        .packed_inputs = CPU_WEIGHTS_AND_BIAS,                                                     \
        .supports = supports,                                                                      \
        .is_preferred = prefers_##variant,                                                         \
        .packed_size = size_##variant,                                                             \
        .prepare = prepare_##variant,                                                              \
        .plan = plan_##variant,                                                                    \
        .run = ulna_cpu_run_winograd,                                                              \
    }

IMPLEMENTATION(winograd_f32, STORED);
IMPLEMENTATION(winograd_lean_f32, LEAN);
