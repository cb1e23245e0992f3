// The scratch of an 8-bit product:
//
//     cpu_row_scale [row]   uint8 [row][depth]   int32 [row][PASS_COLUMNS]   the microkernel's
#include "backends/cpu/recurrent/product.h"

#include "backends/cpu/gemm/driver.h"
#include "semantics/dynamic.h"

// Columns whose integer sums are in hand. Rows are staged once for all their panels.
#define PASS_COLUMNS 256
// To one core, from its level-2 cache and from the level-3 cache.
#define NEAR_BYTES_A_CYCLE 48
#define FAR_BYTES_A_CYCLE 12
// Handing out tasks, and moving their rows and sums between cores.
#define FORK_CYCLES 3000

typedef struct scratch_layout {
    size_t row_stride; // of the quantised rows
    size_t bytes, sums, microkernel, end;
} scratch_layout;

static scratch_layout lay_out(const cpu_panels *panels, size_t rows) {
    scratch_layout at = {.row_stride = ulna_round_up(panels->depth, CPU_ROW_SLACK),
                         .bytes = ulna_round_up(rows * sizeof(cpu_row_scale), ULNA_CACHE_LINE)};
    at.sums = at.bytes + (rows * at.row_stride);
    at.microkernel = at.sums + (rows * PASS_COLUMNS * sizeof(int32_t));
    at.end = at.microkernel + ulna_cpu_microkernel_scratch(panels, rows);
    return at;
}

size_t ulna_cpu_row_product_scratch(const cpu_recurrent_weights *weights, size_t rows) {
    size_t size = 0;
    for (size_t i = 0; i < CPU_MOST_MATRICES && weights->matrices[i].scales; i++) {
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

// The microkernel is told that all rows have this zero point, and their own are allowed for later.
static const cpu_rounding common_encoding = {.zero_point = 0, .high = UINT8_MAX};

static void quantize_rows(const cpu_kernels *kernels, const cpu_block *rows, char *scratch,
                          const scratch_layout *at) {
    for (size_t i = 0; i < rows->rows; i++) {
        const float *row = (const float *)rows->data + (i * rows->stride);
        float range[2] = {0, 0};
        kernels->find_range(row, rows->columns, range);
        const ulna_quantization found = ulna_dynamic_quantization(range[0], range[1]);
        const cpu_rounding encoding = {.zero_point = (uint8_t)found.zero_point, .high = UINT8_MAX};
        kernels->quantize(row, found.scale, encoding,
                          (uint8_t *)scratch + at->bytes + (i * at->row_stride), rows->columns);
        ((cpu_row_scale *)scratch)[i] = (cpu_row_scale){found.scale, found.zero_point};
    }
}

static void multiply_bytes(const cpu_tasks *tasks, const cpu_row_product *product,
                           cpu_gemm_block block, const scratch_layout *at) {
    const cpu_recurrent_matrix *matrix = product->matrix;
    const cpu_panels *panels = block.panels;
    char *scratch = tasks->thread_scratch;
    const size_t first = block.first_panel * panels->width;
    const size_t end = ulna_min_size(block.end_panel * panels->width, panels->columns);
    const cpu_output raw = cpu_plain_output(ULNA_INT32, scratch + at->sums, PASS_COLUMNS);
    block.a = cpu_plain_rows(scratch + at->bytes, at->row_stride, panels->depth);
    block.encoding = common_encoding;
    block.scratch = scratch + at->microkernel;
    block.output = &raw;
    block.first_column = -first; // so that its first panel is at the start of the sums
    ulna_cpu_multiply(tasks->model, &block);
    tasks->model->kernels.scale_row_sums(
        &(cpu_row_sums){.sums = (const int32_t *)raw.data,
                        .sums_stride = PASS_COLUMNS,
                        .rows = (const cpu_row_scale *)scratch,
                        .scales = matrix->scales + first,
                        .bias = matrix->bias + first,
                        .column_sums = matrix->column_sums + first,
                        .out = {product->sums + first, block.rows, end - first, product->stride},
                        .adds = product->adds});
}

static void multiply_share(const cpu_tasks *tasks, const shared_product *job, size_t share) {
    const cpu_row_product *product = job->product;
    const cpu_panels *panels = &product->matrix->panels;
    const cpu_block *rows = &product->rows;
    const bool has_bytes = product->matrix->scales;
    const scratch_layout at = has_bytes ? lay_out(panels, rows->rows) : (scratch_layout){0};
    if (has_bytes) {
        quantize_rows(&tasks->model->kernels, rows, tasks->thread_scratch, &at);
    }
    cpu_output output = cpu_plain_output(ULNA_FLOAT32, product->sums, product->stride);
    output.store.bias = product->matrix->bias;
    output.store.addend = product->adds ? product->sums : NULL;

    const size_t first = panels->count * share / job->shares;
    const size_t end = panels->count * (share + 1) / job->shares;
    const size_t together = has_bytes ? PASS_COLUMNS / panels->width : 1;
    const size_t passes = ulna_divide_up(end - first, together);
    for (size_t i = 0; i < passes; i++) {
        const size_t panel = first + (together * (product->is_backwards ? passes - 1 - i : i));
        cpu_gemm_block block = {.a = cpu_plain_rows(rows->data, rows->stride, panels->depth),
                                .rows = rows->rows,
                                .panels = panels,
                                .first_panel = panel,
                                .end_panel = ulna_min_size(panel + together, end),
                                .output = &output,
                                .prefetch = &(ulna_bytes){0},
                                .weights_are_cached =
                                    product->is_backwards || rows->rows <= panels->microkernel->mr};
        if (has_bytes) {
            multiply_bytes(tasks, product, block, &at);
        } else {
            ulna_cpu_multiply(tasks->model, &block);
        }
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
