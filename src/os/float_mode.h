// The calling thread's floating-point control register.
#ifndef ULNA_OS_FLOAT_MODE_H
#define ULNA_OS_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

// Both round to nearest and trap nothing. The second takes denormal inputs and results as zero.
#define ULNA_IEEE_FLOAT_MODE (ULNA_X87_MODE | 0x1F80U)
#define ULNA_FLUSHING_FLOAT_MODE (ULNA_X87_MODE | 0x9FC0U)

// mingw-w64's mathematical functions use the x87, whose precision differs from thread to thread.
// Its control word is the upper half of the mode.
#ifdef _WIN32
#define ULNA_X87_MODE (UINT64_C(0x037F) << 32)
#else
#define ULNA_X87_MODE 0U
#endif

static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    uint64_t old = _mm_getcsr();
#ifdef _WIN32
    uint16_t before = 0;
    const uint16_t after = (uint16_t)(mode >> 32);
    // Pending flags are cleared, or they would trap once the caller's mode unmasks them.
    __asm__ volatile("fnstcw %0\n\tfnclex\n\tfldcw %1" : "=m"(before) : "m"(after) : "memory");
    old |= (uint64_t)before << 32;
#endif
    _mm_setcsr((unsigned)mode);
    return old;
}

#elif defined(__aarch64__) || (defined(__arm__) && defined(__ARM_FP))

#define ULNA_IEEE_FLOAT_MODE 0U
#define ULNA_FLUSHING_FLOAT_MODE (1U << 24)

#ifdef __aarch64__
#define ULNA_SWAP_CONTROL_REGISTER "mrs %0, fpcr\n\tmsr fpcr, %1"
#else
#define ULNA_SWAP_CONTROL_REGISTER "vmrs %0, fpscr\n\tvmsr fpscr, %1"
#endif

static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    uintptr_t old = 0;
    __asm__ volatile(ULNA_SWAP_CONTROL_REGISTER : "=&r"(old) : "r"((uintptr_t)mode) : "memory");
    return old;
}

#else

#include <fenv.h>

#define ULNA_IEEE_FLOAT_MODE FE_TONEAREST
#define ULNA_FLUSHING_FLOAT_MODE FE_TONEAREST

static inline uint64_t ulna_swap_float_mode(uint64_t mode) {
    const int old = fegetround();
    (void)fesetround((int)mode);
    return (uint64_t)old;
}

#endif

#endif
