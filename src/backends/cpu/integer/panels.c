#include "backends/cpu/integer/panels.h"

#include <string.h>

// With so few rows a product waits for its weights, so the smaller form is the quicker.
#define FEW_ROWS 3

// The scratch of one layer's packing. Drafts of all panels are kept, so that the size is known
// before any is written.
typedef struct packer {
    const cpu_panel_job *job;
    const cpu_product_kernels *kernels;
    size_t panels_each, line_count, step_limit;
    int16_t *lines;
    cpu_panel *panels;
    uint8_t *orders;
    uint32_t *steps;
} packer;

static size_t sums_size(const cpu_panel_shape *shape) {
    const size_t count = (shape->matrices * shape->columns) + CPU_MAX_PANEL_COLUMNS;
    return ulna_round_up(count * sizeof(int32_t), ULNA_CACHE_LINE);
}

static size_t panels_each(const cpu_model *model, const cpu_panel_shape *shape) {
    return ulna_divide_up(shape->columns, cpu_panel_columns(model));
}

static size_t index_size(const cpu_model *model, const cpu_panel_shape *shape) {
    const size_t panels = shape->matrices * panels_each(model, shape);
    return ULNA_CACHE_LINE + sums_size(shape) +
           ulna_round_up(panels * sizeof(cpu_panel), ULNA_CACHE_LINE);
}

static size_t vectors_in(const cpu_model *model, const cpu_panel_shape *shape, size_t panel) {
    const size_t column = panel % panels_each(model, shape) * cpu_panel_columns(model);
    return shape->columns - column > model->kernels.integer.product.lanes ? 2 : 1;
}

// In every form but CPU_BYTES.
static size_t plain_steps(const cpu_panel_shape *shape, cpu_product_form form) {
    return ulna_divide_up(shape->depth, cpu_checks_rows(form) ? 4 : 2);
}

// The bytes of a panel that come before its offsets.
static size_t weights_size(const cpu_model *model, const cpu_panel_shape *shape,
                           cpu_product_form form, size_t panel, size_t steps) {
    const cpu_product_kernels *kernels = &model->kernels.integer.product;
    const size_t step_bytes = form == CPU_BYTES ? kernels->step_bytes : 4;
    const size_t order = ulna_round_up(shape->depth, 4 * kernels->lanes);
    return (steps * step_bytes * vectors_in(model, shape, panel) * kernels->lanes) +
           (form == CPU_BYTES && kernels->paired ? order : 0);
}

cpu_packed_panels ulna_cpu_find_panels(const cpu_model *model, const cpu_panel_shape *shape,
                                       const void *start) {
    uint8_t *bytes = (uint8_t *)start;
    return (cpu_packed_panels){(cpu_product_form)bytes[0],
                               bytes[1],
                               bytes,
                               (int32_t *)(bytes + ULNA_CACHE_LINE),
                               (cpu_panel *)(bytes + ULNA_CACHE_LINE + sums_size(shape)),
                               panels_each(model, shape)};
}

// Panels are loaded and laid out in the order in which Winograd reads them: matrix by matrix.
static size_t index_of_turn(const packer *p, size_t turn) {
    return (turn % p->job->shape.matrices * p->panels_each) + (turn / p->job->shape.matrices);
}

static cpu_panel_draft load_draft(const packer *p, size_t turn, size_t *index) {
    const cpu_panel_job *job = p->job;
    const size_t matrix = turn % job->shape.matrices;
    const size_t column = turn / job->shape.matrices * cpu_panel_columns(job->model);
    *index = index_of_turn(p, turn);
    job->load(job, matrix, column,
              ulna_min_size(cpu_panel_columns(job->model), job->shape.columns - column), p->lines);
    cpu_panel_draft draft = {p->lines, job->shape.depth,
                             vectors_in(job->model, &job->shape, *index),
                             .zero_point = job->zero_point};
    if (p->step_limit) {
        draft.order = p->orders + (*index * p->line_count);
        draft.steps = p->steps + (*index * p->step_limit);
        draft.step_limit = p->step_limit;
    }
    return draft;
}

// The least of products would spend more on checking their rows than it saves.
static bool may_check(const packer *p) {
    const cpu_panel_shape *shape = &p->job->shape;
    const size_t vector_steps = shape->depth / 4 * shape->columns / p->kernels->lanes;
    return cpu_checks_rows(p->job->checked_form) && p->kernels->paired &&
           (p->job->checked_form == CPU_CENTRED ? shape->depth >= 24 && vector_steps >= 48
                                                : shape->depth >= 32 && vector_steps >= 32);
}

