// A rotary embedding that a file spells out, in one pass. With a and b for the halves of the last
// axis of x, the patterns are
//
//     x * cos + concat(-b, a) * sin                   with tables as wide as x
//     concat(a * cos - b * sin, b * cos + a * sin)    with tables half as wide
//
// The optimiser cannot make these a RotaryEmbedding layer: nothing proves that a table's halves are
// equal, or that its open sizes are those of x. Here each element has its own entries, and the
// other axes broadcast as they do in the layers, so only the wiring and the last axes are
// conditions.
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops/moving.h>

enum { Y, X, COSINES, SINES, OPERANDS };
enum { MOST_LAYERS = 10 };

typedef struct pattern {
    const ulna_subgraph *body; // in which it is looked for, or NULL before it is fused
    const ulna_tensor *operands[OPERANDS];
    const ulna_layer *transpose; // that makes x and keeps its last axis, or NULL
    size_t pairs;
    // Each but the first is read by the others alone. The transpose comes last.
    const ulna_layer *layers[MOST_LAYERS];
    size_t count;
} pattern;

// ---- Matching

// In a plan's copy of a body, tensors still name the stored layers as their producers.
static const ulna_layer *producer_of(const pattern *s, const ulna_tensor *tensor) {
    for (size_t i = 0; s->body && i < s->body->layer_count; i++) {
        const ulna_layer *layer = s->body->layers[i];
        if (layer->outputs[0] == tensor || layer->outputs[layer->output_count - 1] == tensor) {
            return layer;
        }
    }
    return s->body ? NULL : tensor->producer;
}

// The float32 layer of that operator which makes a tensor with so many readers, or NULL.
static const ulna_layer *match_producer(const pattern *s, const ulna_tensor *tensor, ulna_op op,
                                        size_t readers) {
    const ulna_layer *layer = producer_of(s, tensor);
    const size_t operands = op == ULNA_OP_BINARY || op == ULNA_OP_CONCAT ? 2 : 1;
    return layer && layer->op == op && tensor->reader_count == readers &&
                   cpu_is_float32(layer, operands)
               ? layer
               : NULL;
}

static bool is_binary(const ulna_layer *layer, ulna_binary_function function) {
    return layer && layer->op == ULNA_OP_BINARY && cpu_is_float32(layer, 2) &&
           ((const ulna_binary_desc *)layer->desc)->function == function;
}

static const ulna_layer *match_binary(const pattern *s, const ulna_tensor *tensor,
                                      ulna_binary_function function) {
    const ulna_layer *layer = match_producer(s, tensor, ULNA_OP_BINARY, 1);
    return is_binary(layer, function) ? layer : NULL;
}

// What a product multiplies `factor` by, or NULL.
static const ulna_tensor *other_factor(const ulna_layer *product, const ulna_tensor *factor) {
    if (product->inputs[0] == factor) {
        return product->inputs[1];
    }
    return product->inputs[1] == factor ? product->inputs[0] : NULL;
}

static bool is_along_last_axis(const ulna_layer *layer) {
    const ulna_tensor *x = layer->inputs[0];
    return x->shape.rank > 0 && cpu_is_last_axis(x, ((const ulna_axis_desc *)layer->desc)->axis);
}

static bool joins_two(const ulna_layer *layer) {
    return layer && layer->op == ULNA_OP_CONCAT && layer->input_count == 2 &&
           is_along_last_axis(layer);
}

static bool has_fixed_parameters(const ulna_layer *layer) {
    bool has = true;
    for (size_t i = 1; i < layer->input_count; i++) {
        has =
            has && (!layer->inputs[i] || (layer->inputs[i]->is_constant && layer->inputs[i]->data));
    }
    return has;
}

// Whether a Slice takes that half of the last axis, and all of the others at any size.
static bool slices_half(const ulna_layer *slice, int64_t half, int64_t pairs) {
    ulna_tensor longest = *slice->inputs[0];
    const ulna_tensor *inputs[] = {&longest, slice->inputs[1], slice->inputs[2], slice->inputs[3],
                                   slice->inputs[4]};
    bool does = true;
    for (int32_t axis = 0; does && axis < longest.shape.rank; axis++) {
        int64_t *length = &longest.shape.dims[axis];
        *length = *length < 0 ? INT64_MAX / 2 : *length;
        const bool is_last = axis == longest.shape.rank - 1;
        const ulna_span span = ulna_slice_span(slice->desc, inputs, axis);
        does = span.step == 1 && span.first == (is_last ? half * pairs : 0) &&
               span.count == (is_last ? pairs : *length);
    }
    return does;
}

