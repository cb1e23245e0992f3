// Plans and runs Winograd's method along one axis, a block of tiles at a time.
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/conv/winograd_1d.h"
#include "backends/cpu/gemm/driver.h"

// An output's error is up to 2^-18 of the norm of all that its tile reads. So it stays near 1e-4 of
// its own window's norm if that is at most 2^5 times smaller, or its sum of squares 2^10 times.
#define MOST_ENERGY_RATIO 0x1p10F

// Tiles in a block: more if each block reads the weights from afar. With fewer than the least in
// all, reading the larger weights takes longer than the plain GEMM does.
enum { LEAST_TILES = 8, CACHED_TILES = 24, STREAMING_TILES = 48 };

// A thread's scratch has the inputs as [position][tile][channel], the sums of one panel likewise,
// and each tile's energies.
typedef struct winograd_step {
    cpu_1d_method method;
    bool is_short;
    cpu_gemm gemm; // if so
    cpu_blocks blocks;
    size_t depth;                    // the channels, in whole vectors
    size_t input_stride, sum_stride; // from one position to the next
    size_t sums_start, energies_start;
    size_t run_segments[CPU_1D_MOST_RUNS], tap_segments[CPU_1D_MOST_TAPS];
} winograd_step;

// ---- Planning

ulna_status ulna_cpu_plan_winograd_1d(cpu_plan *plan) {
    winograd_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    cpu_1d_method *m = &self->method;
    *m = ulna_cpu_1d_method(plan->model, plan->layer);
    m->plain.data = (const uint8_t *)plan->packed + m->plain_start;
    self->is_short = m->lines * m->axis.output < (size_t)LEAST_TILES * CPU_1D_TILE;
    if (self->is_short) {
        self->gemm = (cpu_gemm){.panels = m->plain, .geometry = m->geometry};
        return ulna_cpu_plan_gemm(plan, &self->gemm, 0);
    }
    const bool streams = m->size - m->transformed_start > plan->model->cache_size / 4;
    cpu_matrix_work work = {.products = 1,
                            .rows = (m->lines * m->line_tiles) - m->halo,
                            .groups = 1,
                            .panels = m->plain.count,
                            .block_rows = streams || m->halo ? STREAMING_TILES : CACHED_TILES,
                            .row_multiple = 1,
                            .splits_freely = true};
    work.divides_rows = 2 * work.rows >= 3 * work.block_rows;
    self->blocks = ulna_cpu_partition_matrix(plan->model, &work);

    const size_t tiles = self->blocks.block_rows + m->halo;
    const size_t positions = cpu_1d_positions(m->pairs);
    self->depth = ulna_round_up(m->geometry.channels, plan->model->kernels.lanes);
    self->input_stride = cpu_position_stride(tiles, self->depth);
    self->sum_stride = cpu_position_stride(self->blocks.block_rows, m->plain.width);
    self->sums_start = positions * self->input_stride;
    self->energies_start = self->sums_start + (positions * self->sum_stride);
    plan->thread_scratch = (self->energies_start + (tiles * CPU_1D_CELLS)) * sizeof(float);
    for (size_t run = 0; run < m->runs; run++) {
        self->run_segments[run] = run * m->axis.dilation * self->depth;
    }
    for (size_t tap = 0; tap < m->axis.taps; tap++) {
        self->tap_segments[tap] = tap * m->axis.dilation * m->geometry.channels;
    }
    // A tile costs about as much as two outputs of the plain GEMM.
    plan->phases[0] =
        (cpu_phase){self->blocks.tasks, ulna_cpu_gemm_cycles(&m->plain, work.rows * 2)};
    return ULNA_OK;
}

// ---- Running

typedef struct tile_cursor {
    size_t line, index; // among the line's tiles
    size_t phase;       // among those that interleave
    size_t first;       // of its outputs
} tile_cursor;

static tile_cursor tile_at(const cpu_1d_method *m, size_t tile) {
    const size_t index = tile % m->line_tiles;
    const size_t phase = index % m->axis.dilation;
    return (tile_cursor){tile / m->line_tiles, index, phase,
                         ((index - phase) * CPU_1D_TILE) + phase};
}

static void next_tile(const cpu_1d_method *m, tile_cursor *at) {
    at->first++;
    if (++at->index == m->line_tiles) {
        *at = (tile_cursor){at->line + 1};
    } else if (++at->phase == m->axis.dilation) {
        at->phase = 0;
        at->first = at->index * CPU_1D_TILE;
    }
}

