// 3x3 convolutions by Winograd's method: 36 multiplications for a tile of 16 outputs, not 144.
// Tiles of the input are transformed to 36 positions, each position is a matrix product, and the
// sums are transformed back. There are two kinds:
//
// - "winograd" stores transformed weights, as [panel][position][channel][width]. They are four
//   times as large, which pays if each serves many tiles.
// - "winograd_lean" stores the windows, as [vector of outputs][channel][tap][lane], and transforms
//   them as it multiplies. It is for small images, where reading weights is what takes the time.
#include "backends/cpu/matrix/geometry.h"
#include "backends/cpu/matrix/kinds.h"
#include "backends/cpu/matrix/output.h"
#include "backends/cpu/matrix/product.h"

#include <math.h>
#include <string.h>

#define SIDE CPU_WINOGRAD_SIDE
#define TILE CPU_WINOGRAD_TILE
#define POSITIONS ((size_t)SIDE * SIDE)
#define LEAN_SLICE_BYTES (18 << 10) // of windows, which stay in the level-1 cache

typedef enum method { DIRECT, STORED, LEAN } method;

// Where the transformed inputs of a block, or its sums for one panel, lie in scratch.
typedef struct layout {
    size_t position_stride, tile_stride, group_stride, vector_stride;
    size_t floats;
} layout;

// Tasks go through the panels of each block of tiles.
typedef struct winograd_step {
    cpu_unit unit;
    cpu_geometry geometry;
    bool is_lean;
    cpu_panels panels;
    size_t tiles_down, tiles_across, tiles;
    size_t group; // tiles that the multiplying kernel takes at once
    size_t block_tiles;
    layout inputs, sums;
} winograd_step;

static size_t count_tiles(const cpu_geometry *g) {
    return g->batch * ulna_divide_up(g->y.output, TILE) * ulna_divide_up(g->x.output, TILE);
}

