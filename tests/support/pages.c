#include "support/pages.h"

#ifdef _WIN32

#include <windows.h>

size_t page_size(void) {
    SYSTEM_INFO facts;
    GetSystemInfo(&facts);
    return facts.dwPageSize;
}

void *pages_reserve(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
}

bool pages_open(void *start, size_t size) {
    return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE) != NULL;
}

bool pages_release(void *reserved, size_t size) {
    (void)size;
    return VirtualFree(reserved, 0, MEM_RELEASE);
}

#else

#include <sys/mman.h>
#include <unistd.h>

size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *pages_reserve(size_t size) {
    void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

bool pages_open(void *start, size_t size) {
    return mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

bool pages_release(void *reserved, size_t size) {
    return munmap(reserved, size) == 0;
}

#endif
