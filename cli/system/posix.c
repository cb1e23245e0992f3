#include "system/system.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

void prepare_process(void) {
    (void)signal(SIGXFSZ, SIG_IGN); // so that a write past `ulimit -f` fails like any other
}

#ifdef __APPLE__

uint64_t peak_resident_bytes(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (uint64_t)usage.ru_maxrss : 0; // not in KiB, here
}

#else

// On Linux, getrusage() would count the memory of whichever process started this one.
uint64_t peak_resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    unsigned long long kibibytes = 0;
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        (void)sscanf(line, "VmHWM: %llu", &kibibytes);
    }
    if (status) {
        (void)fclose(status);
    }
    return kibibytes * 1024;
}

#endif

bool is_same_file(const char *path, const char *other) {
    struct stat a;
    struct stat b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool folder_exists(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool is_pipe(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

bool stat_unfollowed(const char *path, struct stat *facts) {
    return lstat(path, facts) == 0;
}

char *real_path(const char *path) {
    return realpath(path, NULL);
}

bool make_folder(const char *path) {
    return mkdir(path, 0777) == 0;
}

bool make_unique_folder(char *path) {
    return mkdtemp(path) != NULL;
}

// Some file systems have no modes.
void inherit_mode(int descriptor, const struct stat *earlier) {
    const mode_t mask = umask(0);
    umask(mask);
    (void)fchmod(descriptor, earlier ? earlier->st_mode & 0777 : 0666 & ~mask);
}

bool sync_to_disk(FILE *stream) {
    return fsync(fileno(stream)) == 0;
}

bool replace_file(const char *from, const char *to) {
    return rename(from, to) == 0;
}
