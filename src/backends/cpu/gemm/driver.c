#include "backends/cpu/gemm/driver.h"

// A block's rows, in and out, fit the level-1 cache of most cores.
#define SMALL_BLOCK_BYTES (48 << 10)
#define MOST_BLOCK_ROWS (1 << 20)
// Scaling, clamping and storing a vector of sums.
#define STORE_CYCLES 3
// A short row is copied in about two cycles, and a call of a microkernel takes about sixty.
#define ROWS_WORTH_A_CALL 32
// From the level-3 cache, to one core.
#define WEIGHT_BYTES_A_CYCLE 20
// Staging, with its reads of overlapping windows, as it best predicts sixteen cores of a Xeon.
#define STAGED_BYTES_A_CYCLE 4.0
// Fewer would wait for the weights more than they gain by staying in the cache.
#define LEAST_STAGED_ROWS 64

// ---- One block

typedef struct epilogue_place {
    const cpu_output *output;
    size_t column;
} epilogue_place;

static void run_epilogue(const cpu_gemm_call *call, const cpu_block *stored) {
    const epilogue_place *context = call->context;
    size_t column = context->column;
    if (stored->columns < call->out.columns) {
        const size_t bytes = (size_t)((char *)stored->data - (char *)call->out.data);
        column += bytes / context->output->element_size % stored->stride;
    }
    ulna_cpu_run_epilogue(context->output, stored, column);
}

// A microkernel of floats that reads in place runs the epilogue itself. Any other has narrow
// panels, whose results the epilogue's kernels take faster side by side.
static bool runs_epilogue(const cpu_microkernel *microkernel) {
    return microkernel->reads_in_place && microkernel->sums != ULNA_INT32;
}

void ulna_cpu_multiply(const cpu_model *model, const cpu_gemm_block *block) {
    const cpu_panels *panels = block->panels;
    const cpu_output *output = block->output;
    const size_t first = block->first_column + (block->first_panel * panels->width);
    const size_t end =
        block->first_column + ulna_min_size(block->end_panel * panels->width, panels->columns);
    epilogue_place context = {output, first};
    cpu_gemm_call call = {
        .a = block->a,
        .encoding = block->encoding,
        .panel_size = panels->panel_size,
        .scale_format = panels->scale_format,
        .scratch = block->scratch,
        .all_columns = end - first,
        .is_staged = block->is_staged,
        .cache_size = model->cache_size,
        .prefetch = block->prefetch,
        .epilogue = output->op_count && runs_epilogue(panels->microkernel) ? run_epilogue : NULL,
        .context = &context};
    const uint8_t *last_byte = block->ends_share && block->end_panel < panels->count
                                   ? cpu_panel_at(panels, block->matrix, block->end_panel)
                                   : panels->data + panels->size;
    const bool takes_all = panels->microkernel->takes_many_panels &&
                           panels->width == panels->microkernel->nr &&
                           panels->microkernel->takes_many_panels(&block->a, block->rows);
    const size_t at_once = takes_all ? panels->count : 1;
    for (size_t panel = block->first_panel; panel < block->end_panel; panel += at_once) {
        const uint8_t *packed = cpu_panel_at(panels, block->matrix, panel);
        call.panel = packed;
        call.uncached = block->weights_are_cached ? 0 : (size_t)(last_byte - packed);
        call.out = cpu_output_block(output, block->first_row, block->rows, context.column,
                                    ulna_min_size(at_once * panels->width, end - context.column));
        call.store = cpu_store_at(
            &output->store, (block->first_row * output->pitch) + context.column, context.column);
        if (call.store.row_encodings) {
            call.store.row_encodings += block->first_row;
            call.store.column_sums += context.column;
        }
        panels->microkernel->run(&call);
        call.is_staged = true;
        context.column += panels->width;
    }
    if (output->op_count && !call.epilogue) {
        const cpu_block stored =
            cpu_output_block(output, block->first_row, block->rows, first, end - first);
        ulna_cpu_run_epilogue(output, &stored, first);
    }
}