// Costs are cycles for one input channel and one vector of outputs. Arithmetic overlaps with
// reading the weights from memory, at four bytes a cycle.
static method cheapest_method(const cpu_model *model, cpu_geometry g) {
    const size_t lanes = model->kernels.matrix.lanes;
    const size_t group = model->kernels.matrix.winograd.group;
    g.batch = g.batch ? g.batch : 1;
    g.y.output = g.y.output ? g.y.output : 28;
    g.x.output = g.x.output ? g.x.output : 28;
    const double tiles = (double)count_tiles(&g);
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

static bool is_three_dense_taps(const cpu_conv_axis *axis) {
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, method wanted) {
    ULNA_TRY(ulna_cpu_supports_unit(layer, ULNA_OP_CONV, NULL));
    ULNA_TRY(ulna_cpu_supports_window(cpu_head(layer), NULL));
    const cpu_geometry g = ulna_cpu_geometry(cpu_head(layer));
    const bool can = g.groups == 1 && is_three_dense_taps(&g.y) && is_three_dense_taps(&g.x);
    const bool was_chosen = layer->op == ULNA_OP_FUSED;
    return can && model->winograd && (was_chosen || cheapest_method(model, g) == wanted)
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

// ---- Packing

static cpu_panels panels_of(const cpu_model *model, const cpu_geometry *g, bool is_lean) {
    if (!is_lean) {
        return ulna_cpu_panels(model, POSITIONS * g->channels, g->outputs);
    }
    const size_t lanes = model->kernels.matrix.lanes;
    const size_t depth = 9 * ulna_round_up(g->channels, lanes);
    const size_t count = ulna_divide_up(g->outputs, lanes);
    return (cpu_panels){depth, g->outputs, count, lanes, ulna_size_mul(depth, count * lanes)};
}

static size_t count_stored(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    return panels_of(model, &geometry, false).floats;
}

static size_t count_lean(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    return panels_of(model, &geometry, true).floats;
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
    const cpu_panels panels = panels_of(model, &g, true);
    for (size_t column = 0; column < g.outputs; column += panels.width) {
        pack_windows(&model->kernels.matrix, &g, weights, column, to + (column * panels.depth));
    }
    return ULNA_OK;
}

static ulna_status pack_stored(const cpu_model *model, const ulna_layer *head, const float *weights,
                               float *to, ulna_error *error) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const ulna_allocator *allocator = &model->host->allocator;
    const cpu_geometry g = ulna_cpu_geometry(head);
    const cpu_panels panels = panels_of(model, &g, false);
    float *windows = ulna_allocate_zeroed(allocator, 9 * g.channels, kernels->lanes * sizeof *to);
    if (!windows) {
        return ulna_out_of_memory(error);
    }
    for (size_t column = 0; column < g.outputs; column += kernels->lanes) {
        const size_t first = column - (column % panels.width); // of its panel
        const size_t width = ulna_min_size(panels.width, g.outputs - first);
        pack_windows(kernels, &g, weights, column, windows);
        kernels->winograd.weights(windows, g.channels, to + (first * panels.depth) + column - first,
                                  ulna_round_up(width, kernels->lanes));
    }
    ulna_release(allocator, windows);
    return ULNA_OK;
}

static const cpu_packer stored_packer = {"winograd_f32", count_stored, pack_stored};
static const cpu_packer lean_packer = {"winograd_lean_f32", count_lean, pack_lean};

// ---- Planning

// As [position][tile][column]. A line between positions keeps them in different cache sets.
static layout stored_layout(size_t tiles, size_t columns, size_t lanes) {
    const size_t position = ulna_round_up(tiles * columns, 2 * CPU_LINE_FLOATS) + CPU_LINE_FLOATS;
    return (layout){position, columns, columns, lanes, POSITIONS * position};
}

// As [group][vector][position][tile][lane].
static layout lean_layout(size_t tiles, size_t columns, size_t lanes, size_t group) {
    const size_t group_stride = POSITIONS * group * columns;
    return (layout){group * lanes, lanes, group_stride, POSITIONS * group * lanes,
                    ulna_divide_up(tiles, group) * group_stride};
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan, bool is_lean,
                             ulna_error *error) {
    winograd_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->unit = ulna_cpu_read_unit(step->layer, 0);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(self->unit.layers[0]);
    const size_t lanes = model->kernels.matrix.lanes;
    const size_t depth = ulna_round_up(g.channels, lanes);
    self->is_lean = is_lean;
    self->panels = panels_of(model, &g, is_lean);
    self->tiles_down = ulna_divide_up(g.y.output, TILE);
    self->tiles_across = ulna_divide_up(g.x.output, TILE);
    self->tiles = count_tiles(&g);
    self->group = is_lean ? model->kernels.matrix.winograd.group : 1;

    const size_t width = self->panels.width;
    const size_t tile_bytes = POSITIONS * (depth + width) * sizeof(float);
    const size_t size =
        (size_t)ulna_clamp_int((int64_t)(model->cache_size / 2 / tile_bytes), 24, 36);
    size_t blocks = ulna_max_size((self->tiles + (size / 2)) / size, 1);
    if (blocks > 1 || self->panels.count < model->threads) {
        blocks = ulna_round_up(blocks, model->threads);
    }
    const size_t tiles = ulna_round_up(ulna_divide_up(self->tiles, blocks), self->group);
    self->block_tiles = tiles;
    self->inputs = is_lean ? lean_layout(tiles, depth, lanes, self->group)
                           : stored_layout(tiles, depth, lanes);
    self->sums = is_lean ? lean_layout(tiles, width, lanes, self->group)
                         : stored_layout(tiles, width, lanes);

    ulna_cpu_plan_output(&self->unit, true, step, plan);
    plan->thread_scratch = (self->inputs.floats + self->sums.floats) * sizeof(float);
    plan->phases[0] = (cpu_phase){ulna_divide_up(self->tiles, tiles) * self->panels.count,
                                  ulna_size_mul(self->tiles * 18, depth * g.outputs / lanes)};
    return ULNA_OK;
}

// ---- Running

// A tile's first output pixel.
typedef struct place {
    size_t image, y, x;
} place;

static place place_of(const winograd_step *self, size_t tile) {
    const size_t row = tile / self->tiles_across;
    return (place){row / self->tiles_down, row % self->tiles_down * TILE,
                   tile % self->tiles_across * TILE};
}

static void advance(const cpu_geometry *g, place *p) {
    p->x += TILE;
    if (p->x >= g->x.output) {
        *p = p->y + TILE < g->y.output ? (place){p->image, p->y + TILE} : (place){p->image + 1};
    }
}

static size_t offset_in(const layout *in, uint32_t group, uint32_t tile) {
    return (tile / group * in->group_stride) + (tile % group * in->tile_stride);
}

// Bit i: the tile's i-th input along the axis is in the image.
static unsigned inside(const cpu_conv_axis *axis, size_t first_output) {
    unsigned bits = 0;
    for (size_t i = 0; i < SIDE; i++) {
        bits |= (unsigned)(first_output + i - axis->pad < axis->input) << i;
    }
    return bits;
}

static void transform_inputs(const cpu_tasks *tasks, size_t first, size_t count) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    cpu_winograd_input tile = {.image = self->unit.layers[0]->inputs[0]->data,
                               .channels = g->channels,
                               .row_stride = g->x.input * g->channels,
                               .position_stride = self->inputs.position_stride,
                               .vector_stride = self->inputs.vector_stride};
    place p = place_of(self, first);
    for (size_t i = 0; i < count; i++, advance(g, &p)) {
        const size_t row = (p.image * g->y.input) + p.y - g->y.pad;
        tile.corner = (row * tile.row_stride) + ((p.x - g->x.pad) * g->channels);
        tile.rows = inside(&g->y, p.y);
        tile.columns = inside(&g->x, p.x);
        tile.to = (float *)tasks->thread_scratch + offset_in(&self->inputs, self->group, i);
        tasks->model->kernels.matrix.winograd.input(&tile);
    }
}

