# Each kernels/NAME.cl that defines a kernel is embedded, with what it includes, as
# ulna_opencl_NAME_cl. Only Khronos's headers are needed; the loader is opened at run time.
find_path(ULNA_OPENCL_HEADERS CL/cl.h CMAKE_FIND_ROOT_PATH_BOTH)
if(NOT ULNA_OPENCL_HEADERS)
  message(NOTICE "The opencl backend is left out: CL/cl.h is missing (Debian's opencl-c-headers)")
  return()
endif()

set(opencl_kernels ${CMAKE_CURRENT_LIST_DIR}/kernels)
set(opencl_generated ${CMAKE_CURRENT_BINARY_DIR}/opencl)
file(GLOB_RECURSE opencl_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB opencl_texts CONFIGURE_DEPENDS ${opencl_kernels}/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${opencl_texts})

# The file's text, with each file that it includes in place of the first line that does.
function(opencl_expand file result)
  file(READ ${opencl_kernels}/${file} text)
  set(seen "")
  while(text MATCHES "#include \"([a-z0-9_.]+)\"")
    set(line "${CMAKE_MATCH_0}")
    set(included "")
    if(NOT CMAKE_MATCH_1 IN_LIST seen)
      list(APPEND seen ${CMAKE_MATCH_1})
      file(READ ${opencl_kernels}/${CMAKE_MATCH_1} included)
    endif()
    string(FIND "${text}" "${line}" start)
    string(LENGTH "${line}" length)
    math(EXPR end "${start} + ${length}")
    string(SUBSTRING "${text}" 0 ${start} before)
    string(SUBSTRING "${text}" ${end} -1 after)
    set(text "${before}${included}${after}")
  endwhile()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

set(declarations "")
set(definitions "")
foreach(path ${opencl_texts})
  get_filename_component(name ${path} NAME_WE)
  file(STRINGS ${path} defines_kernel REGEX "^kernel ")
  if(defines_kernel)
    opencl_expand(${name}.cl text)
    string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
    string(REGEX REPLACE "  +" " " text "${text}")
    string(SHA1 checksum "${text}")
    string(REGEX REPLACE "([\\\"?])" "\\\\\\1" text "${text}")
    string(REPLACE "\n" "\\n\"\n\"" text "${text}")
    string(APPEND declarations "extern const opencl_source ulna_opencl_${name}_cl;\n")
    string(APPEND definitions
           "const opencl_source ulna_opencl_${name}_cl = {\"${name}\", \"${checksum}\", \"${text}\"};\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT ${opencl_generated}/opencl_sources.h @ONLY CONTENT [[
typedef struct opencl_source {
    const char *name, *checksum, *text;
} opencl_source;
@declarations@]])
file(CONFIGURE OUTPUT ${opencl_generated}/opencl_sources.c @ONLY CONTENT [[
#include "opencl_sources.h"
@definitions@]])

# The headers' own folder may be the host's /usr/include, which a cross compiler must not search.
file(CREATE_LINK ${ULNA_OPENCL_HEADERS}/CL ${opencl_generated}/CL SYMBOLIC)
target_sources(ulna_loading PRIVATE ${opencl_sources} ${opencl_generated}/opencl_sources.c)
set_source_files_properties(${opencl_sources} PROPERTIES
                            COMPILE_OPTIONS "-isystem;${opencl_generated}")
set_property(SOURCE backends/builtin.c APPEND PROPERTY COMPILE_DEFINITIONS ULNA_WITH_OPENCL)
set(ULNA_OPENCL_INCLUDES ${opencl_generated} PARENT_SCOPE)
