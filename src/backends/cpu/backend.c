// The cpu backend's table, options and contexts.
#include "backends/cpu/stages.h"
#include "backends/cpu/targets.h"
#include "os/cores.h"
#include "os/thread_count.h"

#include <string.h>

enum { THREADS, ISA, FAST_MATH, SPIN_US, WINOGRAD, CACHE_KIB, BF16 };

static const ulna_option_spec options[] = {
    [THREADS] = {{"threads", ULNA_OPTION_INTEGER, {.integer = 0}},
                 "the most threads for a run; 0 takes ULNA_THREADS, or the cores that it may use",
                 .max = ULNA_MAX_THREADS,
                 .ignored_by_cache = true},
    [ISA] = {{"isa", ULNA_OPTION_TEXT, {.text = "auto"}},
             "use no processor feature beyond this instruction set's",
             CPU_ISA_CHOICES,
             .ignored_by_cache = true},
    [FAST_MATH] = {{"fast_math", ULNA_OPTION_FLAG, {.flag = false}},
                   "allow faster float kernels that are less accurate"},
    [SPIN_US] = {{"spin_us", ULNA_OPTION_INTEGER, {.integer = 300}},
                 "microseconds for which an idle thread looks for work before it sleeps",
                 .max = 1000000,
                 .ignored_by_cache = true},
    [WINOGRAD] = {{"winograd", ULNA_OPTION_FLAG, {.flag = true}},
                  "speed up 3x3 convolutions, at the price of some rounding error and memory"},
    [CACHE_KIB] = {{"cache_kib", ULNA_OPTION_INTEGER, {.integer = 0}},
                   "the level-2 cache of one core, to pack for another processor; 0 asks this one",
                   .max = 1 << 20,
                   .ignored_by_cache = true},
    [BF16] = {{"bf16", ULNA_OPTION_FLAG, {.flag = false}},
              "round the inputs of layers with bfloat16 weights too; precision bf16 turns it on",
              .ignored_by_cache = true},
};

// Systems that do not say have at least the least. A larger cache than the most is shared by cores.
static size_t cache_to_count_on(int64_t given_kib) {
    const size_t least = 256 << 10;
    const size_t most = 2048 << 10;
    const size_t size = given_kib ? (size_t)given_kib << 10 : ulna_level2_cache_size();
    return ulna_min_size(ulna_max_size(size, least), most);
}

static ulna_workers *create_workers(const ulna_host *host, size_t threads, uint32_t spin_us) {
    return ulna_workers_create(&(ulna_workers_options){
        .allocator = &host->allocator,
        .threads = threads,
        .cores = threads == 1 ? 1 : ulna_max_size(threads, ulna_processor_count()),
        .spin_us = spin_us,
        .on_thread_start = host->on_thread_start,
        .user = host->user,
    });
}

static bool can_round_rows(const cpu_model *model) {
    bool can = false;
    for (size_t i = 0; i < model->microkernel_count; i++) {
        can |=
            model->microkernels[i]->weights == ULNA_BFLOAT16 && model->microkernels[i]->staged_size;
    }
    return can;
}

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    const ulna_host *host = runtime;
    size_t threads = (size_t)values[THREADS].value.integer;
    if (!threads) {
        ULNA_TRY(ulna_default_thread_count(&threads, error));
    }
    cpu_model *self = ulna_allocate(&host->allocator, sizeof *self);
    ULNA_NEED_MEMORY(self, error);
    *self = (cpu_model){
        .host = host,
        .threads = threads,
        .cache_size = cache_to_count_on(values[CACHE_KIB].value.integer),
        .workers = create_workers(host, threads, (uint32_t)values[SPIN_US].value.integer),
        .fast_math = values[FAST_MATH].value.flag,
        .winograd = values[WINOGRAD].value.flag,
    };
    if (!self->workers) {
        ulna_release(&host->allocator, self);
        return ulna_out_of_memory(error);
    }
    ulna_cpu_install_kernels(self, values[ISA].value.text);
    self->bf16 = values[BF16].value.flag && can_round_rows(self);
    (void)snprintf(device->identity, sizeof device->identity,
                   "%s%s, %zu KiB of cache, packed layout %d", self->target,
                   self->bf16 ? " in bfloat16" : "", self->cache_size >> 10, CPU_PACKED_LAYOUT);
    device->fp16 = cpu_has_float16(self);
    device->times_steps = true;
    device->takes_key_pitch = true;
    device->cheap_prepare = true;
    device->gathers_from_weights = true;
    *model = self;
    return ULNA_OK;
}

static void close_model(void *model) {
    const cpu_model *self = model;
    ulna_workers_free(self->workers);
    ulna_release(&self->host->allocator, model);
}

static ulna_status open_session(void *model, void **session, ulna_error *error) {
    const cpu_model *owner = model;
    const ulna_host *host = owner->host;
    const size_t size = sizeof(cpu_session) + (owner->threads * sizeof(cpu_thread_slot));
    cpu_session *self = ulna_allocate_zeroed(&host->allocator, 1, size);
    ULNA_NEED_MEMORY(self, error);
    *self = (cpu_session){owner, ulna_thread_pool_open(owner->workers)};
    if (!self->pool) {
        ulna_release(&host->allocator, self);
        return ulna_out_of_memory(error);
    }
    *session = self;
    return ULNA_OK;
}

static void close_session(void *session) {
    const cpu_session *self = session;
    ulna_thread_pool_close(self->pool);
    ulna_release(&self->model->host->allocator, self->near_scratch);
    ulna_release(&self->model->host->allocator, session);
}

const ulna_backend ulna_cpu_backend = {
    ULNA_BACKEND_VERSION,
    .name = "cpu",
    .description = "vectorised, threaded kernels for this machine's processor",
    .option_count = ULNA_COUNT_OF(options),
    .options = options,
    .open_model = open_model,
    .close_model = close_model,
    .open_session = open_session,
    .close_session = close_session,
    .supports = ulna_cpu_supports,
    .rewrite = ulna_cpu_rewrite,
    .prepare = ulna_cpu_prepare,
    .adopt = ulna_cpu_adopt,
    .plan = ulna_cpu_plan,
    .run = ulna_cpu_run,
};
