// Chooses Winograd's method along one axis for a layer, and packs its weights for it.
#include "backends/cpu/conv/winograd_1d.h"

#include "backends/cpu/registry.h"

#include <math.h>
#include <string.h>
#include <ulna/ops/matrix.h>

#define TYPICAL_LENGTH 600 // of a line whose length is unknown
#define MOST_HALO 48       // as many tiles as a block has
// Wider layers see short sequences, so they gain the least for three times the memory. They also
// come early in a speech model, whose later layers magnify their rounding error.
#define MOST_CHANNEL_PAIRS (1 << 17)
#define TRANSFORM_CYCLES 5.0 // for a vector of one position, in or out
#define WEIGHT_CYCLES 1.0    // to read a float from memory, which overlaps with arithmetic
#define WORTH_ITS_ERROR 0.8  // of the direct time

// A window down an image's columns is a dilated one along all its pixels.
static cpu_conv_axis axis_of(const cpu_geometry *g) {
    const size_t width = g->x.input;
    return cpu_is_pointwise_axis(&g->y)
               ? g->x
               : (cpu_conv_axis){.input = g->y.input * width,
                                 .output = g->y.output * width,
                                 .taps = g->y.taps,
                                 .stride = g->y.stride,
                                 .dilation = g->y.dilation * ulna_max_size(width, 1),
                                 .pad = g->y.pad * width};
}

static size_t count_tiles(const cpu_conv_axis *axis) {
    const size_t span = ulna_size_mul(CPU_1D_TILE, axis->dilation);
    return (axis->output / span * axis->dilation) +
           ulna_min_size(axis->output % span, axis->dilation);
}

cpu_1d_method ulna_cpu_1d_method(const cpu_model *model, const ulna_layer *layer) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_geometry *g = &linear.geometry;
    const cpu_packing packing = ulna_cpu_float_packing(&linear, NULL);
    cpu_1d_method m = {.geometry = *g,
                       .lines = g->batch * (cpu_is_pointwise_axis(&g->y) ? g->y.input : 1),
                       .axis = axis_of(g),
                       .plain = ulna_cpu_plain_panels(model, &packing)};
    m.pairs = ulna_min_size((m.axis.taps + 3) / 2, CPU_1D_MOST_PAIRS);
    m.runs = ulna_divide_up(m.axis.taps - 1, CPU_1D_TILE);
    m.has_infinity = m.runs == 1 || m.axis.taps % CPU_1D_TILE == 1;
    m.products = ((cpu_1d_positions(m.pairs) - 1) * m.runs) + m.has_infinity;
    m.halo = (m.runs - 1) * m.axis.dilation;
    m.line_tiles = count_tiles(&m.axis) + m.halo;
    m.plain_start = cpu_columns_size(cpu_float_columns(g->outputs));
    m.transformed_start =
        ulna_round_up(ulna_size_add(m.plain_start, m.plain.size), ULNA_CACHE_LINE);
    const size_t columns = ulna_round_up(g->outputs, model->kernels.lanes);
    m.size = ulna_size_add(m.transformed_start,
                           ulna_size_mul(m.products * g->channels, columns * sizeof(float)));
    return m;
}

// Windows of 4 and 6 taps may hold no whole cell. The other axis must be pointwise at any size.
static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    const cpu_geometry *g = &linear.geometry;
    const ulna_window *window = &((const ulna_conv_desc *)layer->desc)->window;
    const int32_t rank = linear.weights->shape.rank - 2;
    const bool is_down = g->y.taps > 1;
    const cpu_conv_axis *along = is_down ? &g->y : &g->x;
    bool suits = model->winograd && cpu_is_float32_linear(&linear) && g->groups == 1 && rank <= 2 &&
                 g->x.stride == 1 && g->y.stride == 1 && along->taps >= 3 && along->taps != 4 &&
                 along->taps != 6 && along->taps <= CPU_1D_MOST_TAPS;
    if (suits && rank == 2) {
        suits = (is_down ? g->x.taps : g->y.taps) == 1 && !window->pads_before[is_down] &&
                !window->pads_after[is_down];
    }
    // The halo of a window down the columns grows with the image's width.
    const size_t later_runs = suits ? (along->taps - 2) / CPU_1D_TILE : 0;
    return cpu_supports_if(
        suits && (!later_runs || (!is_down && along->dilation <= MOST_HALO / later_runs)));
}

