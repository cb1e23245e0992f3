// The tables of taps for a linear or cubic Resize, and how each pass goes through its own.
#include "backends/cpu/ops/sampling/resize.h"
#include "semantics/filters.h"

enum {
    SHORT_RUN = 8,             // floats that fill too little of a vector to be an output alone
    LONGEST_TRANSPOSED = 8192, // of a line's inputs and outputs, for the lines to stay in cache
    RESULT_FLOATS = 4096,
};

static void *reserve(const cpu_plan *plan, size_t count, size_t size) {
    return plan->model->host->reserve_step(plan->step, ulna_size_mul(count, size));
}

static size_t count_taps(const ulna_resize_desc *desc, const ulna_resize_axis *axis) {
    if (!axis->resized || ulna_resize_blends(desc, axis)) {
        return axis->resized ? 2 : 1;
    }
    size_t most = 1;
    for (int64_t i = 0; i < axis->out; i++) {
        size_t count = 0;
        if (!ulna_resize_is_outside(desc, axis, i)) {
            const ulna_resize_window window = ulna_resize_window_at(desc, axis, i);
            for (int64_t tap = window.first; tap <= window.last; tap++) {
                count += ulna_resize_weight(desc, axis, &window, tap) != 0;
            }
        }
        most = ulna_max_size(most, count);
    }
    return most;
}

static void set_tap(const cpu_taps *taps, size_t at, int64_t index, float weight) {
    taps->indexes[at] = (int32_t)index;
    taps->weights[at] = weight;
}

static void list_taps(const ulna_resize_desc *desc, const ulna_resize_axis *axis, int64_t output,
                      const cpu_taps *taps, size_t at) {
    if (!axis->resized) {
        set_tap(taps, at, output, 1);
    } else if (taps->blends) {
        const ulna_resize_pair pair = ulna_resize_linear(desc, axis, output);
        set_tap(taps, at, pair.low, 0);
        set_tap(taps, at + taps->pitch, pair.high, pair.fraction);
    } else {
        const ulna_resize_window window = ulna_resize_window_at(desc, axis, output);
        for (int64_t tap = window.first; tap <= window.last; tap++) {
            const float weight = ulna_resize_weight(desc, axis, &window, tap);
            if (weight != 0) {
                set_tap(taps, at, ulna_clamp_int(tap, 0, axis->in - 1), weight);
                at += taps->pitch;
            }
        }
    }
}

// With `spread` above 1, each of that many floats in a run becomes an output of its own.
static ulna_status fill_taps(const cpu_plan *plan, const ulna_resize_desc *desc,
                             const ulna_resize_axis *axis, size_t spread, cpu_taps *taps) {
    if (axis->in > INT32_MAX) {
        return ULNA_FAIL(plan->error, ULNA_LIMIT_EXCEEDED, "it resizes an axis of over 2^31");
    }
    taps->pitch = ulna_round_up(ulna_size_mul((size_t)axis->out, spread), CPU_TAP_MULTIPLE);
    taps->blends = axis->resized && ulna_resize_blends(desc, axis);
    taps->outside = desc->coordinates == ULNA_CROP ? desc->outside_value : 0;
    const size_t count = ulna_size_mul(taps->width, taps->pitch);
    taps->indexes = reserve(plan, count, sizeof(int32_t));
    taps->weights = reserve(plan, count, sizeof(float));
    ULNA_NEED_MEMORY(taps->indexes && taps->weights, plan->error);
    for (size_t at = 0; at < count; at++) {
        taps->indexes[at] = -1;
    }
    for (int64_t i = 0; i < axis->out; i++) {
        if (!axis->resized || !ulna_resize_is_outside(desc, axis, i)) {
            list_taps(desc, axis, i, taps, (size_t)i * spread);
        }
        for (size_t at = (size_t)i * spread; spread > 1 && at < count; at += taps->pitch) {
            const int64_t first = taps->indexes[at] * (int64_t)spread;
            for (size_t j = 0; first >= 0 && j < spread; j++) {
                set_tap(taps, at + j, first + (int64_t)j, taps->weights[at]);
            }
        }
    }
    return ULNA_OK;
}

// In cycles for each vector, as timed with AVX-512: to transpose it, to weigh it, to gather it; and
// to start on a window, and take some lanes from each vector of that.
enum { TRANSPOSING = 8, WEIGHING = 3, GATHERING = 28, WINDOW = 7, PERMUTING = 3 };

// Of a tap's vector, for outputs that each have a lane.
static size_t reading_cycles(const cpu_resize_pass *pass, size_t lanes) {
    const size_t window =
        (lanes * pass->in / ulna_max_size(pass->out, 1)) + (pass->taps.width * pass->run);
    return ulna_min_size(WINDOW + (PERMUTING * ulna_divide_up(window, lanes)), GATHERING);
}

