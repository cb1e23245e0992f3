// What CPUID says, which is the same on every system.
#ifndef ULNA_OS_X86_H
#define ULNA_OS_X86_H

#include <stdint.h>

// Bits of ulna_cpu_feature. The system may yet refuse the use of AMX.
uint32_t ulna_x86_features(void);

#endif
