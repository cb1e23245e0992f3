// Plans and runs a float32 Winograd convolution, a block of tiles at a time.
#include "backends/cpu/conv/winograd_f32.h"
#include "backends/cpu/gemm/driver.h"

#define SIDE CPU_WINOGRAD_SIDE
#define TILE CPU_WINOGRAD_TILE
#define POSITIONS CPU_WINOGRAD_POSITIONS
// Of windows: over half the level-1 cache would evict the inputs.
#define LEAN_SLICE_BYTES (18 << 10)

// Tiles in a block. A weight should serve four of the microkernel's tiles of rows, and gains little
// beyond six; or eight, if each block reads the weights from afar.
enum { LEAST_TILES = 24, MOST_TILES = 36, STREAMING_TILES = 48 };

// Where the transformed inputs of a block, or its sums for one panel, lie in scratch.
typedef struct placing {
    size_t position_stride, tile_stride, group_stride, vector_stride;
    size_t floats;
} placing;

// A thread's scratch has the inputs, the sums, and for each tile whether it was transformed.
typedef struct winograd_step {
    cpu_geometry geometry;
    cpu_winograd_layout layout;
    size_t group; // tiles that the multiplying kernel takes at once
    cpu_blocks blocks;
    placing inputs, sums;
} winograd_step;

// ---- Planning

static placing place_tiles(const winograd_step *self, size_t columns, size_t lanes) {
    const size_t tiles = self->blocks.block_rows;
    if (self->layout.is_lean) { // as [group][vector][position][tile][lane]
        const size_t group_stride = POSITIONS * self->group * columns;
        return (placing){.position_stride = self->group * lanes,
                         .tile_stride = lanes,
                         .group_stride = group_stride,
                         .vector_stride = POSITIONS * self->group * lanes,
                         .floats = tiles / self->group * group_stride};
    }
    // As [position][tile][column].
    const size_t position = cpu_position_stride(tiles, columns);
    return (placing){.position_stride = position,
                     .tile_stride = columns,
                     .group_stride = columns,
                     .vector_stride = lanes,
                     .floats = POSITIONS * position};
}

ulna_status ulna_cpu_plan_winograd(cpu_plan *plan, bool is_lean) {
    winograd_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(plan->layer);
    const cpu_winograd_layout layout = self->layout =
        ulna_cpu_winograd_layout(plan->model, &g, is_lean);
    const size_t lanes = plan->model->kernels.lanes;
    const size_t depth = ulna_round_up(cpu_winograd_depth(&g), lanes);
    self->group = is_lean ? plan->model->kernels.winograd_f32.group : 1;

    const size_t weights = layout.end - (is_lean ? layout.windows_start : layout.transformed_start);
    const size_t fitting =
        plan->model->cache_size / 2 / (POSITIONS * (depth + layout.width) * sizeof(float));
    cpu_matrix_work work = {
        .products = 1,
        .rows = cpu_winograd_tiles(&g, TILE),
        .groups = 1,
        .panels = layout.panels,
        .block_rows = weights * sizeof(float) > plan->model->cache_size
                          ? STREAMING_TILES
                          : (size_t)ulna_clamp_int((int64_t)fitting, LEAST_TILES, MOST_TILES),
        .row_multiple = self->group,
        .splits_freely = true};
    // Threads divide the tiles if those make several blocks in any case.
    work.divides_rows = 2 * work.rows >= 3 * work.block_rows;
    const double vectors = (double)layout.width / (double)lanes;
    work.row_cycles = (double)depth * ((CPU_WINOGRAD_TRANSFORM_CYCLES / (double)lanes) +
                                       (TILE * TILE * sizeof(float) / CPU_ROW_BYTES_A_CYCLE));
    work.product_cycles =
        vectors * ((POSITIONS / 2.0 * (double)depth) + CPU_WINOGRAD_TRANSFORM_CYCLES);
    work.panel_size = weights * sizeof(float) / layout.panels;
    work.tile_rows = self->group;
    self->blocks = ulna_cpu_partition_matrix(plan->model, &work);
    self->inputs = place_tiles(self, depth, lanes);
    self->sums = place_tiles(self, layout.width, lanes);
    plan->thread_scratch = ((self->inputs.floats + self->sums.floats) * sizeof(float)) +
                           (self->blocks.block_rows * sizeof(bool));
    plan->phases[0] = (cpu_phase){
        self->blocks.tasks, ulna_size_mul(work.rows * POSITIONS / 2, depth * g.outputs / lanes)};
    return ULNA_OK;
}

// ---- Running

static float *inputs_of(const cpu_tasks *tasks, uint32_t tile) {
    const winograd_step *self = tasks->state;
    const uint32_t group = (uint32_t)self->group;
    return (float *)tasks->thread_scratch + (tile / group * self->inputs.group_stride) +
           (tile % group * self->inputs.tile_stride);
}

static float *sums_of(const cpu_tasks *tasks, uint32_t tile) {
    const winograd_step *self = tasks->state;
    const uint32_t group = (uint32_t)self->group;
    return (float *)tasks->thread_scratch + self->inputs.floats +
           (tile / group * self->sums.group_stride) + (tile % group * self->sums.tile_stride);
}

static bool *transformed_flags(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    return (bool *)((float *)tasks->thread_scratch + self->inputs.floats + self->sums.floats);
}

static const float *windows_of(const cpu_tasks *tasks, size_t column) {
    const cpu_winograd_layout *layout = &((const winograd_step *)tasks->state)->layout;
    return (const float *)tasks->packed + layout->windows_start + (column * layout->window_depth);
}

