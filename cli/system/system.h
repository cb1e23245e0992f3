// What the command needs of the system, where Windows differs from POSIX. Failures set errno.
#ifndef CLI_SYSTEM_SYSTEM_H
#define CLI_SYSTEM_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#ifdef _WIN32
#define PATH_SEPARATORS "/\\"
#else
#define PATH_SEPARATORS "/"
#endif

void prepare_process(void);
uint64_t peak_resident_bytes(void); // or 0

bool is_same_file(const char *path, const char *other);
bool folder_exists(const char *path);
bool is_pipe(const char *path);
bool stat_unfollowed(const char *path, struct stat *facts); // of a link itself
char *real_path(const char *path);                          // or NULL; free() it

bool make_folder(const char *path);
bool make_unique_folder(char *path); // which ends in XXXXXX, and is changed

// Gives a new file the permissions of the one that it is to replace, or with NULL the usual ones.
void inherit_mode(int descriptor, const struct stat *earlier);
bool sync_to_disk(FILE *stream);
bool replace_file(const char *from, const char *to);

#endif
