// How the optimiser's time and memory grow with the number of layers, on chains and on ladders of
// diamonds. It runs on a small stack, so anything that recursed on a graph's depth would crash.
#include "os/clock.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <ulna/ulna.h>

enum { STACK_BYTES = 256 * 1024, TRIES = 5 };

typedef struct usage {
    size_t now, peak;
} usage;

static void *counted_allocate(void *user, size_t size, size_t alignment) {
    usage *used = user;
    void *pointer = NULL;
    if (posix_memalign(&pointer, alignment, size) == 0) {
        used->now += malloc_usable_size(pointer);
        used->peak = used->now > used->peak ? used->now : used->peak;
    }
    return pointer;
}

static void counted_release(void *user, void *pointer) {
    ((usage *)user)->now -= malloc_usable_size(pointer);
    free(pointer);
}

static const ulna_tensor *unary(ulna_network *network, const ulna_tensor *x,
                                ulna_unary_function function) {
    return ulna_add_unary(network, NULL, x, &(ulna_unary_desc){function});
}

static const ulna_tensor *add_link(ulna_network *network, const ulna_tensor *x) {
    return unary(
        network,
        unary(network, unary(network, unary(network, x, ULNA_TANH), ULNA_NEG), ULNA_SIGMOID),
        ULNA_ABS);
}

static const ulna_tensor *add_diamond(ulna_network *network, const ulna_tensor *x) {
    const ulna_tensor *left = unary(network, x, ULNA_TANH);
    const ulna_tensor *right = unary(network, x, ULNA_SIGMOID);
    return unary(network, ulna_add_binary(network, NULL, ULNA_SUB, left, right), ULNA_ABS);
}

typedef const ulna_tensor *add_four(ulna_network *network, const ulna_tensor *x);

// One layer in four is kept from `cpu`, so that there are many partitions.
static double optimize(add_four *add, size_t layers, size_t *peak) {
    static const char *const exclusions[] = {"cpu:sigmoid"};
    usage used = {0};
    ulna_error error;
    ulna_runtime *runtime = NULL;
    ulna_network *network = NULL;
    ulna_model *model = NULL;
    const ulna_runtime_options counted = {{counted_allocate, counted_release, &used}};
    if (ulna_runtime_create(&counted, &runtime, &error) ||
        ulna_network_create(runtime, NULL, &network, &error)) {
        exit(1);
    }
    const ulna_tensor *x =
        ulna_add_input(network, 0, "x", &(ulna_tensor_info){ULNA_FLOAT32, ULNA_SHAPE(1, 256)});
    for (size_t i = 0; i < layers / 4; i++) {
        x = add(network, x);
    }
    ulna_add_output(network, 0, "y", x);
    const uint64_t start = ulna_nanoseconds();
    if (ulna_optimize(network,
                      &(ulna_model_options){.exclusions = exclusions, .exclusion_count = 1}, &model,
                      &error)) {
        (void)fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
    const double milliseconds = (double)(ulna_nanoseconds() - start) / 1e6;
    ulna_model_free(model);
    ulna_network_free(network);
    ulna_runtime_free(runtime);
    malloc_trim(0); // so that every size pays for fresh pages
    *peak = used.peak;
    return milliseconds;
}

static void measure(const char *name, add_four *add) {
    double last_time = 0;
    size_t last_peak = 0;
    for (size_t layers = 1000; layers <= 100000; layers *= 10) {
        size_t peak = 0;
        double best = optimize(add, layers, &peak);
        for (int i = 1; i < TRIES; i++) {
            const double now = optimize(add, layers, &peak);
            best = now < best ? now : best;
        }
        printf("%-8s %7zu layers %9.1f ms %8.1f MiB", name, layers, best, (double)peak / 0x1p20);
        if (last_peak) {
            printf("   x%.1f time, x%.1f memory", best / last_time,
                   (double)peak / (double)last_peak);
        }
        printf("\n");
        last_time = best;
        last_peak = peak;
    }
}

static void *measure_all(void *unused) {
    measure("chain", add_link);
    measure("diamonds", add_diamond);
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    return pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, STACK_BYTES) ||
           pthread_create(&thread, &attributes, measure_all, NULL) || pthread_join(thread, NULL);
}
