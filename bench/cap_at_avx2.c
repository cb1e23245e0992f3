// Makes the processor look, to this process, as if it had nothing beyond AVX2. Most engines have no
// setting for that, but all ask CPUID. Linux can make that instruction fault, and a signal handler
// then answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { EXTENDED_FEATURES = 7 };

static bool allow_cpuid(bool allowed) {
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, (long)allowed) == 0;
}

static void answer(int number, siginfo_t *information, void *context) {
    static const unsigned char cpuid[] = {0x0F, 0xA2};
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const void *instruction = NULL;
    memcpy((void *)&instruction, &registers[REG_RIP], sizeof instruction);
    if (information->si_code != SI_KERNEL || memcmp(instruction, cpuid, sizeof cpuid) != 0) {
        (void)signal(number, SIG_DFL); // a real fault, which now comes again
        return;
    }
    const unsigned leaf = (unsigned)registers[REG_RAX];
    const unsigned subleaf = (unsigned)registers[REG_RCX];
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    allow_cpuid(true);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(false);
    if (leaf == EXTENDED_FEATURES) { // where AVX-512, VNNI and AMX are told
        b &= subleaf == 0 ? bit_BMI | bit_AVX2 | bit_BMI2 : 0;
        a = c = d = 0;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += sizeof cpuid;
}

// It holds for the calling thread and those that it starts. 0 if the machine cannot do it.
__attribute__((visibility("default"))) int cap_at_avx2(void);

int cap_at_avx2(void) {
    const struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    return sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(false);
}
