// 8-bit 3x3 convolutions by Winograd's F(2,3) or F(4,3), exactly: a GEMM of int16 for each position
// of a tile, between transforms in whole numbers.
//
//     packed: stored_side   the columns   the panels, as [panel][position]
#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#include <stdlib.h>

#define FEW_TILES 16 // too few to be worth many megabytes of weights
// Cycles, beside multiplying. These three were fitted to timings of ResNet's layers on a Skylake.
#define DIRECT_CYCLES 10 // im2col and the store, for a vector of outputs
#define OUTPUT_CYCLES 9  // for a vector of sums at one position
#define INPUT_CYCLES 7   // for a vector of int16 at one position
// Arithmetic hides only part of the wait for weights that come from afar.
#define UNCACHED_BYTES_A_CYCLE 12
// A larger tile has more weights to load and keep, so it must be clearly quicker.
#define WORTH_ITS_WEIGHTS 0.88

typedef struct stored_side {
    _Alignas(ULNA_CACHE_LINE) uint32_t side; // of a tile of outputs
} stored_side;

// A thread's scratch has the inputs of each position, the sums of each, and the microkernel's own.
typedef struct winograd_step {
    cpu_geometry geometry;
    size_t side;
    cpu_panels panels; // of one position
    cpu_blocks blocks;
    size_t input_stride, input_position, sums_position; // in int16, int16 and int32
} winograd_step;

// ---- Choosing

static cpu_panels position_panels(const cpu_model *model, const cpu_geometry *g) {
    const cpu_weights weights = cpu_plain_weights(ULNA_INT16, NULL, g->channels, g->outputs, false);
    return cpu_matrix_panels(model, ULNA_INT16, &weights);
}

// The most that the sizes of one output's weights add up to: by their type, or by their values.
static size_t largest_filter(const cpu_linear *linear, bool reads_weights) {
    size_t largest = 0;
    for (size_t output = 0; output < linear->columns; output++) {
        const cpu_filter filter = ulna_cpu_filter(linear, output);
        size_t total = reads_weights
                           ? 0
                           : (size_t)(128 + abs(filter.encoding.zero_point - 128)) * linear->depth;
        for (size_t i = 0; reads_weights && i < linear->depth; i++) {
            total += (size_t)abs(cpu_filter_weight(&filter, i));
        }
        largest = ulna_max_size(largest, total);
    }
    return largest;
}

// The transforms leave 2 or 6 low bits of each sum at zero, and the rest must hold it. Inputs are
// at most 128 in size.
static bool is_exact(const cpu_linear *linear, size_t side, bool reads_weights) {
    const size_t limit = ((size_t)1 << (side == 2 ? 29 : 25)) / 128;
    return largest_filter(linear, false) < limit ||
           (reads_weights && largest_filter(linear, true) < limit);
}

static double waiting_cycles(const cpu_model *model, size_t weight_bytes) {
    return weight_bytes > model->cache_size / 2 ? (double)weight_bytes / UNCACHED_BYTES_A_CYCLE : 0;
}

static double direct_cycles(const cpu_model *model, const cpu_linear *linear) {
    cpu_gemm_problem problem = ulna_cpu_stored_packing(linear).problem;
    problem.spread = CPU_ANYWHERE;
    const cpu_microkernel *microkernel = ulna_cpu_choose_microkernel(model, &problem, true);
    const size_t vectors = ulna_divide_up(linear->columns, microkernel->lanes);
    return waiting_cycles(model, linear->depth * linear->columns) +
           ((double)problem.rows *
            (microkernel->cost(&problem) + (double)(vectors * DIRECT_CYCLES)));
}

static double winograd_cycles(const cpu_model *model, const cpu_geometry *g, size_t side) {
    const cpu_panels panels = position_panels(model, g);
    const size_t lanes = panels.microkernel->lanes;
    const size_t positions = cpu_winograd_positions(side);
    const size_t transforms = (ulna_divide_up(g->outputs, lanes) * OUTPUT_CYCLES) +
                              (ulna_divide_up(g->channels, 2 * lanes) * INPUT_CYCLES);
    return waiting_cycles(model, positions * g->channels * g->outputs * sizeof(int16_t)) +
           ((double)(cpu_winograd_tiles(g, side) * positions) *
            (panels.cycles + (double)transforms));
}

// 0 if the direct GEMM is best.
static size_t choose_side(const cpu_model *model, const cpu_linear *linear, bool reads_weights) {
    const cpu_geometry *g = &linear->geometry;
    size_t best = 0;
    double least = direct_cycles(model, linear);
    for (size_t side = 2; side <= 4; side += 2) {
        const size_t weight_bytes =
            cpu_winograd_positions(side) * g->channels * g->outputs * sizeof(int16_t);
        const bool wastes_memory =
            waiting_cycles(model, weight_bytes) > 0 && cpu_winograd_tiles(g, side) < FEW_TILES;
        const double cycles = winograd_cycles(model, g, side);
        if (!wastes_memory && cycles < WORTH_ITS_WEIGHTS * least &&
            is_exact(linear, side, reads_weights)) {
            best = side;
            least = cycles;
        }
    }
    return best;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    return cpu_supports_if(model->winograd && cpu_suits_winograd(&linear.geometry) &&
                           ulna_cpu_requantizes_in_int32(&linear) && is_exact(&linear, 2, false));
}

