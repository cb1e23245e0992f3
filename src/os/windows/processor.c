// The processor's features, and its cores and caches.
#include "os/processor.h"

#include "os/cores.h"
#include "os/x86.h"

#include <stdbool.h>
#include <stdlib.h>
#include <windows.h>

// Windows 11 gives a thread the state of AMX's tiles at its first use of them, with no asking.
uint32_t ulna_cpu_features(uint32_t wanted) {
    enum { TILE_STATE = 3 << 17 };
    const bool saves_tiles = (GetEnabledXStateFeatures() & TILE_STATE) == TILE_STATE;
    return wanted & ulna_x86_features() & ~(uint32_t)(saves_tiles ? 0 : ULNA_CPU_AMX);
}

typedef SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX record;

// The system's records of one relationship, which differ in size. There are none if it will not
// say.
typedef struct records {
    char *bytes; // to be freed
    DWORD size, read;
} records;

static records list_records(LOGICAL_PROCESSOR_RELATIONSHIP relationship) {
    DWORD size = 0;
    GetLogicalProcessorInformationEx(relationship, NULL, &size);
    char *bytes = size ? malloc(size) : NULL;
    const bool is_read =
        bytes && GetLogicalProcessorInformationEx(relationship, (record *)bytes, &size);
    return (records){bytes, is_read ? size : 0};
}

static const record *next_record(records *all) {
    const record *next = all->read < all->size ? (const record *)(all->bytes + all->read) : NULL;
    all->read += next ? next->Size : 0;
    return next;
}

size_t ulna_level2_cache_size(void) {
    records caches = list_records(RelationCache);
    size_t size = 0;
    for (const record *each = NULL; !size && (each = next_record(&caches));) {
        size = each->Cache.Level == 2 ? each->Cache.CacheSize : 0;
    }
    free(caches.bytes);
    return size;
}

// Processors come in groups of up to 64. A process has part of one group, or several whole ones.
static KAFFINITY allowed_of(GROUP_AFFINITY processors) {
    USHORT groups[64];
    USHORT count = ARRAYSIZE(groups);
    DWORD_PTR own = processors.Mask;
    DWORD_PTR all = 0;
    if (!GetProcessGroupAffinity(GetCurrentProcess(), &count, groups)) {
        groups[0] = 0;
        count = 1;
    }
    GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
    for (size_t i = 0; i < count; i++) {
        if (groups[i] == processors.Group) {
            return count == 1 ? processors.Mask & own : processors.Mask;
        }
    }
    return 0;
}

// A container's limit is a share of the whole machine's time, in hundredths of a per cent.
static size_t within_quota(size_t count) {
    enum { IS_CAPPED = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP };
    enum { WHOLE = 10000 };
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION limit = {0};
    if (QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &limit, sizeof limit,
                                  NULL) &&
        (limit.ControlFlags & IS_CAPPED) == IS_CAPPED) {
        const size_t machine = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
        const size_t allowed = ((machine * limit.CpuRate) + WHOLE - 1) / WHOLE;
        count = allowed < count ? allowed : count;
    }
    return count ? count : 1;
}

typedef struct census {
    size_t cores, processors;
} census;

static census count_allowed(void) {
    records cores = list_records(RelationProcessorCore);
    census found = {0};
    for (const record *each = NULL; (each = next_record(&cores));) {
        const KAFFINITY allowed = allowed_of(each->Processor.GroupMask[0]);
        found.cores += allowed != 0;
        found.processors += (size_t)__builtin_popcountll(allowed);
    }
    free(cores.bytes);
    return found;
}

size_t ulna_processor_count(void) {
    return within_quota(count_allowed().processors);
}

// x86's efficiency cores count too: they are more than half as fast as the others. The two
// processors of a small virtual machine are both used, whatever it says that they are.
size_t ulna_fast_core_count(void) {
    const census found = count_allowed();
    return within_quota(found.processors > 2 ? found.cores : found.processors);
}