// None for a tile of the halo.
static size_t outputs_of(const cpu_conv_axis *axis, const tile_cursor *at) {
    if (at->first + ((CPU_1D_TILE - 1) * axis->dilation) < axis->output) {
        return CPU_1D_TILE;
    }
    return at->first < axis->output ? ulna_divide_up(axis->output - at->first, axis->dilation) : 0;
}

static const float *line_of(const cpu_tasks *tasks, const tile_cursor *at) {
    const cpu_1d_method *m = &((const winograd_step *)tasks->state)->method;
    return (const float *)tasks->layer->inputs[0]->data +
           (at->line * m->axis.input * m->geometry.channels);
}

static void transform_inputs(const cpu_tasks *tasks, tile_cursor at, size_t count) {
    const winograd_step *self = tasks->state;
    const cpu_1d_method *m = &self->method;
    cpu_1d_input job = {.length = m->axis.input,
                        .channels = m->geometry.channels,
                        .dilation = m->axis.dilation,
                        .pairs = m->pairs,
                        .to = tasks->thread_scratch,
                        .position_stride = self->input_stride,
                        .energies = (float *)tasks->thread_scratch + self->energies_start};
    for (size_t i = 0; i < count; i++, next_tile(m, &at)) {
        job.line = line_of(tasks, &at);
        job.first = at.first - m->axis.pad;
        tasks->model->kernels.winograd_1d_input(&job);
        job.to += self->depth;
        job.energies += CPU_1D_CELLS;
    }
}

static void multiply(const cpu_tasks *tasks, size_t count, size_t panel, ulna_bytes *prefetch) {
    const winograd_step *self = tasks->state;
    const cpu_1d_method *m = &self->method;
    const size_t channels = m->geometry.channels;
    const size_t width =
        ulna_round_up(cpu_panel_columns(&m->plain, panel), tasks->model->kernels.lanes);
    const bool is_cached = m->size - m->transformed_start <= tasks->model->cache_size / 2 &&
                           tasks->thread->blocks_begun > 1;
    float *scratch = tasks->thread_scratch;
    cpu_gemm_call call = {.a = {.stride = self->depth,
                                .segments = self->run_segments,
                                .segment_count = m->runs,
                                .depth = channels},
                          .out = {NULL, count, width, m->plain.width},
                          .store = {.type = ULNA_FLOAT32, .low = -INFINITY, .high = INFINITY},
                          .cache_size = tasks->model->cache_size,
                          .prefetch = prefetch};
    const size_t finite = cpu_1d_positions(m->pairs) - 1;
    size_t start = cpu_1d_panel_start(m, panel);
    for (size_t position = 0; position < finite + m->has_infinity; position++) {
        if (position == finite) {
            call.a.segments += m->runs - 1;
            call.a.segment_count = 1;
        }
        call.a.data = scratch + (position * self->input_stride);
        call.panel = (const char *)tasks->packed + start;
        call.uncached = is_cached ? 0 : m->size - start;
        call.out.data = scratch + self->sums_start + (position * self->sum_stride);
        m->plain.microkernel->run(&call);
        start += m->runs * channels * width * sizeof(float);
    }
}

// The transforms mix all that a tile reads, so each output has the rounding error of the largest
// input, even if its window does not hold that.
static bool has_outlier(const cpu_1d_method *m, const float *energies, size_t outputs) {
    const size_t length = cpu_1d_cell_length(m->pairs);
    float least = energies[0];
    for (size_t cell = 1; ((cell - 1) * length) + 1 < outputs; cell++) {
        least = energies[cell] < least ? energies[cell] : least;
    }
    float total = 0;
    for (size_t run = 0; run < m->runs; run++, energies += m->axis.dilation * CPU_1D_CELLS) {
        total += (energies[0] + energies[1]) + (energies[2] + energies[3]);
    }
    return !(total < INFINITY && total <= least * MOST_ENERGY_RATIO);
}

// The first tap that lies at that pixel or past it, of a window that starts at `start`.
static size_t tap_reaching(const cpu_conv_axis *axis, size_t start, size_t pixel) {
    return start < pixel ? ulna_min_size(ulna_divide_up(pixel - start, axis->dilation), axis->taps)
                         : 0;
}