uint64_t ulna_cpu_gemm_cycles(const cpu_panels *panels, size_t rows) {
    const size_t vectors = ulna_divide_up(panels->columns, panels->microkernel->lanes);
    const size_t row_cycles = ((size_t)panels->cycles + (vectors * STORE_CYCLES)) * panels->groups;
    return ulna_size_add(ulna_size_mul(rows, row_cycles), panels->size / WEIGHT_BYTES_A_CYCLE);
}

ulna_bytes ulna_cpu_next_share(const cpu_model *model, ulna_bytes input, ulna_bytes output,
                               size_t block, size_t blocks) {
    const ulna_bytes larger = input.size > output.size ? input : output;
    if (larger.size <= model->cache_size / 2 || block + 1 >= blocks) {
        return (ulna_bytes){0};
    }
    const size_t share = larger.size / blocks;
    return (ulna_bytes){(const char *)larger.data + ((block + 1) * share),
                        ulna_min_size(share, model->cache_size / 4)};
}

// ---- Planning a layer

// If the weights stay in their half of the level-2 cache, small blocks keep the rows close. If not,
// each block reads them from afar again, so blocks fill the other half. Rows that are staged are
// there twice, and their results wait there for the epilogue.
static size_t rows_for_caches(const cpu_model *model, const cpu_gemm *gemm) {
    const cpu_geometry *g = &gemm->geometry;
    const cpu_panels *panels = &gemm->panels;
    const cpu_im2col *im2col = &gemm->im2col;
    const size_t new_pixels = ulna_min_size(g->y.stride * g->x.stride, g->y.taps * g->x.taps);
    const size_t read =
        im2col->joins && !im2col->is_pointwise
            ? im2col->joined_stride
            : cpu_window_slices(g) * g->channels * new_pixels * im2col->element_size;
    const size_t written = panels->columns * im2col->element_size;
    const size_t room = model->cache_size / (im2col->joins ? 4 : 2);
    const bool has_cached_weights = panels->size / panels->groups <= room;
    const size_t fitting = has_cached_weights
                               ? SMALL_BLOCK_BYTES / (read + written)
                               : room / ulna_max_size(read + (im2col->joins ? written : 0), 1);
    const size_t rows = ulna_max_size(fitting, panels->microkernel->block_rows);
    if (!im2col->is_staged) {
        return rows;
    }
    // Every panel goes through the staged rows, so only those need stay in the cache.
    const size_t staged = panels->depth * panels->microkernel->staged_size;
    const size_t most = ulna_max_size(room / (staged + (staged / 4) + 1), LEAST_STAGED_ROWS);
    return has_cached_weights ? ulna_min_size(rows, most) : most;
}

// A block should have twice the pixels of the rows that it shares with the next, which both copy.
static size_t rows_for_band(const cpu_im2col *im2col) {
    const cpu_geometry *g = &im2col->geometry;
    const size_t shared_rows = cpu_window_span(&g->y) - (im2col->is_planar || g->is_volume ? 0 : 1);
    const size_t shared = ulna_size_mul(shared_rows, im2col->width) / (g->y.stride * g->x.stride);
    return im2col->has_band ? 2 * ulna_min_size(shared, MOST_BLOCK_ROWS) : 0;
}

static void estimate_shares(const cpu_gemm *gemm, cpu_matrix_work *work) {
    const cpu_panels *panels = &gemm->panels;
    const cpu_microkernel *microkernel = panels->microkernel;
    const size_t fetched = gemm->geometry.channels * gemm->im2col.element_size;
    const size_t staged = panels->depth * microkernel->staged_size;
    work->row_cycles =
        ((double)fetched / CPU_ROW_BYTES_A_CYCLE) + ((double)staged / STAGED_BYTES_A_CYCLE);
    work->product_cycles = panels->cycles / (double)panels->count;
    work->panel_size = panels->matrix_size / panels->count;
    work->tile_rows = staged ? microkernel->mr : 1;
}

