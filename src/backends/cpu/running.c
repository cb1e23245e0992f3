// Plans steps as phases of tasks, and runs them on the thread pool.
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"
#include "backends/cpu/stages.h"
#include "os/clock.h"

// Smaller weights arrive within a page, by the processor's own prefetching.
#define WEIGHTS_WORTH_PREFETCHING 4096
#define STEPS_AHEAD 3

typedef struct planned_step {
    const cpu_implementation *implementation;
    cpu_plan plan;
    bool has_near_scratch; // its threads use the session's own
} planned_step;

typedef struct cpu_shared_phase {
    void (*run)(const cpu_tasks *tasks);
    cpu_tasks tasks; // with the first thread's scratch
    size_t thread_scratch;
    cpu_session *session;
    uint64_t number;
    const ulna_step *ahead; // whose weights to prefetch
} shared_phase;

// In the arena, a thread's scratch would lie on lines that other cores have just written, and each
// would have to be fetched from there. So what fits in a cache has a place that never moves.
static bool suits_near_scratch(const cpu_model *model, size_t size) {
    return model->threads > 1 && size && size <= model->cache_size;
}

static bool reserve_near_scratch(cpu_session *session, size_t size) {
    const ulna_allocator *allocator = &session->model->host->allocator;
    if (size <= session->near_size) {
        return true;
    }
    char *larger = ulna_allocate(allocator, ulna_size_mul(size, session->model->threads));
    if (larger) {
        ulna_release(allocator, session->near_scratch);
        session->near_scratch = larger;
        session->near_size = size;
    }
    return larger != NULL;
}

ulna_status ulna_cpu_plan(void *session, ulna_step *step, ulna_error *error) {
    const cpu_model *model = ((const cpu_session *)session)->model;
    const cpu_implementation *implementation = step->prepared->handle;
    const char *bytes = step->prepared->bytes.data;
    planned_step *planned = model->host->reserve_step(step, sizeof *planned);
    cpu_planned_group *group =
        implementation->fusion ? model->host->reserve_step(step, sizeof *group) : NULL;
    if (!planned || (implementation->fusion && !group)) {
        return ulna_out_of_memory(error);
    }
    cpu_prepared_layer read;
    ulna_cpu_read_layer(model, implementation, step->layer, &read);
    if (group) {
        ulna_cpu_plan_group(model, &read.group, bytes + read.group_start, group);
        ulna_cpu_plan_output(&read.group, step, group);
    }
    cpu_plan *plan = &planned->plan;
    planned->implementation = implementation;
    *plan = (cpu_plan){.model = model,
                       .step = step,
                       .error = error,
                       .layer = read.layer,
                       .group = group,
                       .packed = bytes + read.own_start};
    ULNA_TRY(implementation->plan(plan));

    plan->shared_scratch = ulna_round_up(plan->shared_scratch, ULNA_CACHE_LINE);
    plan->thread_scratch = ulna_round_up(plan->thread_scratch, ULNA_CACHE_LINE);
    if (group) {
        ulna_cpu_plan_deferred(group, plan);
    }
    planned->has_near_scratch = suits_near_scratch(model, plan->thread_scratch);
    step->scratch_size = plan->shared_scratch;
    if (planned->has_near_scratch) {
        ULNA_NEED_MEMORY(reserve_near_scratch(session, plan->thread_scratch), error);
    } else {
        step->scratch_size =
            ulna_size_add(step->scratch_size, ulna_size_mul(plan->thread_scratch, model->threads));
    }
    step->state = planned;
    return ULNA_OK;
}

// Those that the thread will start on. They may take a quarter of the cache, which leaves the rest
// to the step in hand.
static ulna_bytes first_weights(const cpu_model *model, const ulna_step *step, size_t thread) {
    const ulna_bytes all = step->prepared->bytes;
    const size_t passes = ((const planned_step *)step->state)->plan.weight_passes;
    const size_t part = ulna_divide_up(all.size, model->threads);
    const size_t start = ulna_min_size(thread * passes % model->threads * part, all.size);
    const size_t share = passes && passes < model->threads ? passes * part : all.size;
    return (ulna_bytes){
        (const char *)all.data + start,
        ulna_min_size(ulna_min_size(share, all.size - start), model->cache_size / 4)};
}