static bool is_worth_transposing(const cpu_resize_pass *pass, size_t lines, size_t lanes) {
    const size_t taps = pass->out * pass->taps.width;
    return lines >= CPU_TRANSPOSED_LINES / 2 &&
           (pass->in + pass->out) * pass->run <= LONGEST_TRANSPOSED &&
           (TRANSPOSING * (pass->in + pass->out)) + (WEIGHING * taps) <
               reading_cycles(pass, lanes) * taps;
}

// A window is of whole vectors, unless the line is too short for that.
static ulna_status find_windows(const cpu_plan *plan, cpu_resize_pass *pass) {
    const size_t lanes = plan->model->kernels.lanes;
    cpu_taps *taps = &pass->taps;
    cpu_tap_window *windows = reserve(plan, taps->pitch / lanes, sizeof *windows);
    ULNA_NEED_MEMORY(windows, plan->error);
    for (size_t i = 0; i < taps->pitch; i += lanes) {
        size_t first = pass->in;
        size_t end = 0;
        for (size_t at = 0; at < taps->width * lanes; at++) {
            const int32_t index = taps->indexes[i + (at / lanes * taps->pitch) + (at % lanes)];
            first = index < 0 ? first : ulna_min_size(first, (size_t)index);
            end = index < 0 ? end : ulna_max_size(end, (size_t)index + 1);
        }
        const size_t size =
            ulna_min_size(ulna_round_up(end - ulna_min_size(first, end), lanes), pass->in);
        first = ulna_min_size(first, pass->in - size);
        windows[i / lanes] = (cpu_tap_window){(int32_t)first, (int32_t)(first + size)};
    }
    taps->windows = windows;
    return ULNA_OK;
}

// `lines` is how many could go through it together.
static ulna_status plan_pass(const cpu_plan *plan, const ulna_resize_desc *desc,
                             const ulna_resize_axis *axis, size_t lines, cpu_resize_pass *pass) {
    const size_t lanes = plan->model->kernels.lanes;
    pass->taps.width = count_taps(desc, axis);
    pass->transposes = pass->run < SHORT_RUN && is_worth_transposing(pass, lines, lanes);
    const bool gathers =
        pass->run < SHORT_RUN && !pass->transposes && pass->in * pass->run <= INT32_MAX / 2;
    const bool permutes = gathers && reading_cycles(pass, lanes) < GATHERING;
    const size_t spread = gathers ? pass->run : 1;
    pass->in *= spread;
    pass->out *= spread;
    pass->run /= spread;
    ULNA_TRY(fill_taps(plan, desc, axis, spread, &pass->taps));
    return permutes ? find_windows(plan, pass) : ULNA_OK;
}

// Renumbers the outer pass's taps, so that a reduction makes none of the slices that it skips.
static ulna_status number_sources(const cpu_plan *plan, cpu_resizing *self) {
    const cpu_taps *taps = &self->outer.taps;
    int32_t *numbers = reserve(plan, self->outer.in, sizeof *numbers);
    size_t *sources = reserve(plan, self->outer.in, sizeof *sources);
    ULNA_NEED_MEMORY(numbers && sources, plan->error);
    const size_t count = taps->width * taps->pitch;
    for (size_t at = 0; at < count; at++) {
        numbers[ulna_max_int(taps->indexes[at], 0)] |= taps->indexes[at] >= 0;
    }
    self->used = 0;
    for (size_t slice = 0; slice < self->outer.in; slice++) {
        if (numbers[slice]) {
            numbers[slice] = (int32_t)self->used;
            sources[self->used++] = slice;
        }
    }
    for (size_t at = 0; at < count; at++) {
        taps->indexes[at] = taps->indexes[at] < 0 ? -1 : numbers[taps->indexes[at]];
    }
    self->used = ulna_max_size(self->used, 1);
    self->sources = sources;
    return ULNA_OK;
}

static ulna_status plan_outer(const cpu_plan *plan, const ulna_resize_desc *desc,
                              const ulna_resize_axis *axis, cpu_resizing *self) {
    cpu_taps *taps = &self->outer.taps;
    taps->width = count_taps(desc, axis);
    ULNA_TRY(fill_taps(plan, desc, axis, 1, taps));
    cpu_tap_span *spans = reserve(plan, self->outer.out, sizeof *spans);
    ULNA_NEED_MEMORY(spans, plan->error);
    self->spans = spans;
    self->outputs = ulna_divide_up(RESULT_FLOATS, self->output_slice);
    self->used = self->outer.in;
    if (!self->pass_count && self->x->type == ULNA_FLOAT32) {
        return ULNA_OK;
    }
    ULNA_TRY(number_sources(plan, self));
    self->ring = 1;
    for (size_t i = 0; i < self->outer.out; i++) {
        spans[i] = spans[i ? i - 1 : 0]; // for one that is outside
        for (size_t at = i; at < taps->width * taps->pitch && taps->indexes[at] >= 0;
             at += taps->pitch) {
            spans[i] = (cpu_tap_span){(size_t)taps->indexes[i], (size_t)taps->indexes[at]};
        }
        while (self->ring < spans[i].high - spans[i].low + self->batch) {
            self->ring *= 2;
        }
    }
    return ULNA_OK;
}

