// Where the format is chosen for a layer, it is stored in front of the panels:
//
//     stored_choice   uint64 starts, if the sizes of the panels vary   the panels
#include "backends/cpu/gemm/packing.h"

#include "base/half.h"

#include <math.h>
#include <string.h>

typedef struct stored_choice {
    _Alignas(ULNA_CACHE_LINE) char microkernel[32];
    uint32_t spread; // that it was chosen for
    uint32_t cycles;
    uint32_t scale_type;
    uint32_t rows; // likewise
} stored_choice;

// ---- Choosing

// Files have float32 scales that came from weights of 16 bits, or float16 ones that were widened.
static ulna_type narrowest_scale_type(const ulna_quantization *quantization) {
    const size_t count = quantization->block_size ? quantization->count : 0;
    size_t exact = 0;
    while (exact < count && (uint16_t)ulna_float_bits(quantization->scales[exact]) == 0) {
        exact++;
    }
    if (exact == count) {
        return count ? ULNA_BFLOAT16 : ULNA_FLOAT32;
    }
    for (size_t i = 0; i < count; i++) {
        const float scale = quantization->scales[i];
        if (ulna_float16_to_float(ulna_float_to_float16(scale)) != scale) {
            return ULNA_FLOAT32;
        }
    }
    return ULNA_FLOAT16;
}

static double cycles_of(const cpu_microkernel *microkernel, const cpu_gemm_problem *problem) {
    return microkernel->input == problem->input &&
                   microkernel->rounds_spans == problem->rounds_spans
               ? microkernel->cost(problem)
               : INFINITY;
}

typedef enum size_rule { FIXED_SIZE = 1, VARYING_SIZE = 2 } size_rule;

// Of those that take more than `floor` cycles.
static const cpu_microkernel *cheapest_over(const cpu_model *model, const cpu_gemm_problem *problem,
                                            unsigned size_rules, double floor) {
    const cpu_microkernel *best = NULL;
    double least = INFINITY;
    for (size_t i = 0; i < model->microkernel_count; i++) {
        const cpu_microkernel *candidate = model->microkernels[i];
        const bool is_allowed = size_rules & (candidate->check ? VARYING_SIZE : FIXED_SIZE);
        const double cycles = is_allowed ? cycles_of(candidate, problem) : INFINITY;
        if (cycles > floor && cycles < least) {
            best = candidate;
            least = cycles;
        }
    }
    return best;
}

static const cpu_microkernel *cheapest(const cpu_model *model, const cpu_gemm_problem *problem,
                                       unsigned size_rules) {
    return cheapest_over(model, problem, size_rules, -1);
}

const cpu_microkernel *ulna_cpu_choose_microkernel(const cpu_model *model,
                                                   const cpu_gemm_problem *problem, bool may_vary) {
    return cheapest(model, problem, FIXED_SIZE | (may_vary ? VARYING_SIZE : 0));
}

// ---- Laying out

static cpu_weights part_of(const cpu_panels *panels, const cpu_weights *weights, size_t matrix,
                           size_t panel) {
    const size_t slice = matrix % panels->slices;
    const size_t column = (matrix / panels->slices * panels->columns) + (panel * panels->width);
    cpu_weights part = *weights;
    part.depth = cpu_slice_depth(panels, slice);
    part.scale_type = panels->scale_format.scale_type;
    part.columns = cpu_panel_columns(panels, panel);
    part.first +=
        (slice * panels->slice_depth * weights->depth_stride) + (column * weights->column_stride);
    part.first_scale += column * weights->scale_column_stride;
    return part;
}

