// A depthwise convolution with the convolution before it, the 1x1 one after it, or both, run over a
// few rows at a time, so that the wide tensors between them never leave the cache. The rows that
// the depthwise window still needs stay in a ring. It packs as its units, one after another.
#include "backends/cpu/matrix/bottleneck.h"

#include "backends/cpu/matrix/dense.h"
#include "backends/cpu/matrix/depthwise.h"
#include "backends/cpu/matrix/kinds.h"

#define BAND_PIXELS 48 // enough for the products to run at full speed

// Where each unit's bytes start, in floats.
typedef struct offsets {
    size_t depthwise, project, end;
} offsets;

// A task is a band of rows of the output.
typedef struct bottleneck_step {
    cpu_bottleneck units;
    offsets offsets;
    cpu_geometry geometry; // of the depthwise convolution
    cpu_patches patches;
    cpu_panels expand_panels, project_panels;
    size_t band_rows, bands, ring_rows;
    size_t ring_floats, band_floats; // the scratch holds these two, then the patches
} bottleneck_step;

static bool is_plain_conv(const cpu_model *model, const cpu_unit *unit) {
    return ulna_cpu_conv.supports(model, unit->layers[0], NULL) == ULNA_OK &&
           ulna_cpu_geometry(unit->layers[0]).groups == 1;
}

static bool feeds(const cpu_unit *from, const cpu_unit *to) {
    return !from->residual && to->layers[0]->inputs[0] == from->result;
}

bool ulna_cpu_can_expand(const cpu_model *model, const cpu_unit *unit, const cpu_unit *depthwise) {
    return feeds(unit, depthwise) && is_plain_conv(model, unit);
}

static bool is_pointwise(const cpu_conv_axis *axis, const ulna_window *window, int index) {
    return axis->taps == 1 && axis->stride == 1 && !axis->pad && !window->pads_after[index];
}

static bool never_broadcasts(const cpu_unit *unit) {
    return !unit->residual ||
           (ulna_shape_is_known(&unit->residual->shape) &&
            ulna_shape_equal(&unit->residual->shape, &unit->layers[0]->outputs[0]->shape));
}

bool ulna_cpu_can_project(const cpu_model *model, const cpu_unit *depthwise, const cpu_unit *unit) {
    if (!feeds(depthwise, unit) || !is_plain_conv(model, unit)) {
        return false;
    }
    const cpu_geometry g = ulna_cpu_geometry(unit->layers[0]);
    const ulna_window *window = &((const ulna_conv_desc *)unit->layers[0]->desc)->window;
    return is_pointwise(&g.y, window, 0) && is_pointwise(&g.x, window, 1) && never_broadcasts(unit);
}

static const cpu_unit *first_unit(const cpu_bottleneck *units) {
    return units->expand.layer_count ? &units->expand : &units->depthwise;
}

static const cpu_unit *last_unit(const cpu_bottleneck *units) {
    return units->project.layer_count ? &units->project : &units->depthwise;
}

static cpu_unit unit_at(const ulna_layer *layer, size_t position) {
    const ulna_subgraph *body = layer->body;
    const bool is_conv = position < body->layer_count && body->layers[position]->op == ULNA_OP_CONV;
    return is_conv ? ulna_cpu_read_unit(layer, position) : (cpu_unit){0};
}