// The layer that cuts a tensor out as that half of its input, or NULL.
static const ulna_layer *match_cut(const pattern *s, const ulna_tensor *part, int64_t half,
                                   size_t readers) {
    const ulna_layer *slice = match_producer(s, part, ULNA_OP_SLICE, readers);
    const ulna_layer *layer = slice ? slice : match_producer(s, part, ULNA_OP_SPLIT, readers);
    const int64_t pairs = ulna_last_dim(part);
    if (!layer || !has_fixed_parameters(layer) || layer->inputs[0]->shape.rank < 1 || pairs <= 0 ||
        ulna_last_dim(layer->inputs[0]) - pairs != pairs) {
        return NULL;
    }
    const bool cuts = slice ? slices_half(slice, half, pairs)
                            : layer->output_count == 2 && layer->outputs[half] == part &&
                                  is_along_last_axis(layer);
    return cuts ? layer : NULL;
}

static void add_layers(pattern *s, const ulna_layer *const *layers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        s->layers[s->count++] = layers[i];
    }
}

// Starts the pattern anew, from the layers that read the halves of x.
static bool match_halves(pattern *s, const ulna_layer *const *arithmetic_layers, size_t count,
                         const ulna_tensor *const halves[2], size_t readers) {
    const ulna_layer *cuts[] = {match_cut(s, halves[0], 0, readers),
                                match_cut(s, halves[1], 1, readers)};
    if (!cuts[0] || !cuts[1] || cuts[0]->inputs[0] != cuts[1]->inputs[0] ||
        (cuts[0] != cuts[1] && (cuts[0]->op == ULNA_OP_SPLIT || cuts[1]->op == ULNA_OP_SPLIT))) {
        return false;
    }
    *s = (pattern){s->body,
                   {arithmetic_layers[0]->outputs[0], cuts[0]->inputs[0]},
                   .pairs = ulna_row_length(halves[0])};
    add_layers(s, arithmetic_layers, count);
    add_layers(s, cuts, cuts[0] == cuts[1] ? 1 : 2);
    return true;
}

// Whether the tensor is made outside the pattern.
static bool is_table(const pattern *s, const ulna_tensor *tensor, size_t width) {
    bool is = tensor && tensor->shape.rank > 0 && ulna_last_dim(tensor) == (int64_t)width;
    for (size_t i = 0; is && i < s->count; i++) {
        is = producer_of(s, tensor) != s->layers[i];
    }
    return is;
}

static bool match_tables(pattern *s, const ulna_tensor *cosines, const ulna_tensor *sines,
                         size_t width) {
    s->operands[COSINES] = cosines;
    s->operands[SINES] = sines;
    return is_table(s, cosines, width) && is_table(s, sines, width);
}

// The bits of `order` say on which side the sum has x * cos, and the other product its Concat.
static bool match_sum(pattern *s, const ulna_layer *sum, size_t order) {
    const ulna_layer *straight = match_binary(s, sum->inputs[order % 2], ULNA_MUL);
    const ulna_layer *turned = match_binary(s, sum->inputs[1 - (order % 2)], ULNA_MUL);
    const ulna_layer *join =
        turned ? match_producer(s, turned->inputs[order / 2], ULNA_OP_CONCAT, 1) : NULL;
    const ulna_layer *negation =
        joins_two(join) ? match_producer(s, join->inputs[0], ULNA_OP_UNARY, 1) : NULL;
    if (!straight || !negation || ((const ulna_unary_desc *)negation->desc)->function != ULNA_NEG) {
        return false;
    }
    const ulna_layer *layers[] = {sum, straight, turned, join, negation};
    const ulna_tensor *halves[] = {join->inputs[1], negation->inputs[0]};
    return match_halves(s, layers, ULNA_COUNT_OF(layers), halves, 1) &&
           match_tables(s, other_factor(straight, s->operands[X]), turned->inputs[1 - (order / 2)],
                        2 * s->pairs);
}