static size_t take_floats(size_t *total, size_t count, size_t each) {
    const size_t start = *total;
    *total = ulna_size_add(start, ulna_round_up(ulna_size_mul(count, each), CPU_TAP_MULTIPLE));
    return start;
}

static void plan_scratch_and_tasks(cpu_plan *plan, cpu_resizing *self) {
    const bool is_staged = self->pass_count && (self->x->type != ULNA_FLOAT32 || self->batch > 1);
    size_t stages[2] = {is_staged ? self->input_slice : 0};
    size_t transposed[2] = {0};
    uint64_t work = 0;
    for (size_t i = 0; i < self->pass_count; i++) {
        const cpu_resize_pass *pass = &self->passes[i];
        const size_t made = ulna_size_mul(pass->lines, pass->out * pass->run);
        stages[(i + 1) % 2] =
            ulna_max_size(stages[(i + 1) % 2], i + 1 < self->pass_count ? made : 0);
        transposed[0] = ulna_max_size(transposed[0], pass->transposes ? pass->in * pass->run : 0);
        transposed[1] = ulna_max_size(transposed[1], pass->transposes ? pass->out * pass->run : 0);
        work += (uint64_t)self->used * made * pass->taps.width;
    }
    size_t floats = 0;
    take_floats(&floats, 1, sizeof(cpu_held_slices) / sizeof(float));
    for (size_t i = 0; i < 2; i++) {
        self->stages[i] = take_floats(&floats, self->batch, stages[i]);
        self->transposed[i] = take_floats(&floats, CPU_TRANSPOSED_LINES, transposed[i]);
    }
    self->ring_start = take_floats(&floats, self->ring, self->output_slice);
    self->results =
        take_floats(&floats, self->y->type == ULNA_FLOAT32 ? 0 : self->outputs, self->output_slice);
    plan->thread_scratch = ulna_size_mul(floats, sizeof(float));
    work = (work * self->planes) + (ulna_tensor_count(self->y) * (self->outer.taps.width + 1));
    plan->phases[0] = (cpu_phase){self->spans ? self->planes * self->outer.out
                                              : ulna_divide_up(self->planes, self->batch),
                                  work / 6};
}

ulna_status ulna_cpu_plan_resizing(cpu_plan *plan, const ulna_layer *resize, const ulna_tensor *x,
                                   const ulna_tensor *y) {
    const ulna_shape *from = &resize->inputs[0]->shape;
    const ulna_shape *to = &resize->outputs[0]->shape;
    cpu_resizing *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    ulna_resize_axis axes[ULNA_MAX_RANK] = {0};
    int32_t first = from->rank - 1; // the outermost resized axis; with none, a pass only copies
    size_t resized = 0;
    for (int32_t axis = from->rank - 1; axis >= 0; axis--) {
        axes[axis] = ulna_resize_axis_of(resize->desc, resize->inputs, to, axis);
        first = axes[axis].resized ? axis : first;
        resized += axes[axis].resized;
    }
    const bool has_outer = resized > 1 || ulna_stride(to, first) >= SHORT_RUN;
    const int32_t inside = first + has_outer; // a slice's first axis
    *self = (cpu_resizing){x,
                           y,
                           .planes = ulna_count_between(from, 0, first),
                           .input_slice = ulna_count_between(from, inside, from->rank),
                           .output_slice = ulna_count_between(to, inside, to->rank),
                           .batch = 1,
                           .used = 1};
    for (int32_t axis = from->rank - 1; axis >= inside; axis--) {
        if (!axes[axis].resized && axis != first) {
            continue;
        }
        cpu_resize_pass *pass = &self->passes[self->pass_count++];
        *pass = (cpu_resize_pass){.lines = ulna_count_between(from, inside, axis),
                                  .in = (size_t)axes[axis].in,
                                  .out = (size_t)axes[axis].out,
                                  .run = (size_t)ulna_stride(to, axis)};
        const bool batches = pass->lines < CPU_TRANSPOSED_LINES;
        ULNA_TRY(plan_pass(plan, resize->desc, &axes[axis],
                           batches ? ulna_count_between(from, 0, axis) : pass->lines, pass));
        self->batch = batches && pass->transposes ? CPU_TRANSPOSED_LINES : self->batch;
    }
    self->outputs = self->batch;
    self->outer = (cpu_resize_pass){.in = 1};
    if (has_outer) {
        self->outer =
            (cpu_resize_pass){.in = (size_t)axes[first].in, .out = (size_t)axes[first].out};
        ULNA_TRY(plan_outer(plan, resize->desc, &axes[first], self));
    }
    plan_scratch_and_tasks(plan, self);
    return ULNA_OK;
}
