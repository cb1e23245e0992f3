// Stands in for libFuzzer, so that any build can run the targets as seeded tests:
//
//     fuzz_TARGET [-runs=N] [-seed=N] [FILE or FOLDER]...
//
// It tries each file as it is, then N changed copies; with no files, N inputs of random bytes.
#include "base/blob.h"
#include "base/memory.h"
#include "fuzz/target.h"
#include "support/fixture.h"

#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { ROOM = 1 << 14, RANDOM_SIZE = 1024, MOST_SECONDS = 10 };

static uint64_t seed = 1;
static ulna_bytes current;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    (void)room;
    if (size) {
        data[random_below(&seed, (uint32_t)size)] ^= (uint8_t)(1U << random_below(&seed, 8));
    }
    return random_below(&seed, 16) ? size : random_below(&seed, (uint32_t)size + 1);
}

// Standard output gets the input that caused a finding, and nothing else.
static void give_input(int signal_number) {
    const bool is_written = write(STDOUT_FILENO, current.data, current.size) >= 0;
    _exit(is_written ? 128 + signal_number : 1);
}

static void catch_findings(void) {
    (void)signal(SIGABRT, give_input);
    (void)signal(SIGVTALRM, give_input);
#ifndef ULNA_SANITIZE_ADDRESS // which has more to say about these, and then aborts
    (void)signal(SIGSEGV, give_input);
    (void)signal(SIGFPE, give_input);
#endif
}

// In memory of its exact size, so that a sanitizer sees any read past it.
static void try_input(const void *data, size_t size) {
    uint8_t *copy = malloc(size ? size : 1);
    if (!copy) {
        report_finding("no memory for an input");
    }
    current = (ulna_bytes){size ? memcpy(copy, data, size) : copy, size};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = MOST_SECONDS}, NULL);
    LLVMFuzzerTestOneInput(copy, size);
    free(copy);
}

static void try_file(const char *path, uint32_t changes) {
    static uint8_t bytes[ROOM];
    ulna_blob *file = NULL;
    ulna_error error;
    if (ulna_blob_map_file(&ulna_default_allocator, path, &file, &error)) {
        report_finding("%s", error.message);
    }
    if (changes && file->size && file->size <= ROOM) {
        size_t size = file->size;
        memcpy(bytes, file->data, size);
        for (; changes; changes--) {
            size = LLVMFuzzerCustomMutator(bytes, size, ROOM, random_below(&seed, UINT32_MAX));
        }
        try_input(bytes, size);
    } else {
        try_input(file->data, file->size);
    }
    ulna_blob_release(file);
}

static void try_random_bytes(void) {
    uint8_t bytes[RANDOM_SIZE];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)random_below(&seed, 256);
    }
    try_input(bytes, sizeof bytes);
}

int main(int argc, char **argv) {
    LLVMFuzzerInitialize(&argc, &argv);
    catch_findings();
    long runs = 0;
    glob_t files = {0};
    for (int i = 1; i < argc; i++) {
        char inside[PATH_MAX];
        (void)snprintf(inside, sizeof inside, "%s/*", argv[i]);
        const int flags = files.gl_pathc ? GLOB_APPEND : 0;
        if (strncmp(argv[i], "-runs=", 6) == 0) {
            runs = strtol(argv[i] + 6, NULL, 10);
        } else if (strncmp(argv[i], "-seed=", 6) == 0) {
            seed = strtoull(argv[i] + 6, NULL, 10);
        } else if (glob(inside, flags, NULL, &files) && glob(argv[i], flags, NULL, &files)) {
            report_finding("there is no input at '%s'", argv[i]);
        }
    }
    for (size_t i = 0; i < files.gl_pathc; i++) {
        try_file(files.gl_pathv[i], 0);
    }
    for (long run = 0; run < runs; run++) {
        if (files.gl_pathc) {
            const char *path = files.gl_pathv[random_below(&seed, (uint32_t)files.gl_pathc)];
            try_file(path, 1 + random_below(&seed, 4));
        } else {
            try_random_bytes();
        }
    }
    (void)fprintf(stderr, "Done %zu runs\n", files.gl_pathc + (size_t)runs);
    globfree(&files);
    return 0;
}