// Costs are cycles for one input channel and one vector of outputs, at two multiply-adds a cycle.
static bool is_preferred(const cpu_model *model, const ulna_layer *layer) {
    cpu_1d_method m = ulna_cpu_1d_method(model, layer);
    const cpu_geometry *g = &m.geometry;
    m.axis.output = m.axis.output ? m.axis.output : TYPICAL_LENGTH;
    const double lines = (double)ulna_max_size(m.lines, 1);
    const double tiles = lines * (double)(count_tiles(&m.axis) + m.halo);
    const double reading = (double)model->kernels.lanes * WEIGHT_CYCLES;
    const double padding =
        (double)ulna_round_up(g->channels, model->kernels.lanes) / (double)g->channels;
    const double transforms = tiles * (double)cpu_1d_positions(m.pairs) * TRANSFORM_CYCLES *
                              ((padding / (double)g->outputs) + (1 / (double)g->channels));
    const cpu_linear linear = ulna_cpu_linear(layer);
    const double rate = 2 * ulna_cpu_gain_by_rounding(model, &linear);
    const double direct = (double)m.axis.taps * fmax(lines * (double)m.axis.output / rate, reading);
    return g->channels * g->outputs <= MOST_CHANNEL_PAIRS &&
           ((double)m.products * fmax(tiles / 2, reading)) + transforms < WORTH_ITS_ERROR * direct;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    return ulna_cpu_1d_method(model, layer).size;
}

static double point_at(size_t pairs, size_t position) {
    return position == 0 ? 0
                         : cpu_1d_point(pairs, (position - 1) / 2) * (position % 2 ? 1.0 : -1.0);
}

// What a run's taps are multiplied by: the powers of the position's point, over the product of its
// distances from the others.
static void find_factors(size_t pairs, size_t position, double factors[CPU_1D_TILE + 1]) {
    const double point = point_at(pairs, position);
    factors[0] = 1;
    for (size_t other = 0; other + 1 < cpu_1d_positions(pairs); other++) {
        factors[0] /= other == position ? 1 : point - point_at(pairs, other);
    }
    for (size_t tap = 1; tap <= CPU_1D_TILE; tap++) {
        factors[tap] = factors[tap - 1] * point;
    }
}

// From a plain panel, which is [tap][channel][width]. `count` is the floats of one tap.
static void transform_panel(const cpu_1d_method *m, const float *plain, size_t count, float *to) {
    for (size_t position = 0; position + 1 < cpu_1d_positions(m->pairs); position++) {
        double factors[CPU_1D_TILE + 1];
        find_factors(m->pairs, position, factors);
        for (size_t run = 0; run < m->runs; run++, to += count) {
            const float *first = plain + (run * CPU_1D_TILE * count);
            const size_t taps =
                run + 1 < m->runs ? CPU_1D_TILE : m->axis.taps - (run * CPU_1D_TILE);
            for (size_t i = 0; i < count; i += 4) { // a panel's width is a multiple of that
                double sums[4] = {0};
                for (size_t tap = 0; tap < taps; tap++) {
                    for (size_t j = 0; j < 4; j++) {
                        sums[j] += factors[tap] * first[(tap * count) + i + j];
                    }
                }
                for (size_t j = 0; j < 4; j++) {
                    to[i + j] = (float)sums[j];
                }
            }
        }
    }
    if (m->has_infinity) {
        memcpy(to, plain + ((m->axis.taps - 1) * count), count * sizeof(float));
    }
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    cpu_1d_method m = ulna_cpu_1d_method(job->model, job->layer);
    const float *weights = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
    const cpu_packing packing = ulna_cpu_float_packing(&linear, weights);
    uint8_t *packed = job->packed;
    m.plain.data = packed + m.plain_start;
    ULNA_TRY(ulna_cpu_pack_panels(job, &m.plain, &packing.problem.weights, packed + m.plain_start));
    for (size_t panel = 0; panel < m.plain.count; panel++) {
        const size_t width =
            ulna_round_up(cpu_panel_columns(&m.plain, panel), job->model->kernels.lanes);
        transform_panel(&m, (const float *)cpu_panel_at(&m.plain, 0, panel),
                        m.geometry.channels * width,
                        (float *)(packed + cpu_1d_panel_start(&m, panel)));
    }
    return ulna_cpu_pack_columns(job, &linear, cpu_float_columns(m.geometry.outputs), packed);
}

const cpu_implementation ulna_cpu_winograd_1d = {
    .name = "winograd_1d_f32",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .is_preferred = is_preferred,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = ulna_cpu_plan_winograd_1d,
    .run = ulna_cpu_run_winograd_1d,
};
