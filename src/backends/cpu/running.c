// Plans steps as phases of tasks, and runs them on the thread team.
#include "backends/cpu/stages.h"
#include "base/clock.h"

// Below this, handing out tasks and moving their data between cores costs more than it saves.
#define CYCLES_WORTH_SHARING 6000
#define WEIGHTS_WORTH_FETCHING 4096

typedef struct planned_step {
    const cpu_kind *kind;
    cpu_plan plan;
} planned_step;

typedef struct shared_phase {
    cpu_memo *memos;
    uint64_t number;
    ulna_bytes upcoming;
    const planned_step *step;
    cpu_tasks tasks; // with the first thread's scratch
} shared_phase;

void *ulna_cpu_reserve_state(const cpu_model *model, ulna_step *step, cpu_plan *plan, size_t size) {
    plan->state = model->host->reserve_step(step, size);
    return plan->state;
}

static bool is_worth_sharing(const cpu_phase *phase) {
    return phase->tasks > 1 && phase->cycles >= CYCLES_WORTH_SHARING;
}

ulna_status ulna_cpu_plan(void *session, ulna_step *step, ulna_error *error) {
    const cpu_model *model = ((const cpu_session *)session)->model;
    planned_step *planned = model->host->reserve_step(step, sizeof *planned);
    if (!planned) {
        return ulna_out_of_memory(error);
    }
    cpu_plan *plan = &planned->plan;
    planned->kind = step->prepared->handle;
    plan->packed = cpu_packed_bytes(step->prepared).data;
    ULNA_TRY(planned->kind->plan(model, step, plan, error));

    plan->shared_scratch = ulna_round_up(plan->shared_scratch, ULNA_CACHE_LINE);
    plan->thread_scratch = ulna_round_up(plan->thread_scratch, ULNA_CACHE_LINE);
    step->scratch_size =
        ulna_size_add(plan->shared_scratch, ulna_size_mul(plan->thread_scratch, model->threads));
    step->state = planned;
    return ULNA_OK;
}

static void run_share(const void *job, size_t thread, size_t first, size_t end) {
    const shared_phase *phase = job;
    cpu_tasks tasks = phase->tasks;
    tasks.first = first;
    tasks.end = end;
    cpu_memo *memo = &phase->memos[thread];
    if (memo->phase != phase->number) {
        *memo = (cpu_memo){phase->number, SIZE_MAX, phase->upcoming};
    }
    tasks.memo = &memo->value;
    tasks.upcoming = &memo->upcoming;
    if (tasks.thread_scratch) {
        tasks.thread_scratch =
            (char *)tasks.thread_scratch + (thread * phase->step->plan.thread_scratch);
    }
    phase->step->kind->run(&tasks);
}

// The start of the next weights to be read that are large enough to wait for.
static ulna_bytes upcoming_weights(const cpu_model *model, const ulna_run *run, size_t index) {
    const size_t end = ulna_min_size(index + 4, run->step_count);
    ulna_bytes bytes = run->steps[index]->prepared->bytes;
    bytes.size = 0;
    for (size_t i = index + 1; i < end && bytes.size < WEIGHTS_WORTH_FETCHING; i++) {
        bytes = run->steps[i]->prepared->bytes;
    }
    bytes.size = ulna_min_size(bytes.size, model->cache_size / 4);
    return bytes;
}

static ulna_status run_step(cpu_session *session, const ulna_step *step, ulna_bytes upcoming,
                            ulna_error *error) {
    const planned_step *planned = step->state;
    const cpu_plan *plan = &planned->plan;
    ulna_team_keep_denormals(session->team, step->layer->keeps_denormals);
    if (planned->kind->begin) {
        ULNA_TRY(planned->kind->begin(step->layer, plan->state, error));
    }
    shared_phase job = {session->memos,
                        0,
                        upcoming,
                        planned,
                        {session->model, step->layer, plan->packed, plan->state}};
    if (step->scratch_size) {
        job.tasks.shared_scratch = step->scratch->data;
        job.tasks.thread_scratch = (char *)step->scratch->data + plan->shared_scratch;
    }
    for (size_t i = 0; i < CPU_MAX_PHASES; i++) {
        const cpu_phase *phase = &plan->phases[i];
        job.tasks.phase = i;
        job.number = ++session->phases_run;
        if (is_worth_sharing(phase)) {
            ulna_team_share(session->team, run_share, &job, phase->tasks);
        } else if (phase->tasks) {
            run_share(&job, 0, 0, phase->tasks);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_cpu_run(void *session, ulna_run *run, ulna_error *error) {
    cpu_session *self = session;
    const uint64_t began = run->timed ? ulna_nanoseconds() : 0;
    uint64_t elapsed = 0;
    ulna_status status = ULNA_OK;
    ulna_team_enter(self->team);
    for (size_t i = 0; status == ULNA_OK && i < run->step_count; i++) {
        ulna_step *step = run->steps[i];
        status = run_step(self, step, upcoming_weights(self->model, run, i), error);
        if (status != ULNA_OK) {
            run->failed_step = i;
        }
        if (run->timed) {
            step->start = elapsed;
            elapsed = ulna_nanoseconds() - began;
            step->nanoseconds = elapsed - step->start;
        }
    }
    ulna_team_leave(self->team);
    return status;
}
