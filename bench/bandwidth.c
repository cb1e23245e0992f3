// Prints how many bytes a second some threads can read from memory that no cache holds.
//
//     bandwidth THREADS
//
// A core reads faster from several places at once, so it is the best over the numbers of streams.
#include "os/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BYTES = 512 << 20, HUGE_PAGE = 2 << 20, MOST_THREADS = 64, MOST_STREAMS = 16, TRIES = 3 };

// Reading one word of a cache line brings in all of it.
typedef struct line {
    uint64_t words[8];
} line;

typedef struct reader {
    pthread_t thread;
    const line *lines;
    size_t streams, length; // of each stream, in lines
    uint64_t sum;
} reader;

static void *read_lines(void *user) {
    reader *self = user;
    uint64_t sum = 0;
    for (size_t i = 0; i < self->length; i++) {
        for (size_t stream = 0; stream < self->streams; stream++) {
            sum ^= self->lines[(stream * self->length) + i].words[0];
        }
    }
    self->sum = sum;
    return NULL;
}

// 0 if a thread could not start.
static double rate(const line *lines, size_t threads, size_t streams) {
    reader readers[MOST_THREADS];
    // Streams that are a power of two apart would evict each other.
    const size_t length = (BYTES / sizeof(line) / threads / streams) - 67;
    const uint64_t start = ulna_nanoseconds();
    size_t started = 0;
    for (; started < threads; started++) {
        reader *next = &readers[started];
        *next = (reader){.lines = lines, .streams = streams, .length = length};
        if (pthread_create(&next->thread, NULL, read_lines, next)) {
            break;
        }
        lines += streams * length;
    }
    for (size_t i = 0; i < started; i++) {
        pthread_join(readers[i].thread, NULL);
    }
    const size_t bytes = started == threads ? threads * streams * length * sizeof(line) : 0;
    return 1e9 * (double)bytes / (double)(ulna_nanoseconds() - start);
}

int main(int argc, char **argv) {
    const size_t threads = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) {
        fprintf(stderr, "usage: bandwidth THREADS\n");
        return 2;
    }
    line *lines = aligned_alloc(HUGE_PAGE, BYTES);
    if (!lines) {
        perror("bandwidth");
        return 1;
    }
    madvise(lines, BYTES, MADV_HUGEPAGE);
    memset(lines, 1, BYTES);
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
            const double now = rate(lines, threads, streams);
            best = now > best ? now : best;
        }
    }
    printf("%.4g\n", best);
    free(lines);
    return best == 0;
}
