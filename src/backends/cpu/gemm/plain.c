// Matrix products that pack nothing beforehand: those of float64, int32 and int64, which are rare,
// and those of one or two rows of float32 by computed matrices, where packing would be most of the
// work. A task has a block of rows and one panel of columns, which it copies only if that pays.
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops/matrix.h>

enum { A, B, BIAS };
enum {
    BLOCK_ROWS = 192,
    FEW_ROWS = 12, // read a panel too seldom to be worth copying it
    // A panel of a larger matrix has a cache line in each of many pages, which defeats the
    // prefetcher. So one or two rows of float32 stream such a matrix along its rows.
    MOST_UNSTREAMED_ELEMENTS = 128 << 10,
    MOST_STREAMED_COLUMNS = 2048, // two rows of their sums take half of a level-1 cache
};

typedef struct matrices {
    ulna_shape batch;
    size_t free, free_stride, depth_stride; // the free axis is that of a's rows or b's columns
} matrices;

typedef struct plain_step {
    matrices a, b;
    size_t depth;
    size_t width, panels, blocks; // the first is of a panel
    bool streams;
} plain_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    const ulna_type type = layer->outputs[0]->type;
    bool is_plain = cpu_is_all(type, layer, 3) && !ulna_is_quantized(layer->outputs[0]);
    for (size_t i = 0; i < layer->input_count; i++) {
        is_plain = is_plain && !(layer->inputs[i] && ulna_is_quantized(layer->inputs[i]));
    }
    return cpu_supports_if(is_plain && model->kernels.of_type[type].multiply);
}

static bool is_preferred(const cpu_model *model, const ulna_layer *layer) {
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_shape *a = &layer->inputs[A]->shape;
    const ulna_tensor *b = layer->inputs[B];
    const int64_t width = (int64_t)(model->kernels.plain_panel_bytes / sizeof(float));
    const bool may_fill_a_panel = ulna_last_dim(b) < 0 || ulna_last_dim(b) >= width;
    const int64_t rows = a->rank >= 2 ? ulna_dim_from_end(a, desc->transpose_a ? 1 : 2) : 0;
    return b->type != ULNA_FLOAT32 || ((rows == 1 || rows == 2) && b->shape.rank == a->rank &&
                                       !b->is_constant && !desc->transpose_b && may_fill_a_panel);
}

static matrices read_operand(const ulna_layer *layer, size_t index, size_t *depth) {
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[index]->shape;
    const size_t last = (size_t)ulna_dim_from_end(shape, 1);
    const size_t before = (size_t)ulna_dim_from_end(shape, 2);
    const bool ends_in_depth =
        shape->rank == 1 || (index == A ? !desc->transpose_a : desc->transpose_b);
    matrices side =
        ends_in_depth ? (matrices){*shape, before, last, 1} : (matrices){*shape, last, 1, last};
    side.batch.rank = shape->rank > 2 ? shape->rank - 2 : 0;
    *depth = ends_in_depth ? last : before;
    return side;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const size_t count = ulna_tensor_count(layer->outputs[0]);
    const size_t size = cpu_size_of(layer->outputs[0]->type);
    plain_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->a = read_operand(layer, A, &self->depth);
    self->b = read_operand(layer, B, &self->depth);
    self->width = plan->model->kernels.plain_panel_bytes / size;
    self->panels = ulna_divide_up(self->b.free, self->width);
    self->blocks = ulna_divide_up(self->a.free, BLOCK_ROWS);
    self->streams = layer->outputs[0]->type == ULNA_FLOAT32 && self->a.free <= 2 &&
                    self->b.free_stride == 1 && self->panels >= 4 &&
                    ulna_size_mul(self->depth, self->b.free) > MOST_UNSTREAMED_ELEMENTS;
    const size_t products = count ? count / self->a.free / self->b.free : 0;
    plan->thread_scratch = ulna_size_mul(self->depth, self->width * size);
    plan->phases[0] = (cpu_phase){products * self->blocks * self->panels,
                                  ulna_work_mul(count * size, self->depth) / 64};
    return ULNA_OK;
}