// The bits of `order` say on which sides a * cos has a and b * sin has b, and the sum has b * cos.
static bool match_join(pattern *s, const ulna_layer *join, size_t order) {
    const ulna_layer *low = match_binary(s, join->inputs[0], ULNA_SUB);
    const ulna_layer *high = match_binary(s, join->inputs[1], ULNA_ADD);
    if (!low || !high) {
        return false;
    }
    const ulna_layer *a_cos = match_binary(s, low->inputs[0], ULNA_MUL);
    const ulna_layer *b_sin = match_binary(s, low->inputs[1], ULNA_MUL);
    const ulna_layer *b_cos = match_binary(s, high->inputs[order / 4], ULNA_MUL);
    const ulna_layer *a_sin = match_binary(s, high->inputs[1 - (order / 4)], ULNA_MUL);
    if (!a_cos || !b_sin || !b_cos || !a_sin) {
        return false;
    }
    const ulna_layer *layers[] = {join, low, high, a_cos, b_sin, b_cos, a_sin};
    const ulna_tensor *halves[] = {a_cos->inputs[order % 2], b_sin->inputs[order / 2 % 2]};
    const ulna_tensor *cosines = other_factor(a_cos, halves[0]);
    const ulna_tensor *sines = other_factor(b_sin, halves[1]);
    return other_factor(b_cos, halves[1]) == cosines && other_factor(a_sin, halves[0]) == sines &&
           match_halves(s, layers, ULNA_COUNT_OF(layers), halves, 2) &&
           match_tables(s, cosines, sines, s->pairs);
}

// Heads usually come straight from a transpose, which costs nothing as strides.
static void match_transpose(pattern *s) {
    const ulna_tensor *x = s->operands[X];
    const size_t readers = ulna_cpu_count_uses(s->layers, s->count, x);
    const ulna_layer *layer = match_producer(s, x, ULNA_OP_TRANSPOSE, readers);
    const size_t last = (size_t)x->shape.rank - 1;
    if (layer && layer->inputs[1] && has_fixed_parameters(layer) && x != s->operands[COSINES] &&
        x != s->operands[SINES] && cpu_is_last_axis(x, ulna_parameter_at(layer->inputs[1], last))) {
        s->transpose = s->layers[s->count++] = layer;
    }
}

static bool match(pattern *s, const ulna_layer *last) {
    const bool is_sum = is_binary(last, ULNA_ADD);
    const size_t orders = is_sum ? 4 : (joins_two(last) ? 8 : 0);
    for (size_t order = 0; order < orders; order++) {
        if (is_sum ? match_sum(s, last, order) : match_join(s, last, order)) {
            match_transpose(s);
            return true;
        }
    }
    return false;
}

static bool match_body(pattern *s, const ulna_layer *fused) {
    *s = (pattern){fused->body};
    return fused->output_count == 1 && match(s, producer_of(s, s->body->outputs[0])) &&
           s->count == fused->body->layer_count;
}

// The tensor that holds an operand's elements.
static const ulna_tensor *stored(const pattern *s, size_t operand) {
    return operand == X && s->transpose ? s->transpose->inputs[0] : s->operands[operand];
}

// ---- The implementation

typedef struct rotation_step {
    pattern pattern;
    const float *packed[OPERANDS]; // those that are constants
    cpu_walk rows;
} rotation_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    pattern s;
    return cpu_supports_if(match_body(&s, layer));
}

// Where an operand is packed if it is a constant; with OPERANDS, the size of all those.
static size_t packed_offset(const pattern *s, size_t operand) {
    size_t offset = 0;
    for (size_t i = X; i < operand; i++) {
        offset += stored(s, i)->is_constant ? ulna_tensor_bytes(stored(s, i)) : 0;
    }
    return offset;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    pattern s;
    return match_body(&s, layer) ? packed_offset(&s, OPERANDS) : 0;
}

