# The library is compiled once, and linked both ways.
find_package(Threads REQUIRED)

add_library(ulna SHARED)
add_library(ulna_static STATIC)
foreach(library ulna ulna_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ulna
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_library(ulna::${library} ALIAS ${library})
endforeach()
set_target_properties(ulna PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(ulna PRIVATE ${ULNA_DROP_UNUSED})

# The tables' pointers would take 130 KB of plain relocations. glibc reads packed ones from 2.36.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -Wl,--fatal-warnings -Wl,-z,pack-relative-relocs)
check_c_source_compiles("#include <features.h>
  int main(void) { _Static_assert(__GLIBC_PREREQ(2, 36), \"\"); }" ULNA_PACKS_RELOCATIONS)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(ULNA_PACKS_RELOCATIONS)
  target_link_options(ulna PRIVATE -Wl,-z,pack-relative-relocs)
endif()
if(WIN32)
  ulna_export_interface(ulna)
endif()

# A part is the sources that share their flags, and so can share a precompiled header. Reading the
# same headers for each small file would be a quarter of the build.
function(ulna_add_part name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name} PRIVATE ${ULNA_PART_OPTIONS})
  # Nothing unwinds through the library. A build with -g still has the tables, for debuggers.
  # Windows demands them of every function that uses the stack.
  if(NOT ULNA_SANITIZE AND NOT WIN32)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release,MinSizeRel>:-fno-asynchronous-unwind-tables>
                                           $<$<CONFIG:Release,MinSizeRel>:-fno-unwind-tables>)
  endif()
  target_precompile_headers(${name} PRIVATE <math.h> <string.h> <ulna/ulna.h> <ulna/backend.h>)
  target_link_libraries(ulna PRIVATE $<BUILD_INTERFACE:${name}>)
  target_link_libraries(ulna_static PRIVATE $<BUILD_INTERFACE:${name}>)
  set_property(GLOBAL APPEND PROPERTY ULNA_OBJECTS $<TARGET_OBJECTS:${name}>)
endfunction()

include(os/sources.cmake)

# Of the reference kernels, these fold the large constants, and are most of the time of `ref`.
file(GLOB_RECURSE running CONFIGURE_DEPENDS base/*.c semantics/*.c runtime/*.c
     ops/elementwise/*.c ops/matrix/*.c ops/pooling/*.c ops/elements.c ops/runs.c ops/widen.c)
ulna_add_part(ulna_running ${os_sources} ${running})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS graph/*.c ops/*.c inspect/*.c model/*.c formats/*.c
     optimize/*.c backends/ref/*.c backends/builtin.c)
list(REMOVE_ITEM sources ${running})
foreach(format tflite onnx armnn)
  string(TOUPPER ${format} upper)
  if(NOT ULNA_${upper})
    file(GLOB_RECURSE reader formats/${format}/*.c)
    list(REMOVE_ITEM sources ${reader})
    set_property(SOURCE formats/omitted.c APPEND PROPERTY COMPILE_DEFINITIONS ULNA_WITHOUT_${upper})
  endif()
endforeach()
# What runs once for each model or plan is compiled for size, which halves it.
ulna_add_part(ulna_loading ${sources} library.c)
if(NOT ULNA_SANITIZE)
  target_compile_options(ulna_loading PRIVATE $<$<CONFIG:Release>:-Os>)
endif()

if(ULNA_CPU)
  include(backends/cpu/sources.cmake)
endif()
if(ULNA_OPENCL)
  include(backends/opencl/sources.cmake)
endif()