static const char *matrix_of(const cpu_tasks *tasks, size_t input, size_t product) {
    const plain_step *self = tasks->state;
    const matrices *own = input == A ? &self->a : &self->b;
    const matrices *other = input == A ? &self->b : &self->a;
    const ulna_tensor *x = tasks->layer->inputs[input];
    const size_t index = ulna_broadcast_index(&own->batch, &other->batch, product);
    return (const char *)x->data + (index * own->free * self->depth * cpu_size_of(x->type));
}

static void copy_panel(const cpu_tasks *tasks, size_t size, cpu_plain_product *job) {
    const plain_step *self = tasks->state;
    if (job->y.columns < self->width) {
        memset(tasks->thread_scratch, 0, self->depth * self->width * size);
    }
    tasks->model->kernels.copy(&(cpu_copy){
        .to = tasks->thread_scratch,
        .from = job->panel,
        .to_strides = {(ptrdiff_t)self->width, 1},
        .from_strides = {(ptrdiff_t)self->b.depth_stride, (ptrdiff_t)self->b.free_stride},
        .rows = self->depth,
        .columns = job->y.columns,
        .size = size});
    job->panel = tasks->thread_scratch;
    job->panel_stride = self->width;
}

static cpu_plain_product job_of(const cpu_tasks *tasks, size_t task) {
    const plain_step *self = tasks->state;
    const ulna_tensor *y = tasks->layer->outputs[0];
    const ulna_tensor *bias = ulna_optional_input(tasks->layer, BIAS);
    const size_t size = cpu_size_of(y->type);
    const size_t column = task % self->panels * self->width;
    const size_t row = task / self->panels % self->blocks * BLOCK_ROWS;
    const size_t product = task / self->panels / self->blocks;
    const size_t start = (((product * self->a.free) + row) * self->b.free) + column;
    return (cpu_plain_product){
        .a = matrix_of(tasks, A, product) + (row * self->a.free_stride * size),
        .a_row_stride = self->a.free_stride,
        .a_depth_stride = self->a.depth_stride,
        .panel = matrix_of(tasks, B, product) + (column * self->b.free_stride * size),
        .panel_stride = self->b.depth_stride,
        .depth = self->depth,
        .bias = bias ? (const char *)bias->data + (column * size) : NULL,
        .y = {(char *)y->data + (start * size), ulna_min_size(BLOCK_ROWS, self->a.free - row),
              ulna_min_size(self->width, self->b.free - column), self->b.free}};
}

// The usual kernel starts the sums of each panel, with the bias and the odd rows of the matrix.
static void stream(const cpu_tasks *tasks, cpu_plain_product job, size_t panels) {
    const plain_step *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    cpu_plain_product start = job;
    start.depth = job.depth % CPU_STREAMED_ROWS;
    for (size_t column = 0; column < panels * self->width; column += self->width) {
        start.panel = (const float *)job.panel + column;
        start.bias = job.bias ? (const float *)job.bias + column : NULL;
        start.y.data = (float *)job.y.data + column;
        kernels->of_type[ULNA_FLOAT32].multiply(&start);
    }
    job.a = (const float *)job.a + (start.depth * job.a_depth_stride);
    job.panel = (const float *)job.panel + (start.depth * job.panel_stride);
    job.depth -= start.depth;
    job.y.columns = panels * self->width;
    kernels->stream_f32(&job);
}

static void run(const cpu_tasks *tasks) {
    const plain_step *self = tasks->state;
    const ulna_type type = tasks->layer->outputs[0]->type;
    for (size_t task = tasks->first; task < tasks->end;) {
        cpu_plain_product job = job_of(tasks, task);
        if (self->streams && job.y.columns == self->width) {
            const size_t whole = (self->b.free / self->width) - (task % self->panels);
            const size_t panels = ulna_min_size(ulna_min_size(whole, tasks->end - task),
                                                MOST_STREAMED_COLUMNS / self->width);
            stream(tasks, job, panels);
            task += panels;
            continue;
        }
        if (self->depth &&
            (self->b.free_stride != 1 || job.y.columns < self->width || job.y.rows > FEW_ROWS)) {
            copy_panel(tasks, cpu_size_of(type), &job);
        }
        tasks->model->kernels.of_type[type].multiply(&job);
        task++;
    }
}

const cpu_implementation ulna_cpu_gemm_plain = {
    .name = "gemm_plain",
    .ops = {ULNA_OP_MATMUL},
    .supports = supports,
    .is_preferred = is_preferred,
    .plan = plan,
    .run = run,
};