// Where sizes vary, these are the most that they can be.
static cpu_panels lay_out(const cpu_microkernel *microkernel, const cpu_packing *packing) {
    const cpu_weights *weights = &packing->problem.weights;
    const size_t vectors = ulna_divide_up(weights->columns, microkernel->lanes);
    cpu_panels panels = {.microkernel = microkernel,
                         .depth = weights->depth,
                         .columns = weights->columns,
                         .scale_format = cpu_scale_format_of(weights),
                         .groups = packing->groups,
                         .slices = packing->slices,
                         .count = ulna_divide_up(weights->columns, microkernel->nr)};
    // Slices start at whole multiples, so the slack of a row is enough for its last.
    panels.slice_depth =
        ulna_min_size(ulna_round_up(ulna_divide_up(weights->depth, packing->slices), CPU_ROW_SLACK),
                      weights->depth);
    panels.width = ulna_divide_up(vectors, panels.count) * microkernel->lanes;
    const cpu_weights first = part_of(&panels, weights, 0, 0);
    const cpu_weights last = part_of(&panels, weights, 0, panels.count - 1);
    panels.panel_size = ulna_round_up(microkernel->packed_size(&first), ULNA_CACHE_LINE);
    panels.matrix_size =
        ulna_size_add(ulna_size_mul(panels.count - 1, panels.panel_size),
                      ulna_round_up(microkernel->packed_size(&last), ULNA_CACHE_LINE));
    panels.size = ulna_size_mul(panels.matrix_size, packing->groups * packing->slices);
    return panels;
}

cpu_panels ulna_cpu_plain_panels(const cpu_model *model, const cpu_packing *packing) {
    cpu_panels panels = lay_out(cheapest(model, &packing->problem, FIXED_SIZE), packing);
    panels.cycles = panels.microkernel->cost(&packing->problem);
    return panels;
}

size_t ulna_cpu_microkernel_scratch(const cpu_panels *panels, size_t rows) {
    const cpu_microkernel *microkernel = panels->microkernel;
    return microkernel->scratch_size
               ? ulna_round_up(microkernel->scratch_size(panels->slice_depth, rows),
                               ULNA_CACHE_LINE)
               : 0;
}

static size_t starts_size(const cpu_panels *panels) {
    return ulna_round_up((cpu_panel_total(panels) + 1) * sizeof(uint64_t), ULNA_CACHE_LINE);
}

// ---- Packing

cpu_packed_panel ulna_cpu_pack_panel(const cpu_panels *panels, const cpu_weights *weights,
                                     size_t matrix, size_t panel, void *to, void *scratch) {
    const cpu_weights part = part_of(panels, weights, matrix, panel);
    return panels->microkernel->pack(&part, to, scratch);
}

ulna_status ulna_cpu_pack_panels(cpu_preparation *job, const cpu_panels *panels,
                                 const cpu_weights *weights, void *to) {
    void *scratch =
        ulna_cpu_temporary(job, ulna_cpu_microkernel_scratch(panels, panels->microkernel->nr));
    for (size_t matrix = 0; scratch && matrix < panels->groups * panels->slices; matrix++) {
        for (size_t panel = 0; panel < panels->count; panel++) {
            char *place = (char *)to + cpu_panel_start(panels, matrix, panel);
            ulna_cpu_pack_panel(panels, weights, matrix, panel, place, scratch);
        }
    }
    return scratch ? ULNA_OK : ulna_out_of_memory(job->error);
}

// The starts, and after them the panels, of a format whose sizes vary.
typedef struct draft {
    uint64_t *starts; // NULL if there was no memory
    size_t capacity;
} draft;

// The most that panels can take is several times what they usually do, so a draft starts smaller.
static void make_room(cpu_preparation *job, draft *d, size_t filled, size_t needed) {
    if (needed > d->capacity) {
        d->capacity = ulna_max_size(needed, ulna_size_mul(d->capacity, 2));
        void *larger = ulna_cpu_temporary(job, d->capacity);
        d->starts = larger && filled ? memcpy(larger, d->starts, filled) : larger;
    }
}

