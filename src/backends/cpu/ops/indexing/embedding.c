// Gathers of rows from a large constant table that is not kept as it came:
//
//   - `gather_tied` reads the panels of a product whose weights are the same table;
//   - `gather_narrow` packs float32 in 16 bits, where that is exact.
#include "backends/cpu/gemm/constant.h"
#include "backends/cpu/gemm/narrowing.h"
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops/matrix.h>

enum { TABLE, INDICES };

// Widening or unpacking one number.
#define NUMBER_CYCLES 2

typedef struct embedding {
    cpu_index_check check;
    size_t width;
    cpu_panels panels; // if it is tied
} embedding;

static size_t dim_of(const ulna_layer *layer, int axis) {
    return (size_t)layer->inputs[TABLE]->shape.dims[axis];
}

static bool gathers_rows(const ulna_layer *layer) {
    const ulna_gather_desc *desc = layer->desc;
    const ulna_tensor *table = layer->inputs[TABLE];
    const ulna_type index_type = layer->inputs[INDICES]->type;
    return table->is_constant && table->shape.rank == 2 && ulna_tensor_count(table) &&
           ulna_axis_index(&table->shape, desc->axis) == 0 && !desc->batch_dims &&
           (index_type == ULNA_INT32 || index_type == ULNA_INT64);
}

// A task is a row.
static ulna_status plan_rows(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    embedding *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->check = (cpu_index_check){layer->inputs[INDICES], layer->inputs[TABLE]->shape.dims, 1};
    self->width = dim_of(layer, 1);
    plan->phases[0] = (cpu_phase){ulna_tensor_count(layer->inputs[INDICES]),
                                  NUMBER_CYCLES * ulna_tensor_count(layer->outputs[0])};
    return ULNA_OK;
}

typedef void row_reader(const cpu_tasks *tasks, size_t row, void *to);

static void gather_rows(const cpu_tasks *tasks, row_reader *read) {
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t row_size = ((const embedding *)tasks->state)->width * cpu_element_size(y);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        size_t row = 0;
        if (ulna_cpu_locate_tuples(tasks, (cpu_element_run){task, 1}, 1, &row)) {
            read(tasks, row, (char *)y->data + (task * row_size));
        }
    }
}

// ---- From a product's panels

// The product that a table would be the weights of. It points into itself.
typedef struct tied_product {
    ulna_layer layer;
    ulna_matmul_desc desc;
    ulna_tensor x, y;
    const ulna_tensor *inputs[3], *outputs[1];
} tied_product;

// False unless `packed` is such a product's, and can be read by column.
static bool open_product(const cpu_model *model, const ulna_layer *gather, ulna_bytes packed,
                         cpu_panels *panels) {
    const ulna_tensor *table = gather->inputs[TABLE];
    tied_product product = {
        .x = {.type = ULNA_FLOAT32, .shape = ULNA_SHAPE(1, table->shape.dims[1])},
        .y = {.type = ULNA_FLOAT32, .shape = ULNA_SHAPE(1, table->shape.dims[0])},
        .inputs = {&product.x, table},
        .outputs = {&product.y}};
    product.layer = (ulna_layer){.op = ULNA_OP_MATMUL,
                                 .desc = &product.desc,
                                 .input_count = 3,
                                 .inputs = product.inputs,
                                 .output_count = 1,
                                 .outputs = product.outputs};
    for (int rounds = 0; rounds < 2; rounds++) {
        product.desc = (ulna_matmul_desc){.transpose_b = true, .quantize_rows = rounds};
        if (ulna_cpu_gemm.supports(model, &product.layer, NULL) == ULNA_OK &&
            ulna_cpu_gemm.fits(model, &product.layer, packed)) {
            *panels = ulna_cpu_constant_panels(model, &product.layer, packed.data);
            return panels->microkernel->unpack_column != NULL;
        }
    }
    return false;
}

static ulna_status supports_tied(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_type type = layer->outputs[0]->type;
    return cpu_supports_if(gathers_rows(layer) && (type == ULNA_FLOAT32 || type == ULNA_FLOAT16));
}

static bool fits_tied(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_panels panels;
    return open_product(model, layer, packed, &panels);
}

static ulna_status plan_tied(cpu_plan *plan) {
    ULNA_TRY(plan_rows(plan));
    embedding *self = plan->state;
    const ulna_bytes all = plan->step->prepared->bytes;
    const size_t before = (size_t)((const char *)plan->packed - (const char *)all.data);
    open_product(plan->model, plan->layer, (ulna_bytes){plan->packed, all.size - before},
                 &self->panels);
    plan->thread_scratch = self->width * sizeof(float);
    return ULNA_OK;
}

