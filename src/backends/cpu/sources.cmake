# Files in kernels/ are compiled once for each instruction set that they name, on a line such as
#   // Instruction sets: portable avx2 avx512 neon
# The rest of the backend is compiled once, for the architecture's baseline.
set(cpu_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  list(APPEND cpu_sets avx2 avx512 avx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND cpu_sets neon neondot neoni8mm)
endif()
set(cpu_flags_avx2 -mavx2 -mfma -mf16c -mbmi2 -mtune=skylake)
set(cpu_flags_avx512 -mavx2 -mfma -mf16c -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl
                     -mtune=skylake-avx512 -mprefer-vector-width=512)
set(cpu_flags_avx512vnni ${cpu_flags_avx512} -mavx512vnni)
set(cpu_flags_neondot -march=armv8.2-a+dotprod+fp16)
set(cpu_flags_neoni8mm -march=armv8.2-a+dotprod+fp16+i8mm)

option(ULNA_EMULATE_VNNI "For tests: run the VNNI kernels on any AVX-512 processor, by SIMDe" OFF)
if(ULNA_EMULATE_VNNI)
  # The instructions wrap around, as Winograd needs them to; SIMDe adds signed numbers.
  set(cpu_flags_avx512vnni ${cpu_flags_avx512} -DULNA_EMULATE_VNNI -fwrapv)
  set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/isa.c APPEND
               PROPERTY COMPILE_DEFINITIONS ULNA_EMULATE_VNNI)
endif()

set(cpu_generated ${CMAKE_CURRENT_BINARY_DIR}/cpu)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB_RECURSE cpu_kernels CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.c)
list(REMOVE_ITEM cpu_sources ${cpu_kernels} "")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cpu_kernels})

set(cpu_installers "")
foreach(isa ${cpu_sets})
  string(TOUPPER ${isa} upper)
  set(part ulna_kernels_${isa})
  ulna_add_part(${part})
  target_compile_options(${part} PRIVATE ${cpu_flags_${isa}})
  if(ULNA_SANITIZE)
    target_compile_options(${part} PRIVATE -O1 -DCPU_COMPACT_KERNELS)
  elseif(NOT isa STREQUAL portable)
    target_compile_options(${part} PRIVATE -O3)
  endif()
  if(isa MATCHES "^avx")
    target_precompile_headers(${part} PRIVATE <immintrin.h>)
  elseif(isa MATCHES "^neon")
    target_precompile_headers(${part} PRIVATE <arm_neon.h>)
  endif()
  foreach(kernel ${cpu_kernels})
    file(STRINGS ${kernel} line REGEX "^// Instruction sets:" LIMIT_COUNT 1)
    if(NOT line)
      message(FATAL_ERROR "${kernel} has no line that begins '// Instruction sets:'")
    elseif(NOT line MATCHES " ${isa}( |$)")
      continue()
    endif()
    get_filename_component(name ${kernel} NAME_WE)
    file(RELATIVE_PATH path ${CMAKE_CURRENT_LIST_DIR} ${kernel})
    set(installer ulna_cpu_install_${name}_${isa})
    set(variant ${cpu_generated}/${name}.${isa}.c)
    file(CONFIGURE OUTPUT ${variant} CONTENT [[
#define CPU_FOR_@upper@ 1
#define CPU_INSTALLER @installer@
#include "backends/cpu/@path@" // NOLINT(bugprone-suspicious-include)
]] @ONLY)
    target_sources(${part} PRIVATE ${variant})
    string(APPEND cpu_installers "CPU_VARIANT(CPU_${upper}, ${installer})\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${cpu_generated}/variants.inc CONTENT "${cpu_installers}")

target_sources(ulna_running PRIVATE ${cpu_sources})
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/isa.c PROPERTIES
                            INCLUDE_DIRECTORIES ${cpu_generated})
set_property(SOURCE backends/builtin.c APPEND PROPERTY COMPILE_DEFINITIONS ULNA_WITH_CPU)