static cpu_bottleneck read_units(const ulna_layer *layer) {
    cpu_bottleneck units = {0};
    const cpu_unit first = unit_at(layer, 0);
    if (first.layer_count && ulna_cpu_geometry(first.layers[0]).groups == 1) {
        units.expand = first;
    }
    units.depthwise = unit_at(layer, units.expand.layer_count);
    units.project = unit_at(layer, units.expand.layer_count + units.depthwise.layer_count);
    return units;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    if (layer->op != ULNA_OP_FUSED) {
        return ULNA_UNSUPPORTED;
    }
    for (size_t i = 0; i < layer->body->layer_count; i++) {
        if (layer->body->layers[i]->op == ULNA_OP_CONV) {
            ULNA_TRY(ulna_cpu_supports_head(layer->body->layers[i], ULNA_OP_CONV, reason));
        }
    }
    const cpu_bottleneck u = read_units(layer);
    const size_t count = u.expand.layer_count + u.depthwise.layer_count + u.project.layer_count;
    const bool is_sound =
        u.depthwise.layer_count && count == layer->body->layer_count && !u.depthwise.residual &&
        ulna_cpu_depthwise.supports(model, u.depthwise.layers[0], NULL) == ULNA_OK &&
        (!u.expand.layer_count || ulna_cpu_can_expand(model, &u.expand, &u.depthwise)) &&
        (!u.project.layer_count || ulna_cpu_can_project(model, &u.depthwise, &u.project)) &&
        !first_unit(&u)->layers[0]->inputs[0]->is_constant && layer->output_count == 1 &&
        layer->body->outputs[0] == last_unit(&u)->result;
    return is_sound ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t dense_count(const cpu_model *model, const cpu_unit *unit) {
    return unit->layer_count ? ulna_cpu_packed_count(model, unit, &ulna_cpu_dense_packer) : 0;
}

static offsets offsets_of(const cpu_model *model, const cpu_bottleneck *units) {
    offsets at = {dense_count(model, &units->expand)};
    at.project =
        at.depthwise + ulna_cpu_packed_count(model, &units->depthwise, &ulna_cpu_depthwise_packer);
    at.end = at.project + dense_count(model, &units->project);
    return at;
}

bool ulna_cpu_bottleneck_pays(const cpu_model *model, const cpu_bottleneck *units) {
    const cpu_geometry g = ulna_cpu_geometry(units->depthwise.layers[0]);
    const size_t image = g.y.input && g.x.input ? g.y.input * g.x.input : SIZE_MAX;
    const size_t room = model->cache_size / sizeof(float);
    return g.y.taps > 1 && ulna_size_mul(image, g.channels) > room / 4 &&
           offsets_of(model, units).end < room / 3;
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    const cpu_bottleneck units = read_units(layer);
    const offsets at = offsets_of(model, &units);
    float *to = ulna_cpu_reserve_packed(model, prepared, at.end * sizeof *to);
    if (!to) {
        return ulna_out_of_memory(error);
    }
    ulna_cpu_name_kernel(model, prepared, "bottleneck_f32%s",
                         ulna_cpu_kernel_suffix(model, &units.depthwise));
    if (units.expand.layer_count) {
        ULNA_TRY(ulna_cpu_pack_unit(model, &units.expand, &ulna_cpu_dense_packer, to, error));
    }
    if (units.project.layer_count) {
        ULNA_TRY(ulna_cpu_pack_unit(model, &units.project, &ulna_cpu_dense_packer, to + at.project,
                                    error));
    }
    return ulna_cpu_pack_unit(model, &units.depthwise, &ulna_cpu_depthwise_packer,
                              to + at.depthwise, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_bottleneck units = read_units(layer);
    return packed.size == offsets_of(model, &units).end * sizeof(float);
}

static size_t lines_of(size_t floats) {
    return ulna_round_up(floats, CPU_LINE_FLOATS);
}

static ulna_status plan_expansion(const cpu_model *model, ulna_step *step, bottleneck_step *self,
                                  cpu_plan *plan, ulna_error *error) {
    const cpu_geometry *g = &self->geometry;
    const cpu_geometry expand = ulna_cpu_geometry(self->units.expand.layers[0]);
    const size_t needed = ((self->band_rows - 1) * g->y.stride) + cpu_window_span(&g->y);
    self->ring_rows = ulna_min_size(needed, g->y.input);
    self->expand_panels = ulna_cpu_dense_panels(model, &expand);
    const size_t pixels = self->ring_rows * g->x.input;
    if (!pixels) {
        return ULNA_OK;
    }
    if (!ulna_cpu_plan_patches(model, step, &expand, &self->patches)) {
        return ulna_out_of_memory(error);
    }
    self->ring_floats = lines_of(pixels * g->channels);
    plan->thread_scratch = ulna_cpu_patches_scratch(&self->patches, 0, pixels);
    return ULNA_OK;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    bottleneck_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->units = read_units(step->layer);
    self->offsets = offsets_of(model, &self->units);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(self->units.depthwise.layers[0]);
    self->band_rows = ulna_min_size(ulna_divide_up(BAND_PIXELS, g.x.output), g.y.output);
    self->bands = ulna_divide_up(g.y.output, self->band_rows);
    if (self->units.expand.layer_count) {
        ULNA_TRY(plan_expansion(model, step, self, plan, error));
    }
    if (self->units.project.layer_count) {
        self->project_panels = ulna_cpu_panels(model, g.channels, self->units.project.columns);
        self->band_floats = lines_of(self->band_rows * g.x.output * g.channels);
    }
    plan->thread_scratch = ulna_size_add(plan->thread_scratch,
                                         (self->ring_floats + self->band_floats) * sizeof(float));
    plan->phases[0] = (cpu_phase){g.batch * self->bands, ulna_cpu_depthwise_cycles(model, &g)};
    return ULNA_OK;
}

// Puts the rows of an image, from `first` up to `end`, in the ring.
static void expand_rows(const cpu_tasks *tasks, size_t image, size_t first, size_t end) {
    const bottleneck_step *self = tasks->state;
    const cpu_unit *unit = &self->units.expand;
    const cpu_geometry *g = &self->geometry;
    float *ring = tasks->thread_scratch;
    while (self->ring_floats && first < end) {
        const size_t slot = first % self->ring_rows;
        const size_t rows = ulna_min_size(end - first, self->ring_rows - slot);
        const size_t pixels = rows * g->x.input;
        const cpu_product product = {
            ulna_cpu_gather_patches(&self->patches, unit->layers[0]->inputs[0]->data,
                                    ((image * g->y.input) + first) * g->x.input, pixels,
                                    ring + self->ring_floats + self->band_floats),
            &self->expand_panels,
            ulna_cpu_packed_weights(unit, tasks->packed),
            {ring + (slot * g->x.input * g->channels), pixels, g->channels, g->channels},
            ulna_cpu_unit_finish(tasks->model, unit, tasks->packed),
            .b_is_cached = true};
        ulna_cpu_multiply(tasks->model, &product, 0, self->expand_panels.count);
        first += rows;
    }
}

static void project_rows(const cpu_tasks *tasks, const float *band, size_t first_pixel,
                         size_t pixels) {
    const bottleneck_step *self = tasks->state;
    const cpu_unit *unit = &self->units.project;
    const float *packed = (const float *)tasks->packed + self->offsets.project;
    const cpu_finish finish = ulna_cpu_unit_finish(tasks->model, unit, packed);
    const size_t offset = first_pixel * unit->columns;
    const cpu_product product = {
        ulna_cpu_plain_rows(band, self->geometry.channels, self->geometry.channels),
        &self->project_panels,
        ulna_cpu_packed_weights(unit, packed),
        {(float *)unit->result->data + offset, pixels, unit->columns, unit->columns},
        cpu_finish_at(&finish, offset, 0),
        .b_is_cached = true};
    ulna_cpu_multiply(tasks->model, &product, 0, self->project_panels.count);
}

// The row of the image at that place in the padded one, or the nearest edge.
static size_t image_row(const cpu_conv_axis *y, size_t padded_row) {
    return ulna_min_size(ulna_max_size(padded_row, y->pad) - y->pad, y->input);
}

static cpu_image band_input(const cpu_tasks *tasks, size_t task, size_t first, size_t end) {
    const bottleneck_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_conv_axis *y = &g->y;
    const size_t image = task / self->bands;
    if (!self->units.expand.layer_count) {
        const float *input = self->units.depthwise.layers[0]->inputs[0]->data;
        return (cpu_image){input + (image * y->input * g->x.input * g->channels), y->input};
    }
    size_t from = first * y->stride;
    if (first > 0 && *tasks->memo == task - 1) { // the ring has what the band before it read
        from = ulna_max_size(from, from - y->stride + cpu_window_span(y));
    }
    *tasks->memo = task;
    expand_rows(tasks, image, image_row(y, from),
                image_row(y, ((end - 1) * y->stride) + cpu_window_span(y)));
    return (cpu_image){tasks->thread_scratch, self->ring_rows};
}

static void run(const cpu_tasks *tasks) {
    const bottleneck_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_unit *unit = &self->units.depthwise;
    const float *packed = (const float *)tasks->packed + self->offsets.depthwise;
    cpu_output band = {.finish = ulna_cpu_unit_finish(tasks->model, unit, packed)};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task % self->bands * self->band_rows;
        const size_t end = ulna_min_size(first + self->band_rows, g->y.output);
        const size_t pixel = ((task / self->bands * g->y.output) + first) * g->x.output;
        band.data = self->band_floats ? (float *)tasks->thread_scratch + self->ring_floats
                                      : (float *)unit->result->data + (pixel * g->channels);
        ulna_cpu_depthwise_rows(tasks->model, g, ulna_cpu_packed_weights(unit, packed),
                                band_input(tasks, task, first, end), first, end, &band);
        if (self->band_floats) {
            project_rows(tasks, band.data, pixel, (end - first) * g->x.output);
        }
    }
}

const cpu_kind ulna_cpu_bottleneck = {
    "bottleneck", ULNA_OP_FUSED, supports, prepare, fits, plan_step, .run = run,
};
