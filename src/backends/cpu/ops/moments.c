// Each line is measured in chunks, which are read twice while they are in cache. Then the chunks
// and lines of each set are joined in float64, and a last phase writes the output.
//
// The shared scratch has means and then spreads, each as [chunk][line]. Joining leaves, in a line's
// first chunk, its set's mean and the factor that it needs.
#include "backends/cpu/ops/moments.h"

#include "backends/cpu/partition.h"
#include "semantics/norms.h"

#include <float.h>
#include <math.h>

enum { MEASURE, JOIN, STORE };
enum { OUTPUT, X, MOMENTS, SCALE, BIAS, OPERANDS };
enum { PIECE = 2048, CHUNK_ELEMENTS = 4096, SETS_AT_ONCE = 128 };

typedef struct moments_step {
    cpu_normalization how;
    cpu_lines lines;
    size_t line_count, chunk_length, chunks;
    size_t terms;           // of a set
    cpu_walk sets, members; // over the lines: to each set's first, and from there to the others
    cpu_walk pieces;
} moments_step;

static void plan_joining(moments_step *self) {
    const ulna_shape *shape = &self->how.lines;
    ptrdiff_t stride = 1;
    for (int32_t axis = shape->rank - 1; axis >= 0; stride *= (ptrdiff_t)shape->dims[axis--]) {
        ulna_cpu_walk_add(self->how.joined_axes >> axis & 1 ? &self->members : &self->sets,
                          (cpu_walk_axis){(size_t)shape->dims[axis], {stride}});
    }
    ulna_cpu_walk_cut(&self->sets, 1, SETS_AT_ONCE);
    ulna_cpu_walk_cut(&self->members, 1, SIZE_MAX);
    self->terms = self->members.tasks * self->members.columns * self->lines.length;
}

static void plan_pieces(moments_step *self, const ulna_layer *layer) {
    ulna_tensor moments = {.shape = layer->inputs[0]->shape};
    for (int32_t axis = self->how.first; axis < self->how.end; axis++) {
        moments.shape.dims[axis] = 1;
    }
    const ulna_tensor none = {0};
    const ulna_tensor *operands[OPERANDS] = {layer->outputs[0], layer->inputs[0], &moments,
                                             layer->inputs[1] ? layer->inputs[1] : &none,
                                             layer->inputs[2] ? layer->inputs[2] : &none};
    ulna_cpu_walk_broadcast(&self->pieces, operands, OPERANDS);
    ulna_cpu_walk_cut(&self->pieces, PIECE, PIECE);
}

ulna_status ulna_cpu_plan_moments(cpu_plan *plan, const cpu_normalization *how) {
    moments_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const ulna_tensor *x = plan->layer->inputs[0];
    self->how = *how;
    self->lines = cpu_lines_over(&x->shape, how->first, how->end);
    self->line_count = self->lines.outer * self->lines.inner;
    self->chunk_length = self->lines.inner == 1 ? CHUNK_ELEMENTS : CHUNK_ELEMENTS / CPU_BUNDLE;
    self->chunks = ulna_divide_up(self->lines.length, self->chunk_length);
    plan_joining(self);
    plan_pieces(self, plan->layer);
    const size_t count = ulna_tensor_count(x);
    const size_t parts = self->chunks * self->line_count;
    plan->phases[MEASURE] = (cpu_phase){
        self->lines.outer * self->chunks * ulna_divide_up(self->lines.inner, PIECE), count / 2};
    plan->phases[JOIN] = (cpu_phase){self->sets.tasks, (parts * 3) + (self->line_count * 10)};
    plan->phases[STORE] = (cpu_phase){self->pieces.tasks, count / 2};
    plan->shared_scratch = ulna_size_mul(parts, 2 * sizeof(float));
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
    return ULNA_OK;
}

static float *spreads_of(const cpu_tasks *tasks) {
    const moments_step *self = tasks->state;
    return (float *)tasks->shared_scratch + (self->chunks * self->line_count);
}

static size_t length_of(const moments_step *self, size_t chunk) {
    return ulna_min_size(self->chunk_length, self->lines.length - (chunk * self->chunk_length));
}

