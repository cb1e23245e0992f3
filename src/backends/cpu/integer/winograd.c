// 8-bit 3x3 convolutions by Winograd's F(2,3) or F(4,3), exactly: a product of 16-bit matrices for
// each position of a tile, between the transforms of kernels/int_winograd.c.
//
//     packed: winograd_header   float [output] factors   int32 [output] bias   the panels
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/linear.h"
#include "backends/cpu/integer/panels.h"
#include "backends/cpu/integer/tail.h"

#include <math.h>
#include <stdlib.h>

#define FEW_TILES 16 // too few to be worth many megabytes of weights

typedef struct winograd_header {
    cpu_tail tail;
    size_t tile; // outputs along its side
} winograd_header;

// Tasks go through the shares of columns of each block of tiles.
typedef struct winograd_step {
    cpu_geometry geometry;
    cpu_panel_shape shape;
    cpu_packed_panels panels;
    cpu_tail_plan tail;
    size_t tile, tiles_down, tiles_across, tile_count;
    size_t block_tiles, shares, share_columns;
    size_t input_stride, input_position, sums_position; // in bytes of scratch
} winograd_step;

static bool read_layer(const ulna_layer *layer, cpu_linear *linear) {
    return ulna_cpu_read_linear(cpu_head(layer), linear) && cpu_suits_winograd(&linear->geometry) &&
           ulna_cpu_is_all_bytes(linear) && ulna_cpu_has_tail(layer, ULNA_OP_CONV, true);
}

static size_t positions(size_t tile) {
    return (tile + 2) * (tile + 2);
}

static size_t tile_count(const cpu_geometry *g, size_t tile) {
    return g->batch * ulna_divide_up(g->y.output, tile) * ulna_divide_up(g->x.output, tile);
}

// The most that the sizes of one output's weights add up to, by their type or by their values.
static size_t weight_bound(const cpu_linear *linear) {
    return (128 + ulna_cpu_weight_offset(linear)) * linear->depth;
}

static size_t heaviest_filter(const cpu_linear *linear) {
    size_t heaviest = 0;
    for (size_t output = 0; output < linear->columns; output++) {
        const cpu_filter filter = ulna_cpu_linear_filter(linear, output);
        size_t weight = 0;
        for (size_t i = 0; i < linear->depth; i++) {
            weight += (size_t)abs(cpu_filter_weight(&filter, i));
        }
        heaviest = ulna_max_size(heaviest, weight);
    }
    return heaviest;
}

// The transforms leave 2 or 6 low bits of each sum at zero, and the rest must hold it. Inputs are
// at most 128 in size.
static bool is_exact(const cpu_linear *linear, size_t tile, bool reads_weights) {
    const size_t limit = ((size_t)1 << (tile == 2 ? 29 : 25)) / 128;
    return weight_bound(linear) < limit || (reads_weights && heaviest_filter(linear) < limit);
}

// In quarters of a cycle. Tile 0 is the direct product. Arithmetic hides only part of the wait for
// weights that come from afar.
static double cost_of(const cpu_model *model, const cpu_geometry *g, size_t tile) {
    const cpu_product_kernels *kernels = &model->kernels.integer.product;
    const double vectors = (double)ulna_divide_up(g->outputs, kernels->lanes);
    const double pairs = (double)g->channels / 2;
    const double weights = (double)(g->channels * g->outputs * (tile ? 2 * positions(tile) : 9));
    const double fetching = weights > (double)model->cache_size / 2 ? weights / 3 : 0;
    if (tile && fetching > 0 && tile_count(g, tile) < FEW_TILES) {
        return INFINITY;
    }
    if (!tile) {
        const double pair_cost = kernels->step_bytes
                                     ? 2.0 * kernels->byte_cost / (double)kernels->step_bytes
                                     : kernels->word_cost;
        return fetching + ((double)cpu_output_pixels(g) * vectors * (40 + (9 * pairs * pair_cost)));
    }
    const double inputs = (double)ulna_divide_up(g->channels, 2 * kernels->lanes);
    const double each = (vectors * (36 + (pairs * kernels->word_cost))) + (inputs * 28);
    return fetching + ((double)(tile_count(g, tile) * positions(tile)) * each);
}

