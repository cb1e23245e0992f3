// The scratch of an 8-bit product:
//
//     cpu_row_encoding [row]   uint8 [row][depth]   the microkernel's
#include "backends/cpu/recurrent/product.h"

#include "backends/cpu/gemm/driver.h"

// 8-bit rows are staged once for the panels of this many columns.
#define PASS_COLUMNS 256
// To one core, from its level-2 cache and from the level-3 cache.
#define NEAR_BYTES_A_CYCLE 48
#define FAR_BYTES_A_CYCLE 12
// Handing out tasks, and moving their rows and sums between cores.
#define FORK_CYCLES 3000

typedef struct scratch_layout {
    size_t row_stride; // of the quantised rows
    size_t bytes, microkernel, end;
} scratch_layout;

static scratch_layout lay_out(const cpu_panels *panels, size_t rows) {
    scratch_layout at = {.row_stride = ulna_round_up(panels->depth, CPU_ROW_SLACK),
                         .bytes = ulna_round_up(rows * sizeof(cpu_row_encoding), ULNA_CACHE_LINE)};
    at.microkernel = at.bytes + (rows * at.row_stride);
    at.end = at.microkernel + ulna_cpu_microkernel_scratch(panels, rows);
    return at;
}

size_t ulna_cpu_row_product_scratch(const cpu_recurrent_weights *weights, size_t rows) {
    size_t size = 0;
    for (size_t i = 0; i < CPU_MOST_MATRICES && weights->matrices[i].columns.has_integer_sums;
         i++) {
        size = ulna_max_size(size, lay_out(&weights->matrices[i].panels, rows).end);
    }
    return size;
}

// ---- How many threads

static bool stays_in_cache(const cpu_model *model, const cpu_panels *panels, size_t shares) {
    return panels->size / shares <= model->cache_size - (model->cache_size / 8);
}

// With few rows it waits for its weights.
static uint64_t share_cycles(const cpu_model *model, const cpu_panels *panels, size_t rows,
                             size_t shares) {
    const size_t rate =
        stays_in_cache(model, panels, shares) ? NEAR_BYTES_A_CYCLE : FAR_BYTES_A_CYCLE;
    const size_t whole =
        ulna_max_size(ulna_size_mul(rows, (size_t)panels->cycles), panels->size / rate);
    return (whole / shares) + (shares > 1 ? FORK_CYCLES : 0);
}

static size_t best_shares(const cpu_model *model, const cpu_panels *panels, size_t rows,
                          size_t threads) {
    const size_t most = ulna_min_size(threads, panels->count);
    const bool pays =
        most > 1 && share_cycles(model, panels, rows, most) < share_cycles(model, panels, rows, 1);
    return pays ? most : 1;
}

uint64_t ulna_cpu_row_product_cycles(const cpu_model *model, const cpu_recurrent_matrix *matrix,
                                     size_t rows, size_t threads) {
    const cpu_panels *panels = &matrix->panels;
    return share_cycles(model, panels, rows, best_shares(model, panels, rows, threads));
}

// ---- Running

typedef struct shared_product {
    const cpu_row_product *product;
    size_t shares;
} shared_product;

// Gives the block those rows in 8 bits, and its store their encodings.
static void use_bytes(const cpu_tasks *tasks, const cpu_row_product *product, cpu_gemm_block *block,
                      cpu_store *store) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const cpu_block *rows = &product->rows;
    const scratch_layout at = lay_out(block->panels, rows->rows);
    cpu_row_encoding *encodings = tasks->thread_scratch;
    uint8_t *bytes = (uint8_t *)tasks->thread_scratch + at.bytes;
    const size_t together = rows->stride == rows->columns ? rows->rows : 1;
    for (size_t i = 0; i < rows->rows; i += together) {
        const cpu_block to = {bytes + (i * at.row_stride), together, rows->columns, at.row_stride};
        kernels->quantize_rows((const float *)rows->data + (i * rows->stride), &to, encodings + i);
    }
    block->a = cpu_plain_rows(bytes, at.row_stride, rows->columns);
    block->scratch = (char *)tasks->thread_scratch + at.microkernel;
    cpu_bind_dynamic_columns(product->matrix->columns, product->matrix->packed_columns, 1,
                             encodings, store);
}

static void multiply_share(const cpu_tasks *tasks, const shared_product *job, size_t share) {
    const cpu_row_product *product = job->product;
    const cpu_panels *panels = &product->matrix->panels;
    const cpu_block *rows = &product->rows;
    cpu_output output = cpu_plain_output(ULNA_FLOAT32, product->sums, product->stride);
    const bool has_bytes = product->matrix->columns.has_integer_sums;
    output.store.bias = product->matrix->packed_columns;
    output.store.addend = product->adds ? product->sums : NULL;
    cpu_gemm_block block = {.a = cpu_plain_rows(rows->data, rows->stride, panels->depth),
                            .rows = rows->rows,
                            .panels = panels,
                            .output = &output,
                            .prefetch = &(ulna_bytes){0},
                            .weights_are_cached =
                                product->is_backwards || rows->rows <= panels->microkernel->mr};
    if (has_bytes) {
        use_bytes(tasks, product, &block, &output.store);
    }
    const size_t first = panels->count * share / job->shares;
    const size_t end = panels->count * (share + 1) / job->shares;
    const size_t together = has_bytes ? PASS_COLUMNS / panels->width : 1;
    const size_t passes = ulna_divide_up(end - first, together);
    for (size_t i = 0; i < passes; i++) {
        block.first_panel = first + (together * (product->is_backwards ? passes - 1 - i : i));
        block.end_panel = ulna_min_size(block.first_panel + together, end);
        ulna_cpu_multiply(tasks->model, &block);
    }
}

static void run_shares(const cpu_tasks *tasks) {
    for (size_t share = tasks->first; share < tasks->end; share++) {
        multiply_share(tasks, tasks->state, share);
    }
}

void ulna_cpu_multiply_rows(const cpu_tasks *tasks, const cpu_row_product *product) {
    const size_t threads = product->may_fork ? tasks->model->threads : 1;
    const shared_product job = {
        product, best_shares(tasks->model, &product->matrix->panels, product->rows.rows, threads)};
    if (job.shares > 1) {
        ulna_cpu_fork(tasks, run_shares, &job, job.shares);
    } else {
        multiply_share(tasks, &job, 0);
    }
}