// It gives up as soon as the panels are slower than the rival's would be, so that little time is
// lost on a failure. One unlucky panel may be a quarter slower. Success sets the size and cycles.
static bool pack_draft(cpu_preparation *job, cpu_panels *panels, const cpu_weights *weights,
                       double rival_cycles, draft *d) {
    const size_t lanes = panels->microkernel->lanes;
    const double vector_budget =
        rival_cycles / (double)(ulna_divide_up(panels->columns, lanes) * panels->slices);
    const size_t head = starts_size(panels);
    const size_t bytes = ulna_size_mul(panels->depth * panels->groups, panels->columns + lanes);
    void *scratch =
        ulna_cpu_temporary(job, ulna_cpu_microkernel_scratch(panels, panels->microkernel->nr));
    make_room(job, d, 0, ulna_size_add(head + panels->panel_size, bytes + (bytes / 8)));
    if (!scratch || !d->starts) {
        d->starts = NULL;
        return false;
    }
    memset(d->starts, 0, head);
    double cycles = 0;
    double budget = 0;
    for (size_t i = 0; i < cpu_panel_total(panels); i++) {
        const size_t filled = head + (size_t)d->starts[i];
        make_room(job, d, filled, filled + panels->panel_size);
        if (!d->starts) {
            return false;
        }
        const size_t panel = i % panels->count;
        char *to = (char *)d->starts + filled;
        const cpu_packed_panel packed =
            ulna_cpu_pack_panel(panels, weights, i / panels->count, panel, to, scratch);
        const double share =
            vector_budget * (double)ulna_divide_up(cpu_panel_columns(panels, panel), lanes);
        cycles += packed.cycles;
        budget += share;
        if (!packed.size || cycles >= budget + (i + 1 < cpu_panel_total(panels) ? share / 4 : 0)) {
            return false;
        }
        const size_t padded = ulna_round_up(packed.size, ULNA_CACHE_LINE);
        memset(to + packed.size, 0, padded - packed.size);
        d->starts[i + 1] = d->starts[i] + padded;
    }
    panels->size = (size_t)d->starts[cpu_panel_total(panels)];
    panels->cycles = cycles / (double)panels->groups;
    return true;
}

ulna_status ulna_cpu_choose_panels(cpu_preparation *job, const cpu_packing *packing,
                                   cpu_chosen_panels *chosen) {
    const cpu_microkernel *varying = cheapest(job->model, &packing->problem, VARYING_SIZE);
    cpu_packing narrowed = *packing;
    narrowed.problem.weights.scale_type =
        narrowest_scale_type(packing->problem.weights.quantization);
    *chosen = (cpu_chosen_panels){.panels = ulna_cpu_plain_panels(job->model, &narrowed)};
    while (varying && !chosen->drafted.data) {
        const cpu_gemm_problem *problem = &packing->problem;
        cpu_panels trial = lay_out(varying, packing);
        varying = cheapest_over(job->model, problem, VARYING_SIZE, varying->cost(problem));
        const double rival =
            fmin(chosen->panels.cycles, varying ? varying->cost(problem) : INFINITY);
        draft d = {0};
        if (pack_draft(job, &trial, &problem->weights, rival, &d)) {
            chosen->panels = trial;
            chosen->drafted = (ulna_bytes){d.starts, starts_size(&trial) + trial.size};
        }
        ULNA_NEED_MEMORY(d.starts, job->error);
    }
    chosen->size = ulna_size_add(sizeof(stored_choice),
                                 chosen->drafted.data ? chosen->drafted.size : chosen->panels.size);
    return ULNA_OK;
}

// 0 if it takes any number, so that signatures which differ only in that pack the same bytes.
static uint32_t rows_that_matter(const cpu_microkernel *microkernel, cpu_gemm_problem problem) {
    const size_t rows = problem.rows;
    problem.rows = 0;
    return cycles_of(microkernel, &problem) < INFINITY ? 0
                                                       : (uint32_t)ulna_min_size(rows, UINT32_MAX);
}

ulna_status ulna_cpu_write_panels(cpu_preparation *job, const cpu_packing *packing,
                                  const cpu_chosen_panels *chosen, void *to) {
    const cpu_panels *panels = &chosen->panels;
    stored_choice *choice = to;
    (void)snprintf(choice->microkernel, sizeof choice->microkernel, "%s",
                   panels->microkernel->name);
    choice->spread = packing->problem.spread;
    choice->rows = rows_that_matter(panels->microkernel, packing->problem);
    choice->scale_type = panels->scale_format.scale_type;
    choice->cycles = (uint32_t)fmin(panels->cycles, UINT32_MAX);
    if (chosen->drafted.data) {
        memcpy(choice + 1, chosen->drafted.data, chosen->drafted.size);
        return ULNA_OK;
    }
    return ulna_cpu_pack_panels(job, panels, &packing->problem.weights, choice + 1);
}

