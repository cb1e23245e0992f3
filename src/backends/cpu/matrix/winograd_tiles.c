// Plans and runs a Winograd convolution, a block of tiles at a time.
#include "backends/cpu/matrix/winograd.h"

#define SIDE CPU_WINOGRAD_SIDE
#define TILE CPU_WINOGRAD_TILE
#define POSITIONS CPU_WINOGRAD_POSITIONS
#define LEAN_SLICE_BYTES (18 << 10) // of windows, which stay in the level-1 cache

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

ulna_status ulna_cpu_plan_winograd(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                                   bool is_lean, ulna_error *error) {
    winograd_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->unit = ulna_cpu_read_unit(step->layer, 0);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(self->unit.layers[0]);
    const size_t lanes = model->kernels.matrix.lanes;
    const size_t depth = ulna_round_up(g.channels, lanes);
    self->is_lean = is_lean;
    self->panels = ulna_cpu_winograd_panels(model, &g, is_lean);
    self->tiles_down = ulna_divide_up(g.y.output, TILE);
    self->tiles_across = ulna_divide_up(g.x.output, TILE);
    self->tiles = cpu_winograd_tiles(&g);
    self->group = is_lean ? model->kernels.matrix.winograd.group : 1;

    const size_t width = self->panels.width;
    const size_t tile_bytes = POSITIONS * (depth + width) * sizeof(float);
    const int64_t fitting = (int64_t)(model->cache_size / 2 / tile_bytes);
    // Weights that do not stay in the cache are read again for each block.
    const bool streams = self->panels.floats * sizeof(float) > model->cache_size;
    const size_t size = streams ? 48 : (size_t)ulna_clamp_int(fitting, 24, 36);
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

    cpu_plan_pitch(&self->unit, step);
    ulna_cpu_plan_output(&self->unit, true, step, plan);
    plan->thread_scratch = ((self->inputs.floats + self->sums.floats) * sizeof(float)) + tiles;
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

// For each tile of the block, after the inputs and the sums.
static bool *transformed_flags(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    return (bool *)((float *)tasks->thread_scratch + self->inputs.floats + self->sums.floats);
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
        tile.rows = cpu_inputs_inside(&g->y, p.y, SIDE);
        tile.columns = cpu_inputs_inside(&g->x, p.x, SIDE);
        tile.to = (float *)tasks->thread_scratch + offset_in(&self->inputs, self->group, i);
        tile.height = g->y.output - p.y;
        tile.width = g->x.output - p.x;
        transformed_flags(tasks)[i] = tasks->model->kernels.matrix.winograd.input(&tile);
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
        .finish = cpu_plain_finish(NULL),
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

static void convolve_directly(const cpu_tasks *tasks, size_t index, size_t column,
                              const cpu_winograd_output *tile) {
    const winograd_step *self = tasks->state;
    const cpu_panels windows = ulna_cpu_winograd_panels(tasks->model, &self->geometry, true);
    const float *weights = ulna_cpu_packed_weights(&self->unit, tasks->packed) +
                           (self->is_lean ? 0 : self->panels.floats);
    for (size_t done = 0; done < tile->out.columns; done += windows.width) {
        const cpu_winograd_direct job = {
            (const float *)tasks->thread_scratch + offset_in(&self->inputs, self->group, index),
            self->geometry.channels, self->inputs.position_stride, self->inputs.vector_stride,
            weights + ((column + done) * windows.depth)};
        cpu_winograd_output part = *tile;
        part.out.data += done;
        part.out.columns = ulna_min_size(windows.width, tile->out.columns - done);
        part.finish = cpu_finish_at(&tile->finish, done, done);
        tasks->model->kernels.matrix.winograd.output_directly(&job, &part);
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
        const size_t offset = (pixel * output->pitch) + column;
        const cpu_winograd_output tile = {
            sums + offset_in(&self->sums, self->group, i),
            self->sums.position_stride,
            {output->data + offset, ulna_min_size(TILE, g->x.output - p.x), columns, output->pitch},
            ulna_min_size(TILE, g->y.output - p.y),
            g->x.output * output->pitch,
            cpu_finish_at(&output->finish, offset, column)};
        if (transformed_flags(tasks)[i]) {
            tasks->model->kernels.matrix.winograd.output(&tile);
        } else {
            convolve_directly(tasks, i, column, &tile);
        }
    }
}

void ulna_cpu_run_winograd(const cpu_tasks *tasks) {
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
