// Running an execution: at once, in a burst, or on a thread with an event to wait for.
#include "objects.h"

#include <time.h>

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return ((uint64_t)time.tv_sec * 1000000000) + (uint64_t)time.tv_nsec;
}

// Of two limits, where 0 is none.
static uint64_t sooner(uint64_t a, uint64_t b) {
    return a && (!b || a < b) ? a : b;
}

static ulna_status run_session(const ANeuralNetworksExecution *execution, const nn_lease *lease,
                               uint64_t limit, ulna_error *error) {
    const ANeuralNetworksModel *model = execution->compilation->model;
    for (size_t i = 0; i < ulna_model_input_count(lease->model); i++) {
        const nn_argument *input = &execution->inputs[ulna_model_input(lease->model, i)->id];
        ULNA_TRY(ulna_session_bind_input(lease->session, i, input->data, input->size, &input->shape,
                                         error));
    }
    for (size_t i = 0; i < model->graph.outputs.count; i++) {
        const nn_argument *output = &execution->outputs[i];
        ULNA_TRY(ulna_session_bind_output(lease->session, i, output->data,
                                          output->data ? output->size : 0, error));
    }
    limit = sooner(limit, execution->timeout);
    ulna_session_set_time_limit(lease->session,
                                sooner(limit, model->has_loops ? execution->loop_timeout : 0));
    return ulna_session_run(lease->session, error);
}

static int record_shapes(const ANeuralNetworksExecution *execution, const ulna_session *session) {
    for (size_t i = 0; i < execution->compilation->model->graph.outputs.count; i++) {
        nn_argument *output = &execution->outputs[i];
        const ulna_tensor *found = ulna_session_output(session, i);
        REQUIRE(found, OP_FAILED);
        output->found = found->shape;
        REQUIRE(nn_merge_shapes(&output->found, &output->shape), OP_FAILED);
        output->is_too_small = output->data && ulna_tensor_bytes(found) > output->size;
    }
    return ANEURALNETWORKS_NO_ERROR;
}

static int run(ANeuralNetworksExecution *execution, uint64_t limit) {
    nn_lease *lease = NULL;
    TRY(nn_lease_session(execution->compilation, execution->inputs, &lease));
    ulna_error error;
    const uint64_t start = now();
    int result = nn_result(run_session(execution, lease, limit, &error), &error);
    execution->duration = now() - start;
    if (!result || result == ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE) {
        const int recorded = record_shapes(execution, lease->session);
        result = recorded ? recorded : result;
    }
    nn_return_session(execution->compilation, lease);
    return result == ANEURALNETWORKS_BAD_DATA ? ANEURALNETWORKS_OP_FAILED : result;
}

static int begin(ANeuralNetworksExecution *execution) {
    REQUIRE(execution, UNEXPECTED_NULL);
    nn_stage stage = execution->stage;
    REQUIRE(stage == NN_PREPARING || (stage == NN_COMPLETED && execution->is_reusable), BAD_STATE);
    const size_t outputs = execution->compilation->model->graph.outputs.count;
    for (const nn_argument *each = execution->inputs; each < execution->outputs + outputs; each++) {
        REQUIRE(each->is_set, BAD_DATA);
    }
    REQUIRE(atomic_compare_exchange_strong(&execution->stage, &stage, NN_COMPUTING), BAD_STATE);
    return ANEURALNETWORKS_NO_ERROR;
}

static int end(ANeuralNetworksExecution *execution, int result) {
    execution->result = result;
    execution->stage = NN_COMPLETED;
    return result;
}

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution *execution) {
    TRY(begin(execution));
    return end(execution, run(execution, 0));
}

// ---- Bursts. Every execution already finds its session and plans ready, so a burst keeps nothing.