// Scheduling takes most of the time of packing, and seldom beats checks that many panels share. It
// does for weights with a zero point of their own: those have one scale, so most are small.
static bool is_worth_scheduling(const packer *p) {
    const bool checks_win = may_check(p) && p->panels_each >= 4 && p->job->zero_point == 128;
    return p->kernels->step_bytes && !checks_win;
}

// What a panel costs in the form that is the alternative to CPU_BYTES. Checking the rows is paid
// for once, so it matters less the more panels there are.
static size_t rival_cost(const packer *p) {
    const size_t depth = p->job->shape.depth;
    if (may_check(p)) {
        return ulna_divide_up(depth, 4) * p->kernels->byte_cost * (14 + (8 / p->panels_each)) / 16;
    }
    const bool few_rows = p->job->typical_rows && p->job->typical_rows <= FEW_ROWS;
    return ulna_divide_up(depth, 2) * (few_rows ? p->kernels->byte_cost : p->kernels->word_cost);
}

// Schedules every panel as CPU_BYTES, unless that turns out to be slower.
static bool schedule_bytes(const packer *p) {
    const cpu_product_kernels *kernels = p->kernels;
    const size_t count = p->job->shape.matrices * p->panels_each;
    const size_t allowed = rival_cost(p);
    size_t cost = 0;
    for (size_t turn = 0; turn < count; turn++) {
        size_t index = 0;
        const cpu_panel_draft draft = load_draft(p, turn, &index);
        cpu_panel *panel = &p->panels[index];
        if (!kernels->schedule(&draft, panel)) {
            return false;
        }
        cost += (panel->steps * kernels->byte_cost) - panel->doubled;
        if (cost >= (allowed * (turn + 1)) + (turn + 1 < count ? allowed / 4 : 0)) {
            return false;
        }
    }
    return true;
}

static ulna_status pack(const packer *p, ulna_prepared *prepared, uint8_t **header,
                        ulna_error *error) {
    const cpu_panel_job *job = p->job;
    const size_t count = job->shape.matrices * p->panels_each;
    cpu_product_form form = job->form;
    if (form == CPU_BYTES && !(p->step_limit && schedule_bytes(p))) {
        form = may_check(p) ? job->checked_form : CPU_WIDENED;
    }
    size_t size = index_size(job->model, &job->shape);
    for (size_t turn = 0; turn < count; turn++) {
        const size_t i = index_of_turn(p, turn);
        cpu_panel *panel = &p->panels[i];
        if (form != CPU_BYTES) {
            *panel = (cpu_panel){.steps = (uint32_t)plain_steps(&job->shape, form)};
        }
        panel->start = size;
        const size_t own = weights_size(job->model, &job->shape, form, i, panel->steps) +
                           (panel->steps * sizeof(uint32_t));
        size = ulna_size_add(size, ulna_round_up(own, ULNA_CACHE_LINE));
    }
    *header = ulna_cpu_reserve_packed(job->model, prepared, ulna_size_add(job->header_size, size));
    if (!*header) {
        return ulna_out_of_memory(error);
    }
    (*header)[job->header_size] = (uint8_t)form;
    (*header)[job->header_size + 1] = job->zero_point;
    const cpu_packed_panels packed =
        ulna_cpu_find_panels(job->model, &job->shape, *header + job->header_size);
    memcpy(packed.panels, p->panels, count * sizeof *p->panels);
    for (size_t turn = 0; turn < count; turn++) {
        size_t index = 0;
        const cpu_panel_draft draft = load_draft(p, turn, &index);
        const size_t width = cpu_panel_columns(job->model);
        const size_t column = index % p->panels_each * width;
        int32_t sums[CPU_MAX_PANEL_COLUMNS];
        p->kernels->write_panel(&draft, form, &packed.panels[index], packed.start, sums);
        memcpy(packed.sums + (index / p->panels_each * job->shape.columns) + column, sums,
               ulna_min_size(width, job->shape.columns - column) * sizeof *sums);
    }
    return ULNA_OK;
}