// A tile that reaches the padding takes an output at a time, each with the taps that do not.
static void convolve_directly(const cpu_tasks *tasks, const tile_cursor *at, size_t panel,
                              const cpu_1d_output *tile) {
    const winograd_step *self = tasks->state;
    const cpu_conv_axis *axis = &self->method.axis;
    const size_t channels = self->method.geometry.channels;
    const size_t tap_floats =
        channels * ulna_round_up(tile->out.columns, tasks->model->kernels.lanes);
    const size_t reach = at->first + ((tile->out.rows + axis->taps - 2) * axis->dilation);
    const size_t rows =
        at->first >= axis->pad && reach < axis->pad + axis->input ? tile->out.rows : 1;
    for (size_t row = 0; row < tile->out.rows; row += rows) {
        const size_t start = at->first + (row * axis->dilation);
        const size_t first = tap_reaching(axis, start, axis->pad);
        const size_t taps = tap_reaching(axis, start, axis->pad + axis->input) - first;
        const size_t pixel = taps ? start + (first * axis->dilation) - axis->pad : 0;
        const cpu_gemm_call call = {.a = {.data = line_of(tasks, at) + (pixel * channels),
                                          .stride = axis->dilation * channels,
                                          .segments = self->tap_segments,
                                          .segment_count = ulna_max_size(taps, 1),
                                          .depth = taps ? channels : 0},
                                    .panel =
                                        (const float *)cpu_panel_at(&self->method.plain, 0, panel) +
                                        (first * tap_floats),
                                    .out = {(float *)tile->out.data + (row * tile->out.stride),
                                            rows, tile->out.columns, tile->out.stride},
                                    .store = cpu_store_at(&tile->store, row * tile->out.stride, 0),
                                    .cache_size = tasks->model->cache_size,
                                    .prefetch = &(ulna_bytes){0}};
        self->method.plain.microkernel->run(&call);
    }
}

static void transform_outputs(const cpu_tasks *tasks, tile_cursor at, size_t count, size_t panel,
                              const cpu_output *output) {
    const winograd_step *self = tasks->state;
    const cpu_1d_method *m = &self->method;
    const size_t column = panel * m->plain.width;
    const float *scratch = tasks->thread_scratch;
    cpu_1d_output job = {
        .position_stride = self->sum_stride, .pairs = m->pairs, .has_infinity = m->has_infinity};
    for (size_t i = 0; i < count; i++, next_tile(m, &at)) {
        const size_t rows = outputs_of(&m->axis, &at);
        if (!rows) {
            continue;
        }
        const size_t pixel = (at.line * m->axis.output) + at.first;
        job.sums = scratch + self->sums_start + (i * m->plain.width);
        job.out =
            cpu_output_block(output, pixel, rows, column, cpu_panel_columns(&m->plain, panel));
        job.out.stride *= m->axis.dilation;
        job.store = cpu_store_at(&output->store, (pixel * output->pitch) + column, column);
        if (has_outlier(m, scratch + self->energies_start + (i * CPU_1D_CELLS), rows)) {
            convolve_directly(tasks, &at, panel, &job);
        } else {
            tasks->model->kernels.winograd_1d_output(&job);
        }
        if (output->op_count) {
            ulna_cpu_run_epilogue(output, &job.out, column);
        }
    }
}

void ulna_cpu_run_winograd_1d(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    const cpu_1d_method *m = &self->method;
    cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                             .output = ulna_cpu_open_output(tasks)};
    cpu_bind_columns(cpu_float_columns(m->geometry.outputs), tasks->packed, &operands.output.store);
    if (self->is_short) {
        ulna_cpu_run_gemm(tasks, &self->gemm, &operands);
        return;
    }
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_part part = ulna_cpu_next_part(&self->blocks, &task, tasks->end);
        const tile_cursor first = tile_at(m, part.first_row);
        if (cpu_begins_block(tasks->thread, part.block)) {
            transform_inputs(tasks, first, part.rows + m->halo);
        }
        ulna_bytes next = ulna_cpu_next_share(tasks->model, cpu_streamed_bytes(&operands.input),
                                              (ulna_bytes){0}, part.block, self->blocks.count);
        for (size_t panel = part.first_panel; panel < part.end_panel; panel++) {
            multiply(tasks, part.rows, panel, &next);
            transform_outputs(tasks, first, part.rows, panel, &operands.output);
        }
    }
}