// A larger tile has more weights to load and keep, so it must be clearly quicker.
static size_t choose_tile(const cpu_model *model, const cpu_linear *linear, bool reads_weights) {
    size_t best = 0;
    for (size_t tile = 2; model->winograd && tile <= 4; tile += 2) {
        if (cost_of(model, &linear->geometry, tile) <
                0.88 * cost_of(model, &linear->geometry, best) &&
            is_exact(linear, tile, reads_weights)) {
            best = tile;
        }
    }
    return best;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    cpu_linear linear;
    return read_layer(layer, &linear) && choose_tile(model, &linear, false) &&
                   ulna_cpu_rounds_in_int32(&linear)
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static cpu_panel_shape shape_of(const cpu_geometry *g, size_t tile) {
    return (cpu_panel_shape){positions(tile), g->channels, g->outputs};
}

static size_t padded_outputs(const cpu_geometry *g) {
    return ulna_round_up(g->outputs, CPU_MAX_PANEL_COLUMNS);
}

static size_t header_size(const cpu_geometry *g) {
    return sizeof(winograd_header) + (padded_outputs(g) * (sizeof(float) + sizeof(int32_t)));
}

typedef struct weight_source {
    cpu_linear linear;
    size_t tile;
    int16_t *taps; // the lines of the columns in hand
} weight_source;

static void load(const cpu_panel_job *job, size_t position, size_t column, size_t columns,
                 int16_t *lines) {
    const weight_source *source = job->source;
    if (position == 0) {
        ulna_cpu_load_linear(job->model, &source->linear, column, columns, 0, source->linear.depth,
                             source->taps);
    }
    job->model->kernels.integer.winograd_weights(source->tile, position, source->taps,
                                                 job->shape.depth, lines);
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    weight_source source;
    const cpu_linear *linear = &source.linear;
    const cpu_geometry *g = &linear->geometry;
    read_layer(layer, &source.linear);
    const size_t tile = source.tile = choose_tile(model, linear, true);
    const size_t lines = ulna_round_up(linear->depth, CPU_ORDER_WINDOW);
    source.taps =
        ulna_allocate(&model->host->allocator, lines * cpu_panel_columns(model) * sizeof(int16_t));
    const cpu_panel_job job = {
        shape_of(g, tile), CPU_WORDS, 0, header_size(g), load, model, &source};
    uint8_t *bytes = NULL;
    const ulna_status status = source.taps ? ulna_cpu_pack_integers(&job, prepared, &bytes, error)
                                           : ulna_out_of_memory(error);
    ulna_release(&model->host->allocator, source.taps);
    ULNA_TRY(status);

    winograd_header *header = (winograd_header *)bytes;
    float *factors = (float *)(header + 1);
    int32_t *bias = (int32_t *)(factors + padded_outputs(g));
    // Position (1, 1) has the sum of the nine taps, times 1 or 4.
    const int32_t *sums = ulna_cpu_find_panels(model, &job.shape, bytes + job.header_size).sums +
                          ((tile + 3) * g->outputs);
    const int64_t zero_point = cpu_rounding_of(linear->x).zero_point - 128;
    for (size_t i = 0; i < g->outputs; i++) {
        factors[i] = ulna_cpu_linear_factor(linear, i);
        bias[i] = (int32_t)(ulna_cpu_linear_bias(linear, i) -
                            (zero_point * sums[i] / (tile == 2 ? 1 : 4)));
    }
    header->tile = tile;
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    ulna_cpu_name_kernel(model, prepared, "winograd%zu_q8", tile);
    return ulna_cpu_pack_tail(model, layer, &header->tail, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_linear linear;
    if (!read_layer(layer, &linear) || packed.size < sizeof(winograd_header)) {
        return false;
    }
    const size_t tile = ((const winograd_header *)packed.data)->tile;
    const cpu_panel_shape shape = shape_of(&linear.geometry, tile);
    return (tile == 2 || tile == 4) &&
           ulna_cpu_panels_fit(model, &shape, 2, packed, header_size(&linear.geometry));
}

// A block's inputs and sums share the second cache with the weights, if those fit there; if not,
// the block is as large as it can be, to read them fewer times.
static void divide_tiles(const cpu_model *model, winograd_step *self) {
    const size_t rows = model->kernels.integer.product.tile_rows;
    const size_t width = cpu_panel_columns(model);
    const size_t tile_size =
        positions(self->tile) * (self->input_stride + (width * sizeof(int32_t)));
    const size_t weights = positions(self->tile) * self->shape.depth * self->shape.columns * 2;
    const bool is_small = weights <= model->cache_size / 2;
    const size_t fitting = (is_small ? model->cache_size / 4 : model->cache_size) / tile_size;
    size_t count = ulna_divide_up(self->tile_count, ulna_max_size(fitting, 2 * rows));
    if (is_small && self->tile_count >= rows * model->threads) {
        count = ulna_round_up(count, model->threads);
    }
    self->block_tiles = ulna_round_up(ulna_divide_up(self->tile_count, count), rows);
    const size_t panels = self->panels.panels_each;
    self->share_columns =
        width *
        ulna_divide_up(
            panels,
            cpu_column_shares(model, ulna_divide_up(self->tile_count, self->block_tiles), panels));
    self->shares = ulna_divide_up(self->shape.columns, self->share_columns);
    // An odd number of cache lines between positions keeps them from evicting each other.
    self->input_position = (self->block_tiles * self->input_stride) | ULNA_CACHE_LINE;
    self->sums_position = (self->block_tiles * width * sizeof(int32_t)) | ULNA_CACHE_LINE;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    winograd_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->geometry = ulna_cpu_geometry(cpu_head(step->layer));
    const cpu_geometry *g = &self->geometry;
    self->tile = ((const winograd_header *)plan->packed)->tile;
    self->shape = shape_of(g, self->tile);
    self->panels =
        ulna_cpu_find_panels(model, &self->shape, (const uint8_t *)plan->packed + header_size(g));
    self->tiles_down = ulna_divide_up(g->y.output, self->tile);
    self->tiles_across = ulna_divide_up(g->x.output, self->tile);
    self->tile_count = tile_count(g, self->tile);
    self->input_stride = ulna_round_up(g->channels, cpu_panel_columns(model)) * sizeof(int16_t);
    divide_tiles(model, self);
    plan->phases[0] =
        (cpu_phase){ulna_divide_up(self->tile_count, self->block_tiles) * self->shares,
                    (uint64_t)(cost_of(model, g, self->tile) / 4)};
    plan->thread_scratch =
        (positions(self->tile) * (self->input_position + self->sums_position)) +
        ulna_cpu_staged_size(model, self->panels.form, g->channels, self->block_tiles);
    ulna_cpu_plan_tail(step->layer, plan, &self->tail);
    return ULNA_OK;
}

typedef struct tile_place {
    size_t image, y, x; // of its first output
} tile_place;

static tile_place place_of(const winograd_step *self, size_t index) {
    const size_t row = index / self->tiles_across;
    return (tile_place){row / self->tiles_down, row % self->tiles_down * self->tile,
                        index % self->tiles_across * self->tile};
}

static void advance(const winograd_step *self, tile_place *at) {
    at->x += self->tile;
    if (at->x >= self->geometry.x.output) {
        at->x = 0;
        at->y += self->tile;
    }
    if (at->y >= self->geometry.y.output) {
        *at = (tile_place){at->image + 1};
    }
}

// Where the kernels allow, the transforms write staged tiles, which saves a copy for each panel.
static void transform_inputs(const cpu_tasks *tasks, tile_place at, size_t count) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const ulna_tensor *x = cpu_head(tasks->layer)->inputs[0];
    const cpu_product_kernels *kernels = &tasks->model->kernels.integer.product;
    const size_t together = kernels->plain_tiles ? kernels->tile_rows : 1; // a power of two
    const size_t vector = kernels->lanes * sizeof(int32_t);
    cpu_int_winograd_input job = {.image = x->data,
                                  .channels = g->channels,
                                  .row_stride = g->x.input * g->channels,
                                  .encoding = cpu_rounding_of(x),
                                  .position_stride = self->input_position,
                                  .vector_stride = together * vector};
    for (size_t i = 0; i < count; i++, advance(self, &at)) {
        job.corner = (((at.image * g->y.input) + at.y - g->y.pad) * job.row_stride) +
                     ((at.x - g->x.pad) * g->channels);
        job.rows = cpu_inputs_inside(&g->y, at.y, self->tile + 2);
        job.columns = cpu_inputs_inside(&g->x, at.x, self->tile + 2);
        const size_t row = i & (together - 1);
        job.to =
            (uint8_t *)tasks->thread_scratch + ((i - row) * self->input_stride) + (row * vector);
        tasks->model->kernels.integer.winograd_input(self->tile, &job);
    }
}

static uint8_t *sums_in(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    return (uint8_t *)tasks->thread_scratch + (positions(self->tile) * self->input_position);
}

static void multiply_positions(const cpu_tasks *tasks, size_t count, size_t column,
                               size_t columns) {
    const winograd_step *self = tasks->state;
    cpu_int_product product =
        ulna_cpu_panel_product(tasks->model, &self->shape, &self->panels, 0, column, columns);
    const cpu_product_kernels *kernels = &tasks->model->kernels.integer.product;
    product.row_count = count;
    product.row_stride = self->input_stride;
    product.output = sums_in(tasks);
    product.output_stride = cpu_panel_columns(tasks->model) * sizeof(int32_t);
    product.staged = product.output + (positions(self->tile) * self->sums_position);
    for (size_t position = 0; position < positions(self->tile); position++) {
        uint8_t *inputs = (uint8_t *)tasks->thread_scratch + (position * self->input_position);
        if (kernels->plain_tiles) {
            product.staged = inputs;
        } else {
            product.rows = inputs;
        }
        kernels->multiply(&product);
        product.panels += self->panels.panels_each;
        product.output += self->sums_position;
    }
}

// The first row of a tile.
static cpu_byte_rows output_row(const cpu_tasks *tasks, tile_place at, size_t column,
                                size_t columns) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const size_t pixel = (((at.image * g->y.output) + at.y) * g->x.output) + at.x;
    return (cpu_byte_rows){ulna_min_size(self->tile, g->x.output - at.x), columns,
                           cpu_tail_input(tasks, &self->tail) + (pixel * g->outputs) + column,
                           g->outputs};
}

