# Files in kernels/ are compiled once for each target that they name, on a line such as
#   // Targets: portable avx2 avx512 neon
# The rest of the backend is compiled once, for the architecture's baseline.
include(CheckCCompilerFlag)
option(ULNA_EMULATE_VNNI "For tests: run the VNNI, bfloat16 and AMX kernels on x86 processors without them" OFF)
option(ULNA_COMPACT_KERNELS "For checks: kernels that compile quickly and run slowly" OFF)

set(cpu_folder ${CMAKE_CURRENT_LIST_DIR})
set(cpu_generated ${CMAKE_CURRENT_BINARY_DIR}/cpu)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS ${cpu_folder}/*.c)
file(GLOB_RECURSE cpu_kernels CONFIGURE_DEPENDS ${cpu_folder}/kernels/*.c)
list(REMOVE_ITEM cpu_sources ${cpu_kernels} "")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cpu_kernels})

# Compiles one kernel file for the target in hand, and lists what it defines in `rows`.
macro(cpu_kernel_file kernel)
  get_filename_component(file ${kernel} NAME_WE)
  file(RELATIVE_PATH path ${cpu_folder} ${kernel})
  set(symbol ulna_cpu_${file}_${name})
  if(file MATCHES "^gemm_")
    set(export CPU_MICROKERNELS)
    string(APPEND rows "CPU_MICROKERNELS(${symbol})\n")
  else()
    set(export CPU_INSTALLER)
    string(APPEND rows "CPU_INSTALLER(${bits}, ${symbol})\n")
  endif()
  file(CONFIGURE OUTPUT ${cpu_generated}/${file}.${name}.c CONTENT [[
@defines@#define CPU_FEATURES (@bits@)
#define CPU_FOR_TARGET(symbol) symbol##_@name@
#define @export@ @symbol@
#include "backends/cpu/@path@" // NOLINT(bugprone-suspicious-include)
]] @ONLY)
  target_sources(${part} PRIVATE ${cpu_generated}/${file}.${name}.c)
endmacro()

function(cpu_target name features flags)
  if(ULNA_EMULATE_VNNI)
    # The instructions wrap around, as Winograd needs them to; SIMDe adds signed numbers.
    string(REGEX REPLACE "-m[a-z0-9]*vnni" "-DULNA_EMULATE_VNNI -fwrapv" flags "${flags}")
    # These are written for vectors of any width, so AVX2 can stand in for AVX-512.
    if(features MATCHES "AVX512_BF16|AMX")
      string(REGEX REPLACE " AVX512 AVX512_VNNI" "" features "${features}")
      string(REGEX REPLACE " -m(avx512|amx|prefer)[^ ]*" "" flags "${flags} -DULNA_EMULATE_VNNI")
    endif()
  endif()
  if(flags)
    set(CMAKE_REQUIRED_QUIET ON)
    check_c_compiler_flag("${flags}" ULNA_COMPILES_${name})
    if(NOT ULNA_COMPILES_${name})
      message(WARNING "The compiler does not take '${flags}', so cpu has no ${name} kernels")
      return()
    endif()
  endif()
  separate_arguments(flags)
  set(part ulna_kernels_${name})
  ulna_add_part(${part})
  target_compile_options(${part} PRIVATE ${flags})
  if(ULNA_SANITIZE)
    target_compile_options(${part} PRIVATE -O1 -DCPU_COMPACT_KERNELS)
  elseif(ULNA_COMPACT_KERNELS)
    target_compile_options(${part} PRIVATE -DCPU_COMPACT_KERNELS)
  elseif(features)
    target_compile_options(${part} PRIVATE -O3)
  endif()
  if(features MATCHES "AVX2")
    target_precompile_headers(${part} PRIVATE <immintrin.h>)
  elseif(features MATCHES "NEON")
    target_precompile_headers(${part} PRIVATE <arm_neon.h>)
    # GCC keeps the source's order until it has allocated registers, or it hoists loads until sums
    # spill. Afterwards it may use the free ones to schedule, for cores that keep to the order.
    target_compile_options(${part} PRIVATE
      $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns -frename-registers>)
  endif()

  string(REGEX REPLACE "([A-Z0-9_]+) ?" "ULNA_CPU_\\1 | " bits "${features}")
  string(APPEND bits 0)
  string(REGEX REPLACE "([A-Z0-9_]+) ?" "#define CPU_HAS_\\1 1\n" defines "${features}")
  set(rows "CPU_TARGET(\"${name}\", ${bits})\n")
  foreach(kernel ${cpu_kernels})
    file(STRINGS ${kernel} line REGEX "^// Targets:" LIMIT_COUNT 1)
    if(NOT line)
      message(FATAL_ERROR "${kernel} has no line that begins '// Targets:'")
    elseif(line MATCHES " ${name}( |$)")
      cpu_kernel_file(${kernel})
    endif()
  endforeach()
  set(cpu_rows "${cpu_rows}${rows}" PARENT_SCOPE)
  set(cpu_names "${cpu_names}|${name}" PARENT_SCOPE)
endfunction()

include(${cpu_folder}/kernels/targets.cmake)
file(CONFIGURE OUTPUT ${cpu_generated}/targets.inc CONTENT [[
// Each of the three macros that the includer does not define stands for nothing.
#ifndef CPU_TARGET
#define CPU_TARGET(name, features)
#endif
#ifndef CPU_INSTALLER
#define CPU_INSTALLER(features, function)
#endif
#ifndef CPU_MICROKERNELS
#define CPU_MICROKERNELS(list)
#endif
@cpu_rows@#undef CPU_TARGET
#undef CPU_INSTALLER
#undef CPU_MICROKERNELS
]] @ONLY)

target_sources(ulna_running PRIVATE ${cpu_sources})
set_source_files_properties(${cpu_folder}/targets.c PROPERTIES INCLUDE_DIRECTORIES ${cpu_generated}
                            COMPILE_DEFINITIONS "CPU_EMULATES_VNNI=$<BOOL:${ULNA_EMULATE_VNNI}>")
set_source_files_properties(${cpu_folder}/backend.c PROPERTIES
                            COMPILE_DEFINITIONS "CPU_ISA_CHOICES=\"auto${cpu_names}\"")
set_property(SOURCE backends/builtin.c APPEND PROPERTY COMPILE_DEFINITIONS ULNA_WITH_CPU)