// Threads divide the larger side, so that each reads the whole of the smaller.
static void partition(const cpu_model *model, cpu_gemm *gemm) {
    const cpu_panels *panels = &gemm->panels;
    const bool joins = gemm->im2col.joins;
    const size_t cached_rows = rows_for_caches(model, gemm);
    cpu_matrix_work work = {.products = gemm->batch ? gemm->batch->products : 1,
                            .rows = gemm->batch ? gemm->batch->rows
                                                : cpu_output_pixels(&gemm->geometry),
                            .groups = gemm->geometry.groups,
                            .panels = panels->count,
                            .block_rows = ulna_max_size(cached_rows, rows_for_band(&gemm->im2col)),
                            .row_multiple = joins ? panels->microkernel->mr : 1,
                            .splits_freely = !joins};
    work.divides_rows = work.rows >= panels->columns;
    if (panels->microkernel->staged_size && work.rows > model->threads * work.block_rows) {
        work.row_multiple = panels->microkernel->mr;
    }
    if (!joins) {
        estimate_shares(gemm, &work);
    }
    gemm->blocks = ulna_cpu_partition_matrix(model, &work);

    const size_t rows = gemm->blocks.block_rows;
    const size_t passes = joins ? ulna_max_size(rows / cached_rows, 1) : 1;
    gemm->most_rows = ulna_round_up(ulna_divide_up(rows, passes), work.row_multiple);
    const size_t cycles = (size_t)ulna_cpu_gemm_cycles(panels, work.rows);
    const size_t right_sides = panels->groups / work.groups;
    gemm->phase =
        (cpu_phase){gemm->blocks.tasks, ulna_size_mul(cycles / right_sides, work.products)};
}

ulna_status ulna_cpu_plan_gemm(cpu_plan *plan, cpu_gemm *gemm, size_t phase) {
    const cpu_microkernel *microkernel = gemm->panels.microkernel;
    cpu_im2col *im2col = &gemm->im2col;
    // Slices of the depth cut across a row's segments, and take turns with the microkernel's
    // scratch.
    const bool has_whole_rows = gemm->panels.slices == 1;
    *im2col = (cpu_im2col){.geometry = gemm->geometry,
                           .prologue = gemm->prologue,
                           .element_size = ulna_type_bits(microkernel->input) / 8,
                           .joins = !microkernel->reads_in_place || !has_whole_rows,
                           .is_staged = microkernel->staged_size && has_whole_rows};
    ULNA_NEED_MEMORY(ulna_cpu_plan_im2col(plan->model, plan->step, im2col), plan->error);
    partition(plan->model, gemm);
    const cpu_blocks *blocks = &gemm->blocks;
    gemm->joined_start = 0;
    for (size_t first = 0; (im2col->has_band || !im2col->is_pointwise) && first < blocks->rows;
         first += blocks->block_rows) {
        const size_t size = ulna_cpu_im2col_scratch(
            im2col,
            (cpu_pixel_block){first, ulna_min_size(blocks->block_rows, blocks->rows - first)});
        gemm->joined_start = ulna_max_size(gemm->joined_start, size);
        plan->step->extra_work += size / im2col->element_size;
    }
    gemm->microkernel_start =
        ulna_size_add(gemm->joined_start, ulna_cpu_joined_scratch(im2col, gemm->most_rows));
    gemm->scratch_size = ulna_size_add(
        gemm->microkernel_start, ulna_cpu_microkernel_scratch(&gemm->panels, gemm->most_rows));
    plan->phases[phase] = gemm->phase;
    plan->weight_passes = blocks->count;
    plan->thread_scratch = ulna_max_size(gemm->scratch_size, 1);
    return ULNA_OK;
}

// ---- Running a layer

static void multiply_block(const cpu_tasks *tasks, const cpu_gemm_run *run,
                           const cpu_gemm_block *block) {
    if (run->multiply) {
        run->multiply(tasks, block);
    } else {
        ulna_cpu_multiply(tasks->model, block);
    }
}