struct ANeuralNetworksBurst {
    const ANeuralNetworksCompilation *compilation;
    atomic_bool is_busy;
};

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation *compilation,
                                ANeuralNetworksBurst **burst) {
    REQUIRE(compilation && burst, UNEXPECTED_NULL);
    *burst = NULL;
    REQUIRE(compilation->is_valid, BAD_STATE);
    *burst = calloc(1, sizeof **burst);
    REQUIRE(*burst, OUT_OF_MEMORY);
    (*burst)->compilation = compilation;
    return ANEURALNETWORKS_NO_ERROR;
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst *burst) {
    free(burst);
}

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution *execution,
                                          ANeuralNetworksBurst *burst) {
    REQUIRE(execution && burst, UNEXPECTED_NULL);
    REQUIRE(execution->compilation == burst->compilation, BAD_DATA);
    REQUIRE(!atomic_exchange(&burst->is_busy, true), BAD_STATE);
    const int result = ANeuralNetworksExecution_compute(execution);
    burst->is_busy = false;
    return result;
}

// ---- Events

// The caller and the execution each own it, and each waits for the thread before letting go.
struct ANeuralNetworksEvent {
    ANeuralNetworksExecution *execution;
    uint64_t limit;
    pthread_mutex_t lock;
    atomic_int owners;
    pthread_t thread;
    bool is_joined;
    int result;
};

static void *run_for_event(void *argument) {
    ANeuralNetworksEvent *event = argument;
    event->result = end(event->execution, run(event->execution, event->limit));
    return NULL;
}

static int start(ANeuralNetworksExecution *execution, uint64_t limit,
                 ANeuralNetworksEvent **event) {
    TRY(begin(execution));
    ANeuralNetworksEvent_free(execution->event);
    ANeuralNetworksEvent *made = malloc(sizeof *made);
    execution->event = made;
    if (made) {
        *made = (ANeuralNetworksEvent){
            .execution = execution, .limit = limit, .lock = PTHREAD_MUTEX_INITIALIZER, .owners = 2};
    }
    if (!made || pthread_create(&made->thread, NULL, run_for_event, made) != 0) {
        execution->event = NULL;
        free(made);
        return end(execution, ANEURALNETWORKS_OUT_OF_MEMORY);
    }
    *event = made;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution *execution,
                                          ANeuralNetworksEvent **event) {
    REQUIRE(event, UNEXPECTED_NULL);
    *event = NULL;
    return start(execution, 0, event);
}

int ANeuralNetworksExecution_startComputeWithDependencies(
    ANeuralNetworksExecution *execution, const ANeuralNetworksEvent *const *dependencies,
    uint32_t dependency_count, uint64_t nanoseconds, ANeuralNetworksEvent **event) {
    REQUIRE(execution && event && (dependencies || !dependency_count), UNEXPECTED_NULL);
    *event = NULL;
    REQUIRE(!nanoseconds || execution->compilation->device_count == 1, BAD_DATA);
    for (size_t i = 0; i < execution->compilation->model->graph.outputs.count; i++) {
        const nn_argument *output = &execution->outputs[i];
        REQUIRE(!output->data || ulna_shape_is_known(&output->shape), BAD_DATA);
    }
    for (uint32_t i = 0; i < dependency_count; i++) {
        REQUIRE(dependencies[i], UNEXPECTED_NULL);
        REQUIRE(!ANeuralNetworksEvent_wait((ANeuralNetworksEvent *)dependencies[i]), OP_FAILED);
    }
    return start(execution, nanoseconds, event);
}

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent *event) {
    REQUIRE(event, UNEXPECTED_NULL);
    pthread_mutex_lock(&event->lock);
    if (!event->is_joined) {
        pthread_join(event->thread, NULL);
        event->is_joined = true;
    }
    pthread_mutex_unlock(&event->lock);
    return event->result;
}

void ANeuralNetworksEvent_free(ANeuralNetworksEvent *event) {
    if (!event) {
        return;
    }
    (void)ANeuralNetworksEvent_wait(event);
    if (atomic_fetch_sub(&event->owners, 1) == 1) {
        pthread_mutex_destroy(&event->lock);
        free(event);
    }
}

int ANeuralNetworksEvent_createFromSyncFenceFd(int fd, ANeuralNetworksEvent **event) {
    (void)fd;
    REQUIRE(event, UNEXPECTED_NULL);
    *event = NULL;
    return ANEURALNETWORKS_BAD_DATA;
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent *event, int *fd) {
    REQUIRE(fd, UNEXPECTED_NULL);
    *fd = -1;
    return event ? ANEURALNETWORKS_BAD_DATA : ANEURALNETWORKS_UNEXPECTED_NULL;
}