static void transform_inputs(const cpu_tasks *tasks, cpu_tile_cursor at, size_t count) {
    const winograd_step *self = tasks->state;
    cpu_winograd_input job = {.image = tasks->layer->inputs[0]->data,
                              .position_stride = self->inputs.position_stride,
                              .vector_stride = self->inputs.vector_stride};
    for (uint32_t i = 0; i < count; i++, cpu_next_tile(&at)) {
        cpu_aim_input(&at, &job);
        job.to = inputs_of(tasks, i);
        transformed_flags(tasks)[i] = tasks->model->kernels.winograd_f32.input(&job);
    }
}

static void multiply_stored(const cpu_tasks *tasks, size_t count, size_t column, size_t columns) {
    const winograd_step *self = tasks->state;
    const size_t channels = cpu_winograd_depth(&self->geometry);
    const size_t width = ulna_round_up(columns, tasks->model->kernels.lanes);
    const float *panel = (const float *)tasks->packed + self->layout.transformed_start +
                         (column * POSITIONS * channels);
    cpu_gemm_call call = {.a = cpu_plain_rows(NULL, self->inputs.tile_stride, channels),
                          .out = {NULL, count, width, self->sums.tile_stride},
                          .store = {.type = ULNA_FLOAT32, .low = -INFINITY, .high = INFINITY},
                          .cache_size = tasks->model->cache_size,
                          .uncached = SIZE_MAX};
    const float *inputs = inputs_of(tasks, 0);
    float *sums = sums_of(tasks, 0);
    for (size_t position = 0; position < POSITIONS; position++) {
        call.a.data = inputs + (position * self->inputs.position_stride);
        call.panel = panel + (position * channels * width);
        call.out.data = sums + (position * self->sums.position_stride);
        self->layout.microkernel->run(&call);
    }
}

// A slice of the channels goes through all the groups of tiles, which prefetch the next between
// them.
static void multiply_lean(const cpu_tasks *tasks, size_t count, size_t column) {
    const winograd_step *self = tasks->state;
    const size_t lanes = self->layout.width;
    const size_t vector_floats = 9 * lanes * lanes;
    const size_t vectors = ulna_divide_up(cpu_winograd_depth(&self->geometry), lanes);
    const size_t slice = LEAN_SLICE_BYTES / sizeof(float) / vector_floats;
    const size_t groups = ulna_divide_up(count, self->group);
    const size_t stride = ulna_divide_up(9 * lanes * sizeof(float), groups * SIDE * 2);
    for (size_t vector = 0; vector < vectors; vector += slice) {
        cpu_winograd_lean job = {.inputs =
                                     inputs_of(tasks, 0) + (vector * self->inputs.vector_stride),
                                 .windows = windows_of(tasks, column) + (vector * vector_floats),
                                 .vectors = ulna_min_size(slice, vectors - vector),
                                 .sums = sums_of(tasks, 0),
                                 .adds = vector > 0,
                                 .prefetch_stride = stride};
        job.prefetch = (uintptr_t)(job.windows + (job.vectors * vector_floats));
        for (size_t group = 0; group < groups; group++) {
            tasks->model->kernels.winograd_f32.multiply_lean(&job);
            job.inputs += self->inputs.group_stride;
            job.sums += self->sums.group_stride;
            job.prefetch += job.vectors * lanes * SIDE * 2 * stride;
        }
    }
}

static void convolve_directly(const cpu_tasks *tasks, const cpu_tile_cursor *at, uint32_t tile,
                              const cpu_output *output, size_t column, size_t end) {
    const winograd_step *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    for (; column < end; column += kernels->lanes) {
        const cpu_winograd_direct job = {.inputs = inputs_of(tasks, tile),
                                         .channels = cpu_winograd_depth(&self->geometry),
                                         .position_stride = self->inputs.position_stride,
                                         .vector_stride = self->inputs.vector_stride,
                                         .windows = windows_of(tasks, column)};
        cpu_winograd_output place;
        cpu_aim_output(at, output, column, ulna_min_size(kernels->lanes, end - column), &place);
        kernels->winograd_f32.output_directly(&job, &place);
    }
}

static void transform_outputs(const cpu_tasks *tasks, cpu_tile_cursor at, size_t count,
                              const cpu_output *output, size_t column, size_t columns) {
    const winograd_step *self = tasks->state;
    cpu_winograd_output job = {.position_stride = self->sums.position_stride};
    for (uint32_t i = 0; i < count; i++, cpu_next_tile(&at)) {
        if (transformed_flags(tasks)[i]) {
            cpu_aim_output(&at, output, column, columns, &job);
            job.sums = sums_of(tasks, i);
            tasks->model->kernels.winograd_f32.output(&job);
        } else {
            convolve_directly(tasks, &at, i, output, column, column + columns);
        }
        cpu_run_epilogue_on_tiles(at, 1, output, column, columns);
    }
}

void ulna_cpu_run_winograd(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    cpu_output output = ulna_cpu_open_output(tasks);
    cpu_bind_columns(cpu_float_columns(g->outputs), tasks->packed, &output.store);
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_part part = ulna_cpu_next_part(&self->blocks, &task, tasks->end);
        const cpu_tile_cursor first = cpu_tile_at(g, TILE, part.first_row);
        if (cpu_begins_block(tasks->thread, part.block)) {
            transform_inputs(tasks, first, part.rows);
        }
        for (size_t panel = part.first_panel; panel < part.end_panel; panel++) {
            const size_t column = panel * self->layout.width;
            const size_t columns = ulna_min_size(self->layout.width, g->outputs - column);
            if (self->layout.is_lean) {
                multiply_lean(tasks, part.rows, column);
            } else {
                multiply_stored(tasks, part.rows, column, columns);
            }
            transform_outputs(tasks, first, part.rows, &output, column, columns);
        }
    }
}