static void transform_outputs(const cpu_tasks *tasks, tile_place at, size_t count, size_t column,
                              size_t columns) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const winograd_header *header = tasks->packed;
    cpu_int_winograd_output job = {.sums = (const int32_t *)sums_in(tasks),
                                   .position_stride = self->sums_position,
                                   .channels = columns,
                                   .factors = (const float *)(header + 1) + column,
                                   .rounding = header->tail.rounding,
                                   .pixel_stride = g->outputs,
                                   .row_stride = g->x.output * g->outputs};
    job.bias = (const int32_t *)(job.factors + padded_outputs(g));
    for (size_t i = 0; i < count; i++, advance(self, &at)) {
        const cpu_byte_rows row = output_row(tasks, at, column, columns);
        job.output = row.output;
        job.columns = row.count;
        job.rows = ulna_min_size(self->tile, g->y.output - at.y);
        tasks->model->kernels.integer.winograd_output(self->tile, &job);
        job.sums += cpu_panel_columns(tasks->model);
    }
}

// The tail runs on the tiles of a row together.
static void run_tail(const cpu_tasks *tasks, tile_place at, size_t count, size_t column,
                     size_t columns) {
    const winograd_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    while (count) {
        const size_t tiles = ulna_min_size(count, self->tiles_across - (at.x / self->tile));
        for (tile_place row = at; row.y < ulna_min_size(at.y + self->tile, g->y.output); row.y++) {
            cpu_byte_rows rows = output_row(tasks, row, column, columns);
            rows.count = ulna_min_size(tiles * self->tile, g->x.output - at.x);
            ulna_cpu_run_tail(tasks, &self->tail, rows);
        }
        at.x += (tiles - 1) * self->tile;
        advance(self, &at);
        count -= tiles;
    }
}

static void run(const cpu_tasks *tasks) {
    const winograd_step *self = tasks->state;
    if (tasks->phase == CPU_TAIL_PHASE) {
        ulna_cpu_run_tail_phase(tasks, &self->tail);
        return;
    }
    const size_t width = cpu_panel_columns(tasks->model);
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t share = task % self->shares;
        const size_t shares = ulna_min_size(self->shares - share, tasks->end - task);
        const size_t first_tile = task / self->shares * self->block_tiles;
        const size_t count = ulna_min_size(self->block_tiles, self->tile_count - first_tile);
        const size_t first = share * self->share_columns;
        const size_t end =
            ulna_min_size(first + (shares * self->share_columns), self->shape.columns);
        const tile_place at = place_of(self, first_tile);
        transform_inputs(tasks, at, count);
        for (size_t column = first; column < end; column += width) {
            multiply_positions(tasks, count, column, ulna_min_size(width, end - column));
            transform_outputs(tasks, at, count, column, ulna_min_size(width, end - column));
        }
        run_tail(tasks, at, count, first, end - first);
        task += shares;
    }
}

const cpu_kind ulna_cpu_int_winograd = {
    "winograd_q8", ULNA_OP_CONV, supports, prepare, fits, plan_step, .run = run,
};