static bool is_centred(const moments_step *self) {
    return self->how.norm == ULNA_NORM_MEAN_VARIANCE;
}

static void measure(const cpu_tasks *tasks, size_t task) {
    const moments_step *self = tasks->state;
    const size_t bundles = ulna_divide_up(self->lines.inner, PIECE);
    const size_t first = task % bundles * PIECE;
    const size_t chunk = task / bundles % self->chunks;
    const size_t outer = task / bundles / self->chunks;
    const size_t inner = self->lines.inner;
    const size_t row = (outer * self->lines.length) + (chunk * self->chunk_length);
    const size_t part = (chunk * self->line_count) + (outer * inner) + first;
    tasks->model->kernels.measure(
        &(cpu_moments){.x = {(float *)tasks->layer->inputs[0]->data + (row * inner) + first,
                             length_of(self, chunk), ulna_min_size(PIECE, inner - first), inner},
                       .centred = is_centred(self),
                       .squared = self->how.norm != ULNA_NORM_L1,
                       .means = (float *)tasks->shared_scratch + part,
                       .spreads = spreads_of(tasks) + part});
}

// Some sets, whose first lines are `stride` apart. Their sums are about the first chunk's mean.
typedef struct joining {
    size_t count, stride;
    size_t remeasured; // the set that add_elements() works on
    float means[SETS_AT_ONCE], factors[SETS_AT_ONCE];
    double offsets[SETS_AT_ONCE], spreads[SETS_AT_ONCE];
} joining;

typedef void line_visitor(const cpu_tasks *tasks, joining *j, size_t line);

static void visit_members(const cpu_tasks *tasks, joining *j, size_t first, line_visitor *visit) {
    const cpu_walk *members = &((const moments_step *)tasks->state)->members;
    for (size_t i = 0; i < members->tasks; i++) {
        const size_t start = first + (size_t)ulna_cpu_walk_piece(members, i).starts[0];
        for (size_t member = 0; member < members->columns; member++) {
            visit(tasks, j, start + (member * (size_t)members->axes[0].strides[0]));
        }
    }
}

static void add_line(const cpu_tasks *tasks, joining *j, size_t line) {
    const moments_step *self = tasks->state;
    const float *means = (const float *)tasks->shared_scratch + line;
    const float *spreads = spreads_of(tasks) + line;
    for (size_t chunk = 0; chunk < self->chunks; chunk++) {
        const double length = (double)length_of(self, chunk);
        for (size_t i = 0, at = chunk * self->line_count; i < j->count; i++, at += j->stride) {
            const double offset = (double)means[at] - j->means[i];
            j->offsets[i] += length * offset;
            j->spreads[i] += spreads[at] + (length * offset * offset);
        }
    }
}

static void store_moments(const cpu_tasks *tasks, joining *j, size_t line) {
    float *means = (float *)tasks->shared_scratch + line;
    float *factors = spreads_of(tasks) + line;
    for (size_t i = 0; i < j->count; i++) {
        means[i * j->stride] = j->means[i];
        factors[i * j->stride] = j->factors[i];
    }
}

// A sum of magnitudes can be denormal, and have no reciprocal in float32.
static bool divides(const moments_step *self) {
    return self->how.norm == ULNA_NORM_L1;
}

static double divisor_of(const moments_step *self, const joining *j, size_t set) {
    const double terms = (double)self->terms;
    const double spread = j->spreads[set] - (j->offsets[set] * j->offsets[set] / terms);
    return ulna_norm_divisor(self->how.norm, self->how.epsilon, spread < 0 ? 0 : spread, terms);
}

static const float *elements_of(const cpu_tasks *tasks, size_t line) {
    const cpu_lines *lines = &((const moments_step *)tasks->state)->lines;
    const size_t start =
        (line / lines->inner * lines->length * lines->inner) + (line % lines->inner);
    return (const float *)tasks->layer->inputs[0]->data + start;
}