ulna_status ulna_cpu_prepare_panels(cpu_preparation *job, const cpu_packing *packing, size_t before,
                                    const cpu_microkernel **microkernel) {
    cpu_chosen_panels chosen;
    ULNA_TRY(ulna_cpu_choose_panels(job, packing, &chosen));
    ULNA_TRY(ulna_cpu_reserve_packed(job, ulna_size_add(before, chosen.size)));
    *microkernel = chosen.panels.microkernel;
    return ulna_cpu_write_panels(job, packing, &chosen, (char *)job->packed + before);
}

// ---- Reading

static const cpu_microkernel *find_microkernel(const cpu_model *model,
                                               const stored_choice *choice) {
    for (size_t i = 0; i < model->microkernel_count; i++) {
        if (strncmp(model->microkernels[i]->name, choice->microkernel,
                    sizeof choice->microkernel) == 0) {
            return model->microkernels[i];
        }
    }
    return NULL;
}

static cpu_packing as_chosen(const cpu_packing *packing, const stored_choice *choice,
                             const cpu_microkernel *microkernel) {
    cpu_packing chosen = *packing;
    if (microkernel && ulna_type_is_float(microkernel->weights) &&
        packing->problem.weights.type == ULNA_FLOAT32) {
        chosen.problem.weights.type = microkernel->weights; // see narrowing.h
    }
    chosen.problem.spread = (cpu_spread)choice->spread;
    chosen.problem.rows = choice->rows;
    chosen.problem.weights.scale_type = (ulna_type)choice->scale_type;
    return chosen;
}

cpu_panels ulna_cpu_open_panels(const cpu_model *model, const cpu_packing *packing,
                                const void *start) {
    const stored_choice *choice = start;
    const cpu_microkernel *microkernel = find_microkernel(model, choice);
    const cpu_packing chosen = as_chosen(packing, choice, microkernel);
    cpu_panels panels = lay_out(microkernel, &chosen);
    panels.cycles = choice->cycles;
    panels.data = (const uint8_t *)(choice + 1);
    if (panels.microkernel->check) {
        panels.starts = (const uint64_t *)(choice + 1);
        panels.data += starts_size(&panels);
        panels.size = (size_t)panels.starts[cpu_panel_total(&panels)];
    }
    return panels;
}

// `size` is that of the starts and the panels.
static bool varying_panels_fit(const cpu_panels *panels, const cpu_weights *weights,
                               const uint64_t *starts, size_t size) {
    if (size < starts_size(panels) ||
        starts[cpu_panel_total(panels)] != size - starts_size(panels)) {
        return false;
    }
    const char *data = (const char *)starts + starts_size(panels);
    bool fit = true;
    for (size_t i = cpu_panel_total(panels); fit && i-- > 0;) {
        const cpu_weights part = part_of(panels, weights, i / panels->count, i % panels->count);
        fit = starts[i] <= starts[i + 1] && starts[i] % ULNA_CACHE_LINE == 0 &&
              panels->microkernel->check(
                  &part, (ulna_bytes){data + starts[i], (size_t)(starts[i + 1] - starts[i])});
    }
    return fit;
}

bool ulna_cpu_panels_fit(const cpu_model *model, const cpu_packing *packing, ulna_bytes packed,
                         size_t before) {
    if (packed.size < before + sizeof(stored_choice)) {
        return false;
    }
    const stored_choice *choice = (const stored_choice *)((const char *)packed.data + before);
    const cpu_microkernel *microkernel = find_microkernel(model, choice);
    const cpu_packing chosen = as_chosen(packing, choice, microkernel);
    const cpu_weights *weights = &chosen.problem.weights;
    if (!microkernel ||
        (weights->scale_type != ULNA_FLOAT32 && weights->scale_type != ULNA_FLOAT16 &&
         weights->scale_type != ULNA_BFLOAT16) ||
        cycles_of(microkernel, &chosen.problem) == INFINITY) {
        return false;
    }
    const cpu_panels panels = lay_out(microkernel, &chosen);
    const size_t size = packed.size - before - sizeof *choice;
    return microkernel->check
               ? varying_panels_fit(&panels, weights, (const uint64_t *)(choice + 1), size)
               : size == panels.size;
}