// How many of the next rows need no joining, as they are whole and have slack behind them. If that
// is only some, those are a block of their own if that costs less than copying them.
static size_t rows_in_place(const cpu_gemm *gemm, const cpu_input *input,
                            const cpu_gemm_block *block) {
    if (!gemm->im2col.is_pointwise) {
        return 0;
    }
    const size_t rows = ulna_cpu_rows_with_slack(&gemm->im2col, input, &block->a, block->rows);
    if (rows == block->rows) {
        return rows;
    }
    const bool is_worth_it = rows >= ROWS_WORTH_A_CALL * (block->end_panel - block->first_panel);
    return is_worth_it ? rows - (rows % block->panels->microkernel->mr) : 0;
}

static void multiply_joined(const cpu_tasks *tasks, const cpu_gemm *gemm, const cpu_gemm_run *run,
                            cpu_gemm_block *block) {
    cpu_rows rows = block->a;
    for (size_t left = block->rows; left; left -= block->rows) {
        block->rows = ulna_min_size(gemm->most_rows, left);
        const size_t in_place = rows_in_place(gemm, &run->input, block);
        if (in_place) {
            block->rows = in_place;
        } else {
            const cpu_block to = {(char *)tasks->thread_scratch + gemm->joined_start, block->rows};
            block->a = ulna_cpu_join_rows(tasks->model, &gemm->im2col, &run->input, &rows, to);
        }
        multiply_block(tasks, run, block);
        if (left > block->rows) {
            block->a = rows = ulna_cpu_rows_from(&gemm->im2col, &rows, block->rows);
            block->first_row += block->rows;
        }
    }
}

// The output, or the residual that it adds, if its rows have no gaps.
static ulna_bytes written_bytes(const cpu_gemm *gemm, const cpu_output *output) {
    const size_t columns = gemm->geometry.outputs;
    const size_t size =
        output->pitch == columns ? gemm->blocks.rows * columns * output->element_size : 0;
    return (ulna_bytes){output->store.addend ? output->store.addend : output->data, size};
}

void ulna_cpu_run_gemm(const cpu_tasks *tasks, const cpu_gemm *gemm, const cpu_gemm_run *run) {
    const cpu_model *model = tasks->model;
    const cpu_gemm_batch *batch = gemm->batch;
    const cpu_panels *panels = run->panels ? run->panels : &gemm->panels;
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_part part = ulna_cpu_next_part(&gemm->blocks, &task, tasks->end);
        const size_t left = batch ? ulna_broadcast_index(&batch->a, &batch->b, part.product) : 0;
        const size_t right =
            part.group + (batch ? ulna_broadcast_index(&batch->b, &batch->a, part.product) : 0);
        const cpu_pixel_block pixels = {(left * gemm->blocks.rows) + part.first_row, part.rows};
        const bool begins = cpu_begins_block(tasks->thread, part.block);
        if (begins) {
            ulna_cpu_fill_im2col(model, &gemm->im2col, &run->input, pixels, tasks->thread_scratch);
        }
        ulna_bytes next = batch ? (ulna_bytes){0}
                                : ulna_cpu_next_share(model, cpu_streamed_bytes(&run->input),
                                                      written_bytes(gemm, &run->output), part.block,
                                                      gemm->blocks.count);
        cpu_gemm_block block = {.a = ulna_cpu_im2col_rows(&gemm->im2col, &run->input, pixels,
                                                          part.group, tasks->thread_scratch),
                                .rows = part.rows,
                                .encoding = run->input.encoding,
                                .panels = panels,
                                .matrix = right * panels->slices,
                                .first_panel = part.first_panel,
                                .end_panel = part.end_panel,
                                .output = &run->output,
                                .first_row = (part.product * gemm->blocks.rows) + part.first_row,
                                .first_column = part.group * panels->columns,
                                .scratch = (char *)tasks->thread_scratch + gemm->microkernel_start,
                                .is_staged =
                                    gemm->im2col.is_staged && !begins && gemm->geometry.groups == 1,
                                .prefetch = next.size ? &next : &tasks->thread->prefetch,
                                .ends_share = cpu_ends_share(model, &gemm->blocks, task),
                                .weights_are_cached = panels->size <= model->cache_size / 2 &&
                                                      tasks->thread->blocks_begun > 1};
        if (gemm->im2col.joins) {
            multiply_joined(tasks, gemm, run, &block);
        } else {
            multiply_block(tasks, run, &block);
        }
    }
}