static void add_elements(const cpu_tasks *tasks, joining *j, size_t line) {
    const moments_step *self = tasks->state;
    const float *x = elements_of(tasks, line);
    for (size_t i = 0; i < self->lines.length; i++) {
        const double offset = (double)x[i * self->lines.inner] - j->means[j->remeasured];
        j->offsets[j->remeasured] += is_centred(self) ? offset : 0;
        j->spreads[j->remeasured] += offset * offset;
    }
}

// Takes one set's sums from its elements, in float64 and about the first of them.
__attribute__((cold)) static void remeasure(const cpu_tasks *tasks, joining *j, size_t set,
                                            size_t first_line) {
    j->remeasured = set;
    j->means[set] = is_centred(tasks->state) ? *elements_of(tasks, first_line) : 0;
    j->offsets[set] = j->spreads[set] = 0;
    visit_members(tasks, j, first_line, add_elements);
}

static void join(const cpu_tasks *tasks, size_t task) {
    const moments_step *self = tasks->state;
    const cpu_piece piece = ulna_cpu_walk_piece(&self->sets, task);
    const size_t first = (size_t)piece.starts[0];
    joining j;
    j.count = piece.columns;
    j.stride = (size_t)self->sets.axes[0].strides[0];
    for (size_t i = 0; i < j.count; i++) {
        j.means[i] = ((const float *)tasks->shared_scratch)[first + (i * j.stride)];
        j.offsets[i] = j.spreads[i] = 0;
    }
    visit_members(tasks, &j, first, add_line);
    for (size_t i = 0; i < j.count; i++) {
        double divisor = divisor_of(self, &j, i);
        if (!divides(self) && !cpu_squares_fit_float32(divisor)) {
            remeasure(tasks, &j, i, first + (i * j.stride));
            divisor = divisor_of(self, &j, i);
        }
        j.means[i] = (float)(j.means[i] + (j.offsets[i] / (double)self->terms));
        if (divides(self)) {
            j.factors[i] = (float)(divisor == 0 ? INFINITY : divisor);
        } else {
            j.factors[i] = (float)(divisor == 0 ? 0 : 1 / (divisor < FLT_MIN ? FLT_MIN : divisor));
        }
    }
    visit_members(tasks, &j, first, store_moments);
}

static cpu_operand operand_at(const cpu_walk *walk, const cpu_piece *piece, size_t i,
                              const void *data) {
    return (cpu_operand){data ? (const float *)data + piece->starts[i] : NULL,
                         (size_t)walk->axes[0].strides[i], (size_t)walk->axes[1].strides[i]};
}

static void store(const cpu_tasks *tasks, size_t task) {
    const moments_step *self = tasks->state;
    const ulna_tensor *const *inputs = tasks->layer->inputs;
    const cpu_walk *walk = &self->pieces;
    const cpu_piece piece = ulna_cpu_walk_piece(walk, task);
    const struct {
        ulna_binary_function function;
        cpu_operand operand;
    } passes[] = {
        {ULNA_SUB,
         operand_at(walk, &piece, MOMENTS, is_centred(self) ? tasks->shared_scratch : NULL)},
        {divides(self) ? ULNA_DIV : ULNA_MUL, operand_at(walk, &piece, MOMENTS, spreads_of(tasks))},
        {ULNA_MUL, operand_at(walk, &piece, SCALE, inputs[1] ? inputs[1]->data : NULL)},
        {ULNA_ADD, operand_at(walk, &piece, BIAS, inputs[2] ? inputs[2]->data : NULL)}};
    float *y = (float *)tasks->layer->outputs[0]->data + piece.starts[OUTPUT];
    cpu_pairs pairs = {.a = operand_at(walk, &piece, X, inputs[0]->data),
                       .y = {y, piece.rows, piece.columns, piece.columns}};
    for (size_t i = 0; i < ULNA_COUNT_OF(passes); i++) {
        if (passes[i].operand.data) {
            pairs.b = passes[i].operand;
            tasks->model->kernels.binary(passes[i].function, &pairs);
            pairs.a.data = y;
        }
    }
}

void ulna_cpu_run_moments(const cpu_tasks *tasks) {
    static void (*const phases[])(const cpu_tasks *,
                                  size_t) = {[MEASURE] = measure, [JOIN] = join, [STORE] = store};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        phases[tasks->phase](tasks, task);
    }
}