ulna_status ulna_cpu_pack_integers(const cpu_panel_job *job, ulna_prepared *prepared,
                                   uint8_t **header, ulna_error *error) {
    const cpu_model *model = job->model;
    const ulna_allocator *allocator = &model->host->allocator;
    packer p = {job, &model->kernels.integer.product, panels_each(model, &job->shape),
                ulna_round_up(job->shape.depth, CPU_ORDER_WINDOW)};
    const size_t count = job->shape.matrices * p.panels_each;
    if (job->form == CPU_BYTES && is_worth_scheduling(&p)) {
        p.step_limit = 3 * ulna_divide_up(job->shape.depth, p.kernels->step_bytes);
    }
    p.lines = ulna_allocate(allocator, p.line_count * cpu_panel_columns(model) * sizeof *p.lines);
    p.panels = ulna_allocate(allocator, count * sizeof *p.panels);
    p.orders = ulna_allocate(allocator, p.step_limit ? count * p.line_count : 0);
    p.steps = ulna_allocate(allocator, count * p.step_limit * sizeof *p.steps);
    const ulna_status status = p.lines && p.panels && p.orders && p.steps
                                   ? pack(&p, prepared, header, error)
                                   : ulna_out_of_memory(error);
    ulna_release(allocator, p.lines);
    ulna_release(allocator, p.panels);
    ulna_release(allocator, p.orders);
    ulna_release(allocator, p.steps);
    return status;
}

bool ulna_cpu_panels_fit(const cpu_model *model, const cpu_panel_shape *shape, size_t element_size,
                         ulna_bytes packed, size_t header_size) {
    if (packed.size < header_size + index_size(model, shape)) {
        return false;
    }
    const cpu_product_kernels *kernels = &model->kernels.integer.product;
    const size_t size = packed.size - header_size;
    const cpu_packed_panels found =
        ulna_cpu_find_panels(model, shape, (const uint8_t *)packed.data + header_size);
    bool fits = element_size == 2 ? found.form == CPU_WORDS
                                  : found.form == CPU_WIDENED ||
                                        (cpu_checks_rows(found.form) && kernels->paired) ||
                                        (found.form == CPU_BYTES && kernels->step_bytes);
    // Staging scratch has a tile to spare, which covers a step at any offset within a tile.
    const size_t tile_size =
        ulna_round_up(2 * shape->depth, 4 * kernels->lanes) * kernels->tile_rows;
    const uint32_t alignment = kernels->signed_bytes ? 16 : 4;
    for (size_t i = 0; fits && i < shape->matrices * found.panels_each; i++) {
        const cpu_panel *panel = &found.panels[i];
        const size_t weights = weights_size(model, shape, found.form, i, panel->steps);
        fits = panel->start % ULNA_CACHE_LINE == 0 && panel->doubled % 2 == 0 &&
               panel->doubled <= panel->steps &&
               (found.form == CPU_BYTES || panel->steps == plain_steps(shape, found.form)) &&
               panel->start <= size &&
               weights + (panel->steps * sizeof(uint32_t)) <= size - panel->start;
        for (size_t step = 0; fits && step < panel->steps; step++) {
            const uint32_t offset =
                ((const uint32_t *)(found.start + panel->start + weights))[step];
            fits = offset < tile_size && offset % alignment == 0;
        }
    }
    return fits;
}

cpu_int_product ulna_cpu_panel_product(const cpu_model *model, const cpu_panel_shape *shape,
                                       const cpu_packed_panels *packed, size_t matrix,
                                       size_t column, size_t columns) {
    const size_t panel = (matrix * packed->panels_each) + (column / cpu_panel_columns(model));
    return (cpu_int_product){.form = packed->form,
                             .depth = shape->depth,
                             .weight_zero_point = packed->zero_point,
                             .matrix = packed->start,
                             .panels = packed->panels + panel,
                             .columns = columns};
}

// Rows that fill no whole tile take up to three smaller ones. For every eight of its bytes, a
// checked row can list three entries of eight bytes, and a centred one seven.
size_t ulna_cpu_staged_size(const cpu_model *model, cpu_product_form form, size_t depth,
                            size_t rows) {
    const cpu_product_kernels *kernels = &model->kernels.integer.product;
    const size_t tiles = (rows / kernels->tile_rows) + 4;
    const size_t copies = form == CPU_CENTRED ? 8 : 4;
    return tiles * kernels->tile_rows *
           (cpu_checks_rows(form) ? copies * ulna_round_up(depth + 8, ULNA_CACHE_LINE)
                                  : ulna_round_up(2 * depth, ULNA_CACHE_LINE));
}

cpu_row_reading ulna_cpu_row_reading(const cpu_model *model, cpu_product_form form,
                                     cpu_rounding encoding) {
    if (form == CPU_BYTES && model->kernels.integer.product.signed_bytes) {
        return (cpu_row_reading){encoding.flip ^ 0x80, 0, encoding.zero_point - 128};
    }
    const int centre = form == CPU_CENTRED ? (int)ulna_clamp_int(encoding.zero_point, 1, 254) : 0;
    return (cpu_row_reading){encoding.flip, (uint8_t)centre, encoding.zero_point - centre};
}

const char *ulna_cpu_form_name(cpu_product_form form) {
    static const char *const names[] = {"bytes", "checked", "words", "words", "centred"};
    return names[form];
}
