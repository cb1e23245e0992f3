// What the code for macOS makes of the kernel's answers. A table plays the kernel, on any system.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "os/macos/cores.c"
#include "os/macos/processor.c"
// NOLINTEND(bugprone-suspicious-include)
#include "support/fixture.h"

#include <stdlib.h>

static const char *facts; // as " name=value name='text'"

int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size) {
    assert_true(!new_value && !new_size);
    char key[64];
    (void)snprintf(key, sizeof key, " %s=", name);
    const char *found = strstr(facts, key);
    if (!found) {
        return -1;
    }
    found += strlen(key);
    if (*found == '\'') {
        *size = (size_t)snprintf(value, *size, "%.*s", (int)strcspn(found + 1, "'"), found + 1) + 1;
    } else {
        const int64_t number = strtoll(found, NULL, 10);
        *size = strstr(name, "size") ? 8 : 4;
        memcpy(value, &number, *size);
    }
    return 0;
}

static size_t fast_cores(const char *given) {
    facts = given;
    return ulna_fast_core_count();
}

#define TWO_LEVELS " hw.nperflevels=2 hw.perflevel0.physicalcpu=6 hw.perflevel1.physicalcpu=4"

static void efficiency_cores_and_sibling_threads_do_not_count(void **state) {
    (void)state;
    assert_int_equal(fast_cores(TWO_LEVELS " hw.perflevel1.name='Efficiency'"), 6);
    assert_int_equal(fast_cores(TWO_LEVELS), 6);
    assert_int_equal(fast_cores(TWO_LEVELS " hw.perflevel1.name='Performance'"), 10);
    assert_int_equal(fast_cores(" hw.physicalcpu=4 hw.logicalcpu=8 hw.l2cachesize=262144"), 4);
    assert_int_equal(ulna_processor_count(), 8);
    assert_int_equal(ulna_level2_cache_size(), 256 << 10);
    assert_int_equal(fast_cores(""), 1);
    assert_int_equal(ulna_processor_count(), 1);
}

static uint32_t features(const char *given) {
    facts = given;
    return ulna_cpu_features(~(uint32_t)ULNA_CPU_AVX512_VNNI); // for that it asks this processor
}

#ifdef __x86_64__

#define HASWELL " hw.optional.avx2_0=1 hw.optional.fma=1 hw.optional.f16c=1 hw.optional.bmi2=1"
#define SKYLAKE                                                                                    \
    HASWELL " hw.optional.avx512f=1 hw.optional.avx512bw=1 hw.optional.avx512dq=1"                 \
            " hw.optional.avx512vl=1"

static void features_are_those_that_the_kernel_can_keep(void **state) {
    (void)state;
    const uint32_t both = ULNA_CPU_AVX2 | ULNA_CPU_AVX512;
    assert_int_equal(features(" hw.optional.avx2_0=0 hw.optional.fma=0"), 0);
    assert_int_equal(features(HASWELL " kern.osrelease='24.1.0'"), ULNA_CPU_AVX2);
    assert_int_equal(features(SKYLAKE " kern.osrelease='20.6.0'"), ULNA_CPU_AVX2);
    assert_int_equal(features(SKYLAKE " kern.osrelease='21.2.0'"), ULNA_CPU_AVX2);
    assert_int_equal(features(SKYLAKE " kern.osrelease='21.3.0'"), both);
    assert_int_equal(features(SKYLAKE " kern.osrelease='22.1.0'"), both);
    assert_int_equal(ulna_cpu_features(ULNA_CPU_AVX2), ULNA_CPU_AVX2);
}

#else

#define M1 " hw.optional.arm.FEAT_FP16=1 hw.optional.arm.FEAT_DotProd=1"

static void features_are_those_that_the_kernel_can_keep(void **state) {
    (void)state;
    const uint32_t m1 = ULNA_CPU_NEON | ULNA_CPU_NEON_FP16 | ULNA_CPU_NEON_DOT;
    assert_int_equal(features(""), ULNA_CPU_NEON);
    assert_int_equal(features(M1 " hw.optional.arm.FEAT_I8MM=0 hw.optional.arm.FEAT_BF16=0"), m1);
    assert_int_equal(features(M1 " hw.optional.arm.FEAT_I8MM=1 hw.optional.arm.FEAT_BF16=1"),
                     m1 | ULNA_CPU_NEON_I8MM | ULNA_CPU_NEON_BF16);
    assert_int_equal(ulna_cpu_features(ULNA_CPU_NEON), ULNA_CPU_NEON);
}

#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(efficiency_cores_and_sibling_threads_do_not_count),
        cmocka_unit_test(features_are_those_that_the_kernel_can_keep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