static void read_column(const cpu_tasks *tasks, size_t row, void *to) {
    const cpu_panels *panels = &((const embedding *)tasks->state)->panels;
    const size_t panel = row / panels->width;
    const cpu_packed_column column = {.panel = cpu_panel_at(panels, 0, panel),
                                      .type = panels->microkernel->weights,
                                      .scale_format = panels->scale_format,
                                      .depth = panels->depth,
                                      .columns = cpu_panel_columns(panels, panel),
                                      .index = row % panels->width};
    if (tasks->layer->outputs[0]->type == ULNA_FLOAT32) {
        panels->microkernel->unpack_column(&column, to);
        return;
    }
    panels->microkernel->unpack_column(&column, tasks->thread_scratch);
    tasks->model->kernels.from_floats(
        &(cpu_cast){tasks->thread_scratch, to, column.depth, ULNA_FLOAT16});
}

static void run_tied(const cpu_tasks *tasks) {
    gather_rows(tasks, read_column);
}

const cpu_implementation ulna_cpu_gather_tied = {
    .name = "gather_tied",
    .ops = {ULNA_OP_GATHER},
    .packed_inputs = 1U << TABLE,
    .adopts_from = "gemm",
    .supports = supports_tied,
    .fits = fits_tied,
    .plan = plan_tied,
    .run = run_tied,
    .end = ulna_cpu_end_indexing,
};

// ---- From 16 bits

// Numbers. The saving on a smaller table is not worth a look.
#define LARGE_TABLE (256 << 10)
// Rows that say whether the rest is likely to be exact. Some, such as padding's, are all zeros.
#define SAMPLED_ROWS 4

typedef struct narrow_table {
    uint32_t type; // float32 if the samples were misleading
    _Alignas(ULNA_CACHE_LINE) uint8_t numbers[];
} narrow_table;

static ulna_status supports_narrow(const cpu_model *model, const ulna_layer *layer,
                                   ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(gathers_rows(layer) && cpu_is_float32(layer, 1));
}

// Another reader may keep the table as it is.
static bool looks_narrow(const cpu_model *model, const ulna_layer *layer) {
    const ulna_tensor *table = layer->inputs[TABLE];
    bool does = table->data && ulna_tensor_count(table) >= LARGE_TABLE && table->reader_count == 1;
    for (size_t i = 0; does && i < SAMPLED_ROWS; i++) {
        const size_t row = i * dim_of(layer, 0) / SAMPLED_ROWS;
        does = ulna_cpu_narrowest_type(model, (const float *)table->data + (row * dim_of(layer, 1)),
                                       dim_of(layer, 1)) != ULNA_FLOAT32;
    }
    return does;
}

static size_t narrow_size(const ulna_layer *layer, ulna_type type) {
    return sizeof(narrow_table) + (ulna_tensor_count(layer->inputs[TABLE]) * cpu_size_of(type));
}

static ulna_status prepare_narrow(cpu_preparation *job) {
    float *floats = job->layer->inputs[TABLE]->data;
    const size_t count = ulna_tensor_count(job->layer->inputs[TABLE]);
    const ulna_type type = ulna_cpu_narrowest_type(job->model, floats, count);
    ULNA_TRY(ulna_cpu_reserve_packed(job, narrow_size(job->layer, type)));
    narrow_table *table = job->packed;
    table->type = type;
    if (type == ULNA_FLOAT32) {
        memcpy(table->numbers, floats, count * sizeof *floats);
    } else {
        job->model->kernels.from_floats(&(cpu_cast){floats, table->numbers, count, type});
    }
    ulna_cpu_name_kernel(job, "gather_%s", ulna_type_name(type));
    return ULNA_OK;
}

static bool fits_narrow(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    (void)model;
    const narrow_table *table = packed.data;
    return packed.size >= sizeof *table &&
           (table->type == ULNA_FLOAT32 || table->type == ULNA_FLOAT16 ||
            table->type == ULNA_BFLOAT16) &&
           packed.size == narrow_size(layer, (ulna_type)table->type);
}

static void widen_row(const cpu_tasks *tasks, size_t row, void *to) {
    const narrow_table *table = tasks->packed;
    const ulna_type type = (ulna_type)table->type;
    const size_t width = ((const embedding *)tasks->state)->width;
    const uint8_t *from = table->numbers + (row * width * cpu_size_of(type));
    if (type == ULNA_FLOAT32) {
        memcpy(to, from, width * sizeof(float));
    } else {
        tasks->model->kernels.to_floats(&(cpu_cast){to, (void *)from, width, type});
    }
}

static void run_narrow(const cpu_tasks *tasks) {
    gather_rows(tasks, widen_row);
}

const cpu_implementation ulna_cpu_gather_narrow = {
    .name = "gather_narrow",
    .ops = {ULNA_OP_GATHER},
    .packed_inputs = 1U << TABLE,
    .supports = supports_narrow,
    .is_preferred = looks_narrow,
    .prepare = prepare_narrow,
    .fits = fits_narrow,
    .plan = plan_rows,
    .run = run_narrow,
    .end = ulna_cpu_end_indexing,
};
