// Convolutions with one output for each input channel. With a multiplier they run as groups.
#include "backends/cpu/matrix/depthwise.h"

#include "backends/cpu/matrix/kinds.h"

#define BAND_ROWS 8

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    ULNA_TRY(ulna_cpu_supports_unit(layer, ULNA_OP_CONV, reason));
    ULNA_TRY(ulna_cpu_supports_window(cpu_head(layer), reason));
    const cpu_geometry g = ulna_cpu_geometry(cpu_head(layer));
    const bool is_depthwise = g.groups == g.channels && g.groups == g.outputs;
    const bool is_long_filter = g.channels == 1 && g.x.taps > 7; // a product is ten times as fast
    return is_depthwise && !is_long_filter && g.y.taps <= CPU_DEPTHWISE_MAX_ROWS ? ULNA_OK
                                                                                 : ULNA_UNSUPPORTED;
}

static size_t count_weights(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry g = ulna_cpu_geometry(head);
    return ulna_round_up(g.channels, model->kernels.matrix.lanes) * g.y.taps * g.x.taps;
}

static ulna_status pack_weights(const cpu_model *model, const ulna_layer *head,
                                const float *weights, float *to, ulna_error *error) {
    (void)error;
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const cpu_geometry g = ulna_cpu_geometry(head);
    const size_t taps = g.y.taps * g.x.taps;
    const size_t lanes = ulna_min_size(kernels->lanes, g.channels);
    for (size_t next = 0; next < g.channels; next += lanes) {
        const size_t channel = ulna_min_size(next, g.channels - lanes);
        const cpu_matrix block = {weights + (channel * taps), taps, lanes, 1, taps};
        kernels->pack(&block, to + (next * taps), kernels->lanes);
    }
    return ULNA_OK;
}

const cpu_packer ulna_cpu_depthwise_packer = {"depthwise_f32", count_weights, pack_weights};

// As many as the kernel's table holds. A dilated window has rows of its own for each output row.
static size_t rows_at_once(const cpu_conv_axis *y) {
    const size_t most = ((CPU_DEPTHWISE_MAX_ROWS - y->taps) / y->stride) + 1;
    return y->dilation == 1 ? ulna_min_size(most, BAND_ROWS) : 1;
}

// Points the band at the inputs of as many rows, from `first` on, as it can take.
static void aim_band(cpu_depthwise_band *band, const cpu_geometry *geometry, cpu_image input,
                     size_t first, size_t end) {
    const cpu_conv_axis *y = &geometry->y;
    const size_t row_floats = geometry->x.input * geometry->channels;
    band->y = *y;
    band->x = geometry->x;
    band->channels = geometry->channels;
    band->rows = ulna_min_size(rows_at_once(y), end - first);
    size_t lap = 0; // the row at the start of the ring
    for (size_t i = 0; i < ((band->rows - 1) * y->stride) + y->taps; i++) {
        const size_t from = (first * y->stride) + (i * y->dilation) - y->pad;
        const bool is_inside = from < y->input && row_floats;
        if (is_inside && from - lap >= input.held) {
            lap = from - (from % input.held);
        }
        band->inputs[i] = is_inside ? input.data + ((from - lap) * row_floats) : NULL;
    }
}

void ulna_cpu_max_pool_rows(const cpu_model *model, const cpu_geometry *geometry, cpu_image input,
                            size_t first, size_t end, float *out) {
    cpu_depthwise_band band;
    for (size_t row = first; row < end; row += band.rows) {
        aim_band(&band, geometry, input, row, end);
        band.out = out + ((row - first) * band.x.output * band.channels);
        model->kernels.matrix.max_pool(&band);
    }
}

void ulna_cpu_depthwise_rows(const cpu_model *model, const cpu_geometry *geometry,
                             const float *weights, cpu_image input, size_t first, size_t end,
                             const cpu_output *output) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const size_t channels = geometry->channels;
    cpu_depthwise_band band;
    band.weights = weights;
    for (size_t row = first; row < end; row += band.rows) {
        aim_band(&band, geometry, input, row, end);
        const size_t offset = (row - first) * band.x.output * channels;
        cpu_finish rest = cpu_finish_at(&output->finish, offset, 0);
        band.out = output->data + offset;
        band.finish = rest.addend ? cpu_plain_finish(rest.bias) : rest;
        kernels->depthwise(&band);

        const cpu_block block = {band.out, band.rows * band.x.output, channels, channels};
        rest.bias = NULL;
        if (rest.addend) {
            kernels->finish(&block, &rest);
        } else if (rest.activate) {
            rest.activate(&block, &rest);
        }
    }
}

uint64_t ulna_cpu_depthwise_cycles(const cpu_model *model, const cpu_geometry *geometry) {
    const size_t vectors = ulna_divide_up(geometry->channels, model->kernels.matrix.lanes);
    return ulna_size_mul(cpu_output_pixels(geometry) * vectors,
                         geometry->y.taps * geometry->x.taps);
}

typedef struct depthwise_step {
    cpu_unit unit;
    cpu_geometry geometry;
} depthwise_step;

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    return ulna_cpu_prepare_unit(model, layer, &ulna_cpu_depthwise_packer, prepared, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return ulna_cpu_unit_fits(model, layer, &ulna_cpu_depthwise_packer, packed);
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    depthwise_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->unit = ulna_cpu_read_unit(step->layer, 0);
    self->geometry = ulna_cpu_geometry(self->unit.layers[0]);
    ulna_cpu_plan_output(&self->unit, false, step, plan);
    plan->phases[0] = (cpu_phase){self->geometry.batch * self->geometry.y.output,
                                  ulna_cpu_depthwise_cycles(model, &self->geometry)};
    return ULNA_OK;
}

// A task is a row of the output.
static void run(const cpu_tasks *tasks) {
    const depthwise_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    cpu_output output;
    if (!ulna_cpu_open_output(&self->unit, tasks, &output)) {
        return;
    }
    const float *input = self->unit.layers[0]->inputs[0]->data;
    const float *weights = ulna_cpu_packed_weights(&self->unit, tasks->packed);
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t image = task / g->y.output * g->y.input * g->x.input * g->channels;
        const size_t first = task % g->y.output;
        const size_t count = ulna_min_size(g->y.output - first, tasks->end - task);
        const size_t offset = task * g->x.output * g->channels;
        const cpu_output rows = {output.data + offset, cpu_finish_at(&output.finish, offset, 0)};
        ulna_cpu_depthwise_rows(tasks->model, g, weights, (cpu_image){input + image, g->y.input},
                                first, first + count, &rows);
        task += count;
    }
}

const cpu_kind ulna_cpu_depthwise = {
    "depthwise", ULNA_OP_CONV, supports, prepare, fits, plan_step, .run = run,
};
