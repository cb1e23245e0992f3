// Packs, plans and runs products that share an input. Threads divide the panels of all the results
// as if those were one matrix, and a gate's panels go with those that they gate.
//
//     packed: uint64 ends of the products, and for each: its group's constants   its bias   panels
#include "backends/cpu/gemm/shared_input.h"

#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#define ENDS_SIZE ULNA_CACHE_LINE
// Of a result, at a time. With a gate's, they are well within the level-2 cache for the epilogue.
#define CHUNK_BYTES (64 << 10)
#define CHUNK_MULTIPLE 4 // of panels, which a microkernel may take side by side

// One product, as it is packed.
typedef struct product_layout {
    cpu_linear linear;
    cpu_packing packing;
    cpu_columns bias;
    size_t bias_start, panels_start; // from its own start
} product_layout;

static product_layout layout_of(const cpu_group *group) {
    product_layout layout = {.linear = ulna_cpu_linear(group->head)};
    layout.packing = ulna_cpu_stored_packing(&layout.linear);
    layout.bias = cpu_float_columns(layout.linear.bias ? layout.linear.columns : 0);
    layout.bias_start = ulna_cpu_group_size(group);
    layout.panels_start = layout.bias_start + cpu_columns_size(layout.bias);
    return layout;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    cpu_sharers sharers;
    return cpu_supports_if(ulna_cpu_read_sharers(model, layer, &sharers));
}

// ---- Packing

static ulna_status pack_product(cpu_preparation *job, const cpu_group *group,
                                const cpu_chosen_panels *chosen, char *to) {
    const product_layout layout = layout_of(group);
    ULNA_TRY(ulna_cpu_pack_group(job, group, to));
    ULNA_TRY(ulna_cpu_pack_columns(job, &layout.linear, layout.bias, to + layout.bias_start));
    return ulna_cpu_write_panels(job, &layout.packing, chosen, to + layout.panels_start);
}

static ulna_status prepare(cpu_preparation *job) {
    cpu_sharers sharers;
    ulna_cpu_read_sharers(job->model, job->layer, &sharers);
    cpu_chosen_panels chosen[CPU_MAX_SHARERS];
    size_t starts[CPU_MAX_SHARERS + 1] = {ENDS_SIZE};
    bool is_coarse = false;
    for (size_t i = 0; i < sharers.count; i++) {
        const product_layout layout = layout_of(&sharers.products[i].group);
        ULNA_TRY(ulna_cpu_choose_panels(job, &layout.packing, &chosen[i]));
        starts[i + 1] = ulna_size_add(starts[i] + layout.panels_start, chosen[i].size);
        is_coarse |= ulna_cpu_is_coarse(job->model, &sharers.products[i].group.epilogue);
        ulna_cpu_name_kernel(job, "gemm_shared_%s%s", chosen[i].panels.microkernel->name,
                             is_coarse ? "_fast" : "");
    }
    ULNA_TRY(ulna_cpu_reserve_packed(job, starts[sharers.count]));
    for (size_t i = 0; i < sharers.count; i++) {
        ((uint64_t *)job->packed)[i] = starts[i + 1];
        ULNA_TRY(pack_product(job, &sharers.products[i].group, &chosen[i],
                              (char *)job->packed + starts[i]));
    }
    return ULNA_OK;
}

// All must have one microkernel, since each reads the rows that the first has rounded.
static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_sharers sharers;
    ulna_cpu_read_sharers(model, layer, &sharers);
    const uint64_t *ends = packed.data;
    const cpu_microkernel *microkernel = NULL;
    size_t start = ENDS_SIZE;
    for (size_t i = 0; i < sharers.count; start = (size_t)ends[i++]) {
        if (packed.size < start || ends[i] < start || ends[i] > packed.size) {
            return false;
        }
        const product_layout layout = layout_of(&sharers.products[i].group);
        const char *own = (const char *)packed.data + start;
        if (!ulna_cpu_panels_fit(model, &layout.packing, (ulna_bytes){own, (size_t)ends[i] - start},
                                 layout.panels_start)) {
            return false;
        }
        const cpu_panels panels =
            ulna_cpu_open_panels(model, &layout.packing, own + layout.panels_start);
        if (i && panels.microkernel != microkernel) {
            return false;
        }
        microkernel = panels.microkernel;
    }
    return start == packed.size;
}

// ---- Planning

typedef struct planned_product {
    cpu_planned_group group;
    cpu_panels panels;
    const float *bias;                  // or NULL
    const struct planned_product *gate; // or NULL
    bool is_gate;
} planned_product;

typedef struct shared_step {
    size_t count;
    planned_product products[CPU_MAX_SHARERS];
    cpu_blocks blocks;
    size_t chunk_panels;
    size_t gate_start; // in a thread's scratch, behind the microkernel's
} shared_step;