static void run_share(const void *job, size_t thread, size_t first, size_t end) {
    const shared_phase *phase = job;
    cpu_thread_slot *slot = &phase->session->slots[thread];
    if (slot->phase != phase->number) {
        *slot = (cpu_thread_slot){phase->number};
        if (phase->ahead) {
            slot->thread.prefetch = first_weights(phase->tasks.model, phase->ahead, thread);
        }
    }
    cpu_tasks tasks = phase->tasks;
    tasks.first = first;
    tasks.end = end;
    tasks.thread = &slot->thread;
    tasks.origin = phase;
    if (tasks.thread_scratch) {
        tasks.thread_scratch = (char *)tasks.thread_scratch + (thread * phase->thread_scratch);
    }
    phase->run(&tasks);
}

static void run_phase(cpu_session *session, shared_phase *job, cpu_phase phase) {
    job->number = ++session->phases_run;
    const size_t threads =
        phase.tasks > 1 ? ulna_cpu_threads_that_pay(session->model, phase.cycles) : phase.tasks;
    if (threads > 1) {
        ulna_parallel_for(session->pool, run_share, job, phase.tasks, threads);
    } else if (threads) {
        run_share(job, 0, 0, phase.tasks);
    }
}

void ulna_cpu_fork(const cpu_tasks *tasks, void (*run)(const cpu_tasks *), const void *state,
                   size_t count) {
    shared_phase job = *tasks->origin;
    job.run = run;
    job.tasks.state = state;
    run_phase(job.session, &job, (cpu_phase){count, UINT64_MAX});
}

// The next step whose weights are large enough to wait for, or else the last that it looks at.
static const ulna_step *step_ahead(const ulna_run *run, size_t index) {
    const size_t end = ulna_min_size(index + 1 + STEPS_AHEAD, run->step_count);
    for (size_t i = index + 1; i < end; i++) {
        if (run->steps[i]->prepared->bytes.size >= WEIGHTS_WORTH_PREFETCHING || i + 1 == end) {
            return run->steps[i];
        }
    }
    return NULL;
}

static ulna_status run_step(cpu_session *session, const ulna_step *step, const ulna_step *ahead,
                            ulna_error *error) {
    const planned_step *planned = step->state;
    const cpu_plan *plan = &planned->plan;
    ulna_thread_pool_keep_denormals(session->pool, step->layer->keeps_denormals);
    if (planned->implementation->begin) {
        ULNA_TRY(planned->implementation->begin(plan->layer, plan->state, error));
    }
    shared_phase job = {
        .run = planned->implementation->run,
        .tasks = {.model = session->model,
                  .layer = plan->layer,
                  .group = plan->group,
                  .packed = plan->packed,
                  .state = plan->state},
        .thread_scratch = plan->thread_scratch,
        .session = session,
        .ahead = ahead,
    };
    if (step->scratch_size) {
        job.tasks.shared_scratch = step->scratch->data;
        job.tasks.thread_scratch = (char *)step->scratch->data + plan->shared_scratch;
    }
    if (planned->has_near_scratch) {
        job.tasks.thread_scratch = session->near_scratch;
        job.thread_scratch = session->near_size;
    }
    for (; job.tasks.phase < CPU_MAX_PHASES; job.tasks.phase++) {
        run_phase(session, &job, plan->phases[job.tasks.phase]);
    }
    if (plan->group && plan->group->is_deferred) {
        job.run = ulna_cpu_run_deferred;
        run_phase(session, &job, plan->group->deferred_phase);
    }
    return planned->implementation->end ? planned->implementation->end(&job.tasks, error) : ULNA_OK;
}

ulna_status ulna_cpu_run(void *session, ulna_run *run, ulna_error *error) {
    cpu_session *self = session;
    const uint64_t began = run->timed ? ulna_nanoseconds() : 0;
    uint64_t elapsed = 0;
    ulna_status status = ULNA_OK;
    ulna_thread_pool_enter(self->pool);
    for (size_t i = 0; status == ULNA_OK && i < run->step_count; i++) {
        ulna_step *step = run->steps[i];
        status = run_step(self, step, step_ahead(run, i), error);
        if (status != ULNA_OK) {
            run->failed_step = i;
        }
        if (run->timed) {
            step->start = elapsed;
            elapsed = ulna_nanoseconds() - began;
            step->nanoseconds = elapsed - step->start;
        }
    }
    ulna_thread_pool_leave(self->pool);
    return status;
}
