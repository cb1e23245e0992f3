// Chooses a Winograd method for a layer, and packs its weights for it.
#include "backends/cpu/matrix/winograd.h"

#include "backends/cpu/matrix/kinds.h"

typedef enum method { DIRECT, STORED, LEAN } method;

// An image of unknown size is taken to be a middling one. Costs are cycles for one input channel
// and one vector of outputs. Arithmetic overlaps with reading the weights from memory, at four
// bytes a cycle.
static method cheapest_method(const cpu_model *model, cpu_geometry g) {
    const size_t lanes = model->kernels.matrix.lanes;
    const size_t group = model->kernels.matrix.winograd.group;
    g.batch = g.batch ? g.batch : 1;
    g.y.output = g.y.output ? g.y.output : 28;
    g.x.output = g.x.output ? g.x.output : 28;
    const double tiles = (double)cpu_winograd_tiles(&g);
    const double padding = (double)ulna_round_up(g.channels, lanes) / (double)g.channels;
    const double transforms =
        tiles * ((250 * padding / (double)g.outputs) + (250 / (double)g.channels));
    const double direct = fmax(4.5 * (double)cpu_output_pixels(&g), 9.0 * (double)lanes);
    const double stored = fmax(18 * tiles, 36.0 * (double)lanes) + transforms;
    const double groups = ceil(tiles / (double)group);
    const double lean =
        (padding * fmax(groups * (double)((20 * group) + 36), 9.0 * (double)lanes)) + transforms;
    if (fmin(stored, lean) > 0.9 * direct) {
        return DIRECT;
    }
    return stored < lean ? STORED : LEAN;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, method wanted) {
    ULNA_TRY(ulna_cpu_supports_unit(layer, ULNA_OP_CONV, NULL));
    ULNA_TRY(ulna_cpu_supports_window(cpu_head(layer), NULL));
    const cpu_geometry g = ulna_cpu_geometry(cpu_head(layer));
    const bool was_chosen = layer->op == ULNA_OP_FUSED;
    return cpu_suits_winograd(&g) && model->winograd &&
                   (was_chosen || cheapest_method(model, g) == wanted)
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

// ---- Packing

cpu_panels ulna_cpu_winograd_panels(const cpu_model *model, const cpu_geometry *g, bool is_lean) {
    if (!is_lean) {
        return ulna_cpu_panels(model, CPU_WINOGRAD_POSITIONS * g->channels, g->outputs);
    }
    const size_t lanes = model->kernels.matrix.lanes;
    const size_t depth = 9 * ulna_round_up(g->channels, lanes);
    const size_t count = ulna_divide_up(g->outputs, lanes);
    return (cpu_panels){depth, g->outputs, count, lanes, ulna_size_mul(depth, count * lanes)};
}

static size_t count_stored(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    return ulna_size_add(ulna_cpu_winograd_panels(model, &geometry, false).floats,
                         ulna_cpu_winograd_panels(model, &geometry, true).floats);
}

static size_t count_lean(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    return ulna_cpu_winograd_panels(model, &geometry, true).floats;
}

// The windows of one vector of outputs.
static void pack_windows(const cpu_matrix_kernels *kernels, const cpu_geometry *g,
                         const float *weights, size_t column, float *to) {
    const size_t columns = ulna_min_size(kernels->lanes, g->outputs - column);
    for (size_t tap = 0; tap < 9; tap++) {
        const cpu_matrix taps = {weights + (((column * 9) + tap) * g->channels), g->channels,
                                 columns, 1, 9 * g->channels};
        kernels->pack(&taps, to + (tap * kernels->lanes), 9 * kernels->lanes);
    }
}

static ulna_status pack_lean(const cpu_model *model, const ulna_layer *head, const float *weights,
                             float *to, ulna_error *error) {
    (void)error;
    const cpu_geometry g = ulna_cpu_geometry(head);
    const cpu_panels panels = ulna_cpu_winograd_panels(model, &g, true);
    for (size_t column = 0; column < g.outputs; column += panels.width) {
        pack_windows(&model->kernels.matrix, &g, weights, column, to + (column * panels.depth));
    }
    return ULNA_OK;
}

static ulna_status pack_stored(const cpu_model *model, const ulna_layer *head, const float *weights,
                               float *to, ulna_error *error) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const cpu_geometry g = ulna_cpu_geometry(head);
    const cpu_panels panels = ulna_cpu_winograd_panels(model, &g, false);
    const size_t window_depth = ulna_cpu_winograd_panels(model, &g, true).depth;
    float *windows = to + panels.floats;
    ULNA_TRY(pack_lean(model, head, weights, windows, error));
    for (size_t column = 0; column < g.outputs; column += kernels->lanes) {
        const size_t first = column - (column % panels.width); // of its panel
        const size_t width = ulna_min_size(panels.width, g.outputs - first);
        kernels->winograd.weights(windows + (column * window_depth), g.channels,
                                  to + (first * panels.depth) + column - first,
                                  ulna_round_up(width, kernels->lanes));
    }
    return ULNA_OK;
}

static const cpu_packer stored_packer = {"winograd_f32", count_stored, pack_stored};
static const cpu_packer lean_packer = {"winograd_lean_f32", count_lean, pack_lean};

// ---- The two kinds

static ulna_status supports_stored(const cpu_model *model, const ulna_layer *layer,
                                   ulna_error *reason) {
    (void)reason;
    return supports(model, layer, STORED);
}

static ulna_status prepare_stored(const cpu_model *model, const ulna_layer *layer,
                                  ulna_prepared *prepared, ulna_error *error) {
    return ulna_cpu_prepare_unit(model, layer, &stored_packer, prepared, error);
}

static bool fits_stored(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return ulna_cpu_unit_fits(model, layer, &stored_packer, packed);
}

static ulna_status plan_stored(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                               ulna_error *error) {
    return ulna_cpu_plan_winograd(model, step, plan, false, error);
}

const cpu_kind ulna_cpu_winograd = {
    "winograd",
    ULNA_OP_CONV,
    supports_stored,
    prepare_stored,
    fits_stored,
    plan_stored,
    .run = ulna_cpu_run_winograd,
};

static ulna_status supports_lean(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    (void)reason;
    return supports(model, layer, LEAN);
}

static ulna_status prepare_lean(const cpu_model *model, const ulna_layer *layer,
                                ulna_prepared *prepared, ulna_error *error) {
    return ulna_cpu_prepare_unit(model, layer, &lean_packer, prepared, error);
}

static bool fits_lean(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return ulna_cpu_unit_fits(model, layer, &lean_packer, packed);
}

static ulna_status plan_lean(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    return ulna_cpu_plan_winograd(model, step, plan, true, error);
}

const cpu_kind ulna_cpu_winograd_lean = {
    "winograd_lean",
    ULNA_OP_CONV,
    supports_lean,
    prepare_lean,
    fits_lean,
    plan_lean,
    .run = ulna_cpu_run_winograd,
};