static void plan_products(const cpu_plan *plan, shared_step *self) {
    cpu_sharers sharers;
    ulna_cpu_read_sharers(plan->model, plan->layer, &sharers);
    const uint64_t *ends = plan->packed;
    self->count = sharers.count;
    for (size_t i = 0; i < sharers.count; i++) {
        const cpu_sharer *sharer = &sharers.products[i];
        const product_layout layout = layout_of(&sharer->group);
        const char *own = (const char *)plan->packed + (i ? ends[i - 1] : ENDS_SIZE);
        planned_product *product = &self->products[i];
        ulna_cpu_plan_group(plan->model, &sharer->group, own, &product->group);
        product->panels =
            ulna_cpu_open_panels(plan->model, &layout.packing, own + layout.panels_start);
        product->bias = layout.bias.count ? (const float *)(own + layout.bias_start) : NULL;
        product->gate = sharer->group.epilogue.residual ? &self->products[sharer->gate] : NULL;
        product->is_gate = sharer->is_gate;
    }
}

static ulna_status plan_step(cpu_plan *plan) {
    shared_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    plan_products(plan, self);
    const cpu_panels *first = &self->products[0].panels;
    cpu_matrix_work work = {.products = 1,
                            .rows = ulna_tensor_count(plan->layer->inputs[0]) / first->depth,
                            .groups = 1,
                            .block_rows = first->microkernel->block_rows,
                            .row_multiple = first->microkernel->mr};
    work.divides_rows = work.rows >= work.block_rows * plan->model->threads;
    size_t gate_columns = 0;
    for (const planned_product *p = self->products; p < self->products + self->count; p++) {
        work.panels += p->is_gate ? 0 : p->panels.count;
        gate_columns = ulna_max_size(gate_columns, p->is_gate ? p->panels.columns : 0);
        plan->phases[0].cycles += ulna_cpu_gemm_cycles(&p->panels, work.rows);
    }
    self->blocks = ulna_cpu_partition_matrix(plan->model, &work);
    plan->phases[0].tasks = self->blocks.tasks;
    const size_t rows = self->blocks.block_rows;
    self->chunk_panels = ulna_round_up(
        ulna_divide_up(CHUNK_BYTES, rows * first->width * sizeof(float)), CHUNK_MULTIPLE);
    self->gate_start = ulna_cpu_microkernel_scratch(first, rows);
    plan->thread_scratch =
        ulna_size_add(self->gate_start, ulna_size_mul(rows * sizeof(float), gate_columns));
    return ULNA_OK;
}

// ---- Running

// The rows of `block` times its panels of one product, which are written to `to`. The residual is a
// gate's result. Both are at the block's first row.
static void multiply(const cpu_tasks *tasks, const planned_product *product, cpu_gemm_block *block,
                     uint8_t *to, const uint8_t *residual) {
    cpu_output output = ulna_cpu_group_output(tasks->model, &product->group);
    output.data = to;
    output.residual = residual;
    output.store.addend = product->group.epilogue.store_adds ? residual : NULL;
    output.store.bias = product->bias;
    cpu_gemm_block own = *block;
    own.panels = &product->panels;
    own.output = &output;
    ulna_cpu_multiply(tasks->model, &own);
    block->is_staged = true;
}

static void run_part(const cpu_tasks *tasks, const cpu_part *part) {
    const shared_step *self = tasks->state;
    const size_t depth = self->products[0].panels.depth;
    const float *x = (const float *)tasks->layer->inputs[0]->data + (part->first_row * depth);
    uint8_t *gated = (uint8_t *)tasks->thread_scratch + self->gate_start;
    cpu_gemm_block block = {.a = cpu_plain_rows(x, depth, depth),
                            .rows = part->rows,
                            .scratch = tasks->thread_scratch,
                            .is_staged = !cpu_begins_block(tasks->thread, part->block),
                            .prefetch = &tasks->thread->prefetch};
    size_t before = 0; // panels of the earlier results
    for (const planned_product *p = self->products; p < self->products + self->count; p++) {
        if (p->is_gate) {
            continue;
        }
        float *y = (float *)p->group.result->data + (part->first_row * p->group.pitch);
        const size_t end = ulna_min_size(part->end_panel, before + p->panels.count);
        for (size_t panel = ulna_max_size(part->first_panel, before); panel < end;
             panel += self->chunk_panels) {
            block.first_panel = panel - before;
            block.end_panel = ulna_min_size(panel + self->chunk_panels, end) - before;
            if (p->gate) {
                multiply(tasks, p->gate, &block, gated, NULL);
            }
            multiply(tasks, p, &block, (uint8_t *)y, gated);
        }
        before += p->panels.count;
    }
}

static void run(const cpu_tasks *tasks) {
    const shared_step *self = tasks->state;
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_part part = ulna_cpu_next_part(&self->blocks, &task, tasks->end);
        run_part(tasks, &part);
    }
}

const cpu_implementation ulna_cpu_gemm_shared = {
    .name = "gemm_shared",
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
