# Each kernels/NAME.cl that defines a kernel is embedded as ulna_opencl_NAME_cl: a list of the files
# that it includes, each stored once, without comments or indentation. So an #include counts as being
# at the top of its file, whatever #if it is in. Only Khronos's headers are needed; the loader is
# opened at run time.
find_path(ULNA_OPENCL_HEADERS CL/cl.h CMAKE_FIND_ROOT_PATH_BOTH
          PATHS /usr/include /opt/homebrew/opt/opencl-headers/include /usr/local/opt/opencl-headers/include)
if(NOT ULNA_OPENCL_HEADERS)
  message(NOTICE "The opencl backend is left out: CL/cl.h is missing (Debian's opencl-c-headers)")
  return()
endif()

set(opencl_kernels ${CMAKE_CURRENT_LIST_DIR}/kernels)
set(opencl_generated ${CMAKE_CURRENT_BINARY_DIR}/opencl)
file(GLOB_RECURSE opencl_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB opencl_texts CONFIGURE_DEPENDS ${opencl_kernels}/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${opencl_texts})

# Appends the file to `parts`, after those that it includes and that are not there yet.
function(opencl_list_parts file)
  file(STRINGS ${opencl_kernels}/${file} lines REGEX "^#include ")
  foreach(line ${lines})
    string(REGEX MATCH "\"(.+)\"" quoted "${line}")
    if(NOT CMAKE_MATCH_1 IN_LIST parts)
      opencl_list_parts(${CMAKE_MATCH_1})
    endif()
  endforeach()
  set(parts ${parts} ${file} PARENT_SCOPE)
endfunction()

set(declarations "")
set(definitions "")
foreach(path ${opencl_texts})
  get_filename_component(file ${path} NAME)
  string(MAKE_C_IDENTIFIER ${file} identifier)
  file(READ ${path} text)
  string(REGEX REPLACE " *//[^\n]*|#include [^\n]*" "" text "${text}")
  string(REGEX REPLACE "  +" " " text "${text}")
  string(REGEX REPLACE "\n[ \n]+" "\n" text "${text}")
  string(SHA1 checksum_of_${file} "${text}")
  string(REGEX REPLACE "([\\\"?])" "\\\\\\1" text "${text}")
  string(REPLACE "\n" "\\n\"\n\"" text "${text}")
  string(APPEND definitions "static const char ${identifier}[] = \"${text}\";\n")
endforeach()
foreach(path ${opencl_texts})
  get_filename_component(name ${path} NAME_WE)
  file(STRINGS ${path} defines_kernel REGEX "^kernel ")
  if(defines_kernel)
    set(parts "")
    opencl_list_parts(${name}.cl)
    set(checksums "")
    foreach(part ${parts})
      string(APPEND checksums ${checksum_of_${part}})
    endforeach()
    string(SHA1 checksum ${checksums})
    list(JOIN parts ", " identifiers)
    string(REPLACE . _ identifiers "${identifiers}")
    string(APPEND declarations "extern const opencl_source ulna_opencl_${name}_cl;\n")
    string(APPEND definitions "const opencl_source ulna_opencl_${name}_cl = "
                              "{\"${name}\", \"${checksum}\", {${identifiers}}};\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT ${opencl_generated}/opencl_sources.h @ONLY CONTENT [[
#define OPENCL_MOST_PARTS 14
typedef struct opencl_source {
    const char *name, *checksum;
    const char *parts[OPENCL_MOST_PARTS]; // the texts of its files, in order, and then NULLs
} opencl_source;
@declarations@]])
file(CONFIGURE OUTPUT ${opencl_generated}/opencl_sources.c @ONLY CONTENT [[
#include "opencl_sources.h"
@definitions@]])

# The headers' own folder may be the host's /usr/include, which a cross compiler must not search.
if(CMAKE_HOST_WIN32) # where making a link is a privilege
  file(COPY ${ULNA_OPENCL_HEADERS}/CL DESTINATION ${opencl_generated})
else()
  file(CREATE_LINK ${ULNA_OPENCL_HEADERS}/CL ${opencl_generated}/CL SYMBOLIC)
endif()
target_sources(ulna_loading PRIVATE ${opencl_sources} ${opencl_generated}/opencl_sources.c)
set_source_files_properties(${opencl_sources} PROPERTIES
                            COMPILE_OPTIONS "-isystem;${opencl_generated}")
set_property(SOURCE backends/builtin.c APPEND PROPERTY COMPILE_DEFINITIONS ULNA_WITH_OPENCL)
set(ULNA_OPENCL_INCLUDES ${opencl_generated} PARENT_SCOPE)
