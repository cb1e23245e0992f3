# The targets: each has a name, which is also a value of the option cpu.isa, the features of
# os/processor.h that it needs, and its compiler flags. Where a processor can run several, the later
# ones replace kernels of the earlier.
cpu_target(portable "" "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(avx2 "-mavx2 -mfma -mf16c -mbmi2 -mtune=skylake")
  set(avx512 "${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mtune=skylake-avx512 -mprefer-vector-width=512")
  cpu_target(avx2 "AVX2" "${avx2}")
  cpu_target(avxvnni "AVX2 AVX_VNNI" "${avx2} -mavxvnni")
  cpu_target(avx512 "AVX2 AVX512" "${avx512}")
  cpu_target(avx512vnni "AVX2 AVX512 AVX512_VNNI" "${avx512} -mavx512vnni")
  cpu_target(avx512bf16 "AVX2 AVX512 AVX512_VNNI AVX512_BF16" "${avx512} -mavx512bf16")
  cpu_target(amx "AVX2 AVX512 AVX512_VNNI AMX" "${avx512} -mavx512vnni -mavx512bf16 -mamx-tile -mamx-int8 -mamx-bf16")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  cpu_target(neon "NEON" "")
  cpu_target(neondot "NEON NEON_FP16 NEON_DOT" "-march=armv8.2-a+dotprod+fp16")
  cpu_target(neoni8mm "NEON NEON_FP16 NEON_DOT NEON_I8MM" "-march=armv8.2-a+dotprod+fp16+i8mm")
  cpu_target(neonbf16 "NEON NEON_FP16 NEON_DOT NEON_I8MM NEON_BF16" "-march=armv8.2-a+dotprod+fp16+i8mm+bf16")
endif()
