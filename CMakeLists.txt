cmake_minimum_required(VERSION 3.21)

file(STRINGS include/ulna/runtime.h version_lines REGEX "^#define ULNA_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts "." version)
project(ulna VERSION ${version} LANGUAGES C
        DESCRIPTION "A neural-network inference engine for TFLite and ONNX models")

option(ULNA_CLI "Build the ulna command" ${PROJECT_IS_TOP_LEVEL})
option(ULNA_TFLITE "Read TFLite files" ON)
option(ULNA_ONNX "Read ONNX files" ON)
option(ULNA_CPU "Build the cpu backend; without it, layers run on ref" ON)
option(ULNA_INSTALL "Add Ulna's files to cmake --install and CPack" ${PROJECT_IS_TOP_LEVEL})
option(ULNA_TESTS "Build the tests, examples and benchmarks" OFF)
option(ULNA_WERROR "Treat warnings as errors" OFF)
set(ULNA_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
string(REPLACE "-O3" "-O2" CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

# Integer layers give the same bits everywhere only if the compiler fuses no multiply-add itself.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers
                    $<$<BOOL:${ULNA_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(ULNA_SANITIZE)
  add_compile_options(-fsanitize=${ULNA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ULNA_SANITIZE})
  if(ULNA_SANITIZE MATCHES "address")
    add_compile_definitions(ULNA_SANITIZE_ADDRESS)
  endif()
endif()

add_subdirectory(src)
if(ULNA_CLI)
  add_subdirectory(cli)
endif()
if(ULNA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(ULNA_INSTALL)
  include(cmake/install.cmake)
endif()