static bool is_preferred(const cpu_model *model, const ulna_layer *layer) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    return choose_side(model, &linear, false) != 0;
}

// ---- Packing

static size_t panels_start(const cpu_geometry *g) {
    return sizeof(stored_side) + cpu_columns_size(cpu_integer_columns(g->outputs));
}

static size_t packed_size(const cpu_model *model, const cpu_geometry *g, size_t side) {
    return ulna_size_add(panels_start(g), ulna_size_mul(cpu_winograd_positions(side),
                                                        position_panels(model, g).size));
}

static size_t panel_size(const cpu_panels *panels, size_t panel) {
    return ulna_min_size(panels->panel_size, panels->matrix_size - (panel * panels->panel_size));
}

// Inputs count from 128, so the bias makes up for the rest of their zero point. Position (1, 1) has
// the sum of the nine taps, times 1 or 4.
static void correct_bias(const cpu_linear *linear, size_t side, const int16_t *summed_taps,
                         int32_t *bias) {
    int64_t sum = 0;
    for (size_t i = 0; i < linear->geometry.channels; i++) {
        sum += summed_taps[i];
    }
    *bias = (int32_t)(*bias - ((cpu_rounding_of(linear->x).zero_point - 128) *
                               (sum / (side == 2 ? 1 : 4))));
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_geometry *g = &linear.geometry;
    const size_t side = ulna_max_size(choose_side(job->model, &linear, true), 2);
    const cpu_panels panels = position_panels(job->model, g);
    const size_t stride = ulna_round_up(g->channels, CPU_MAX_NR);
    int16_t *transformed = ulna_cpu_temporary(job, panels.width * stride * sizeof *transformed);
    ULNA_NEED_MEMORY(transformed, job->error);
    ULNA_TRY(ulna_cpu_reserve_packed(job, packed_size(job->model, g, side)));
    stored_side *stored = job->packed;
    stored->side = (uint32_t)side;
    ULNA_TRY(ulna_cpu_pack_columns(job, &linear, cpu_integer_columns(g->outputs), stored + 1));
    char *to = (char *)job->packed + panels_start(g);
    for (size_t panel = 0; panel < panels.count; panel++) {
        cpu_weights weights = cpu_plain_weights(ULNA_INT16, transformed, g->channels,
                                                cpu_panel_columns(&panels, panel), false);
        weights.column_stride = stride;
        for (size_t position = 0; position < cpu_winograd_positions(side); position++) {
            for (size_t i = 0, output = panel * panels.width; i < weights.columns; i++, output++) {
                const cpu_filter filter = ulna_cpu_filter(&linear, output);
                const cpu_winograd_filter one = {filter.stored, filter.encoding, g->channels,
                                                 position, transformed + (i * stride)};
                job->model->kernels.winograd_q8.weights(side, &one);
                if (position == side + 3) {
                    correct_bias(&linear, side, one.to, (int32_t *)(stored + 1) + output);
                }
            }
            panels.microkernel->pack(&weights, to, NULL);
            to += panel_size(&panels, panel);
        }
    }
    ulna_cpu_name_kernel(job, "winograd%zu_q8", side);
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_geometry g = ulna_cpu_geometry(layer);
    const size_t side =
        packed.size >= sizeof(stored_side) ? ((const stored_side *)packed.data)->side : 0;
    return (side == 2 || side == 4) && packed.size == packed_size(model, &g, side);
}

// ---- Planning

// A block's inputs and sums share the level-2 cache with the weights, if those fit there. If not,
// the block is as large as it can be, to read them fewer times.
static cpu_blocks partition(const cpu_model *model, const winograd_step *self) {
    const size_t positions = cpu_winograd_positions(self->side);
    const size_t mr = self->panels.microkernel->mr;
    const size_t tile_size = positions * ((self->input_stride * sizeof(int16_t)) +
                                          (self->panels.width * sizeof(int32_t)));
    const bool weights_fit = positions * self->panels.size <= model->cache_size / 2;
    const size_t fitting = (weights_fit ? model->cache_size / 4 : model->cache_size) / tile_size;
    cpu_matrix_work work = {.products = 1,
                            .rows = cpu_winograd_tiles(&self->geometry, self->side),
                            .groups = 1,
                            .panels = self->panels.count,
                            .block_rows = ulna_max_size(fitting * 3 / 4, 2 * mr),
                            .row_multiple = mr};
    work.divides_rows = weights_fit && work.rows >= mr * model->threads;
    return ulna_cpu_partition_matrix(model, &work);
}