static ulna_status prepare(cpu_preparation *job) {
    pattern s;
    ULNA_TRY(cpu_supports_if(match_body(&s, job->layer)));
    for (size_t i = X; i < OPERANDS; i++) {
        const size_t start = packed_offset(&s, i);
        const size_t size = packed_offset(&s, i + 1) - start;
        if (size) {
            memcpy((char *)job->packed + start, stored(&s, i)->data, size);
        }
    }
    return ULNA_OK;
}

// Along the axis of the result that is `back` from its end.
static ptrdiff_t stride_of(const pattern *s, size_t operand, int32_t back) {
    const ulna_shape *shape = &stored(s, operand)->shape;
    int32_t axis = shape->rank - back;
    if (axis >= 0 && operand == X && s->transpose) {
        axis = ulna_axis_index(shape, ulna_parameter_at(s->transpose->inputs[1], (size_t)axis));
    }
    return axis < 0 || shape->dims[axis] == 1
               ? 0
               : (ptrdiff_t)ulna_count_between(shape, axis + 1, shape->rank);
}

static ulna_status plan(cpu_plan *plan) {
    rotation_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    pattern *s = &self->pattern;
    if (!match_body(s, plan->layer)) {
        return ULNA_FAIL(plan->error, ULNA_INVALID_DATA,
                         "its heads are not those that it was made for");
    }
    for (size_t i = X; i < OPERANDS; i++) {
        if (stored(s, i)->is_constant) {
            self->packed[i] = (const float *)((const char *)plan->packed + packed_offset(s, i));
        }
    }
    const ulna_tensor *y = s->operands[Y];
    for (int32_t back = 2; back <= y->shape.rank; back++) {
        cpu_walk_axis axis = {(size_t)ulna_dim_from_end(&y->shape, back)};
        for (size_t i = 0; i < OPERANDS; i++) {
            axis.strides[i] = stride_of(s, i, back);
        }
        ulna_cpu_walk_add(&self->rows, axis);
    }
    const size_t task_rows = ulna_divide_up(CPU_TASK_ELEMENTS, 2 * s->pairs);
    ulna_cpu_walk_cut(&self->rows, task_rows, task_rows);
    plan->phases[0] = (cpu_phase){self->rows.tasks, ulna_tensor_count(y) / 2};
    return ULNA_OK;
}

// A piece of the walk is a grid of heads, whose innermost axis the kernel takes.
static void rotate_piece(const cpu_tasks *tasks, const cpu_piece *piece) {
    const rotation_step *self = tasks->state;
    const pattern *s = &self->pattern;
    const ptrdiff_t *strides = self->rows.axes[0].strides;
    for (size_t line = 0; line < piece->rows; line++) {
        const float *starts[OPERANDS];
        for (size_t i = 0; i < OPERANDS; i++) {
            starts[i] = (self->packed[i] ? self->packed[i] : (const float *)stored(s, i)->data) +
                        piece->starts[i] + ((ptrdiff_t)line * self->rows.axes[1].strides[i]);
        }
        tasks->model->kernels.rotate(&(cpu_rotation){
            .x = starts[X],
            .cosines = starts[COSINES],
            .sines = starts[SINES],
            .x_stride = (size_t)strides[X],
            .cosine_stride = (size_t)strides[COSINES],
            .sine_stride = (size_t)strides[SINES],
            .y = {(float *)starts[Y], piece->columns, 2 * s->pairs, (size_t)strides[Y]},
            .pairs = s->pairs,
            .second_entry = ulna_row_length(s->operands[COSINES]) - s->pairs});
    }
}

static void run(const cpu_tasks *tasks) {
    const rotation_step *self = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_piece piece = ulna_cpu_walk_piece(&self->rows, task);
        rotate_piece(tasks, &piece);
    }
}

const cpu_implementation ulna_cpu_rotate_half = {
    .name = "rotate_half",
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};

void ulna_cpu_fuse_rotate_half(cpu_fuser *fuser, const ulna_layer *last) {
    pattern s = {0};
    if (!match(&s, last)) {
        return;
    }
    s.count -= s.transpose && !ulna_cpu_is_free(fuser, s.transpose);
    for (size_t i = 0; i < s.count; i++) {
        if (!ulna_cpu_is_free(fuser, s.layers[i])) {
            return;
        }
    }
    ulna_cpu_fuse(fuser, s.layers, s.count, &ulna_cpu_rotate_half);
}