static void multiply_stored(const cpu_tasks *tasks, const float *panel, size_t count,
                            size_t width) {
    const winograd_step *self = tasks->state;
    const size_t floats = self->geometry.channels * width;
    float *inputs = tasks->thread_scratch;
    cpu_strip strip = {
        .a = ulna_cpu_plain_rows(inputs, self->inputs.tile_stride, self->geometry.channels),
        .panel = panel,
        .out = {inputs + self->inputs.floats, count, width, self->sums.tile_stride},
        .finish = {.low = -INFINITY, .high = INFINITY},
        .upcoming_size = floats * sizeof(float)};
    for (size_t position = 0; position < POSITIONS; position++) {
        strip.upcoming = strip.panel + floats;
        tasks->model->kernels.matrix.multiply(&strip);
        strip.a.data += self->inputs.position_stride;
        strip.panel += floats;
        strip.out.data += self->sums.position_stride;
    }
}

static void multiply_lean(const cpu_tasks *tasks, const float *panel, size_t count, size_t lanes) {
    const winograd_step *self = tasks->state;
    const size_t vector_floats = 9 * lanes * lanes;
    const size_t vectors = ulna_divide_up(self->geometry.channels, lanes);
    const size_t slice = LEAN_SLICE_BYTES / sizeof(float) / vector_floats;
    const size_t groups = ulna_divide_up(count, self->group);
    const size_t step = ulna_divide_up(9 * lanes * sizeof(float), groups * SIDE * 2);
    float *inputs = tasks->thread_scratch;
    for (size_t vector = 0; vector < vectors; vector += slice) {
        cpu_winograd_lean job = {inputs + (vector * self->inputs.vector_stride),
                                 panel + (vector * vector_floats),
                                 ulna_min_size(slice, vectors - vector),
                                 inputs + self->inputs.floats,
                                 .adds = vector > 0,
                                 .upcoming_step = step};
        job.upcoming = (uintptr_t)(job.windows + (job.vectors * vector_floats));
        for (size_t group = 0; group < groups; group++) {
            tasks->model->kernels.matrix.winograd.multiply_lean(&job);
            job.inputs += self->inputs.group_stride;
            job.sums += self->sums.group_stride;
            job.upcoming += job.vectors * lanes * SIDE * 2 * step;
        }
    }
}

static void transform_outputs(const cpu_tasks *tasks, size_t first, size_t count, size_t column,
                              const cpu_output *output) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const float *sums = (const float *)tasks->thread_scratch + self->inputs.floats;
    const size_t columns = ulna_min_size(self->panels.width, g->outputs - column);
    place p = place_of(self, first);
    for (size_t i = 0; i < count; i++, advance(g, &p)) {
        const size_t pixel = (((p.image * g->y.output) + p.y) * g->x.output) + p.x;
        const size_t offset = (pixel * g->outputs) + column;
        const cpu_winograd_output tile = {
            sums + offset_in(&self->sums, self->group, i),
            self->sums.position_stride,
            {output->data + offset, ulna_min_size(TILE, g->x.output - p.x), columns, g->outputs},
            ulna_min_size(TILE, g->y.output - p.y),
            g->x.output * g->outputs,
            cpu_finish_at(&output->finish, offset, column)};
        tasks->model->kernels.matrix.winograd.output(&tile);
    }
}

static void run(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    const cpu_panels *panels = &self->panels;
    cpu_output output;
    if (!ulna_cpu_open_output(&self->unit, tasks, &output)) {
        return;
    }
    const float *weights = ulna_cpu_packed_weights(&self->unit, tasks->packed);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t block = task / panels->count;
        const size_t first = block * self->block_tiles;
        const size_t count = ulna_min_size(self->block_tiles, self->tiles - first);
        if (*tasks->memo != block) {
            transform_inputs(tasks, first, count);
            *tasks->memo = block;
        }
        const size_t column = task % panels->count * panels->width;
        const size_t width = ulna_round_up(ulna_min_size(panels->width, panels->columns - column),
                                           tasks->model->kernels.matrix.lanes);
        const float *panel = weights + (column * panels->depth);
        (self->is_lean ? multiply_lean : multiply_stored)(tasks, panel, count, width);
        transform_outputs(tasks, first, count, column, &output);
    }
}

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
    return plan_step(model, step, plan, false, error);
}

const cpu_kind ulna_cpu_winograd = {
    "winograd", ULNA_OP_CONV, supports_stored, prepare_stored, fits_stored, plan_stored, .run = run,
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
    return plan_step(model, step, plan, true, error);
}

const cpu_kind ulna_cpu_winograd_lean = {
    "winograd_lean", ULNA_OP_CONV, supports_lean, prepare_lean, fits_lean, plan_lean, .run = run,
};