static ulna_status plan_step(cpu_plan *plan) {
    winograd_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(plan->layer);
    self->side = ((const stored_side *)plan->packed)->side;
    self->panels = position_panels(plan->model, &g);
    self->panels.data = (const uint8_t *)plan->packed + panels_start(&g);
    self->input_stride = ulna_round_up(g.channels, 2 * plan->model->kernels.lanes);
    self->blocks = partition(plan->model, self);
    // An odd number of cache lines between positions keeps them from evicting each other.
    const size_t tiles = self->blocks.block_rows;
    const size_t input_bytes = (tiles * self->input_stride * sizeof(int16_t)) | ULNA_CACHE_LINE;
    const size_t sums_bytes = (tiles * self->panels.width * sizeof(int32_t)) | ULNA_CACHE_LINE;
    self->input_position = input_bytes / sizeof(int16_t);
    self->sums_position = sums_bytes / sizeof(int32_t);
    plan->phases[0] =
        (cpu_phase){self->blocks.tasks, (uint64_t)winograd_cycles(plan->model, &g, self->side)};
    plan->thread_scratch = (cpu_winograd_positions(self->side) * (input_bytes + sums_bytes)) +
                           ulna_cpu_microkernel_scratch(&self->panels, tiles);
    return ULNA_OK;
}

// ---- Running

// Whether the transform can write the microkernel's staged tiles, which saves a copy for each
// panel.
static bool stages_itself(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    return self->panels.microkernel->staged_chunk == tasks->model->kernels.lanes * sizeof(float);
}

static int32_t *sums_in(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    return (int32_t *)((int16_t *)tasks->thread_scratch +
                       (cpu_winograd_positions(self->side) * self->input_position));
}

static void transform_inputs(const cpu_tasks *tasks, cpu_tile_cursor at, size_t count) {
    const winograd_step *self = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const size_t together = stages_itself(tasks) ? self->panels.microkernel->mr : 1;
    const size_t vector = 2 * tasks->model->kernels.lanes;
    cpu_winograd_input job = {.image = x->data,
                              .encoding = cpu_rounding_of(x),
                              .position_stride = self->input_position,
                              .vector_stride = together * vector};
    for (size_t i = 0, row = 0; i < count; i++, cpu_next_tile(&at)) {
        cpu_aim_input(&at, &job);
        job.to =
            (int16_t *)tasks->thread_scratch + ((i - row) * self->input_stride) + (row * vector);
        tasks->model->kernels.winograd_q8.input(self->side, &job);
        row = row + 1 < together ? row + 1 : 0;
    }
}

static void multiply_positions(const cpu_tasks *tasks, size_t count, size_t panel) {
    const winograd_step *self = tasks->state;
    const cpu_panels *panels = &self->panels;
    const size_t positions = cpu_winograd_positions(self->side);
    const uint8_t *weights = panels->data + (panel * positions * panels->panel_size);
    int32_t *sums = sums_in(tasks);
    cpu_gemm_call call = {.a = cpu_plain_rows(NULL, self->input_stride, panels->depth),
                          .out = {NULL, count, cpu_panel_columns(panels, panel), panels->width},
                          .store = {.type = ULNA_INT32},
                          .is_staged = stages_itself(tasks)};
    for (size_t position = 0; position < positions; position++) {
        int16_t *inputs = (int16_t *)tasks->thread_scratch + (position * self->input_position);
        call.a.data = inputs;
        call.scratch = call.is_staged ? (void *)inputs : sums + (positions * self->sums_position);
        call.panel = weights + (position * panel_size(panels, panel));
        call.out.data = sums + (position * self->sums_position);
        panels->microkernel->run(&call);
    }
}

static void transform_outputs(const cpu_tasks *tasks, cpu_tile_cursor at, size_t count,
                              const cpu_output *output, size_t panel) {
    const winograd_step *self = tasks->state;
    const cpu_panels *panels = &self->panels;
    cpu_winograd_output job = {.position_stride = self->sums_position};
    for (size_t i = 0; i < count; i++, cpu_next_tile(&at)) {
        cpu_aim_output(&at, output, panel * panels->width, cpu_panel_columns(panels, panel), &job);
        job.sums = sums_in(tasks) + (i * panels->width);
        tasks->model->kernels.winograd_q8.output(self->side, &job);
    }
}

static void run(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    const cpu_panels *panels = &self->panels;
    cpu_output output = ulna_cpu_open_output(tasks);
    cpu_bind_columns(cpu_integer_columns(panels->columns), (const stored_side *)tasks->packed + 1,
                     &output.store);
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_part part = ulna_cpu_next_part(&self->blocks, &task, tasks->end);
        const cpu_tile_cursor first = cpu_tile_at(&self->geometry, self->side, part.first_row);
        if (cpu_begins_block(tasks->thread, part.block)) {
            transform_inputs(tasks, first, part.rows);
        }
        for (size_t panel = part.first_panel; panel < part.end_panel; panel++) {
            multiply_positions(tasks, part.rows, panel);
            transform_outputs(tasks, first, part.rows, &output, panel);
        }
        const size_t column = part.first_panel * panels->width;
        cpu_run_epilogue_on_tiles(first, part.rows, &output, column,
                                  ulna_min_size(part.end_panel * panels->width, panels->columns) -
                                      column);
    }
}

const cpu_implementation ulna_cpu_winograd_q8 = {
    .name = "winograd_q8",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_STRIDES,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .is_preferred = is_preferred,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
