# The ulna command. It sees only the library's public headers.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(CLI_LIBRARIES QUIET IMPORTED_TARGET jansson libexif)
endif()
find_path(ULNA_STB_HEADERS stb_image.h PATH_SUFFIXES stb PATHS ${PROJECT_SOURCE_DIR}/build)
if(NOT CLI_LIBRARIES_FOUND OR NOT ULNA_STB_HEADERS)
  set(needs "needs pkg-config, Jansson, libexif and stb, whose packages `make` names")
  if(SKBUILD)
    message(WARNING "The ulna command is left out: it ${needs}.")
    return()
  endif()
  message(FATAL_ERROR "The ulna command ${needs}. -DULNA_CLI=OFF leaves it out.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
if(WIN32)
  enable_language(RC)
  list(FILTER sources EXCLUDE REGEX "/system/posix.c$")
  list(APPEND sources system/windows.rc)
else()
  list(FILTER sources EXCLUDE REGEX "/system/windows.c$")
endif()
find_package(Threads REQUIRED)
add_executable(ulna_cli ${sources})
target_include_directories(ulna_cli PRIVATE .)
target_link_libraries(ulna_cli PRIVATE ulna_static PkgConfig::CLI_LIBRARIES Threads::Threads m)

# Debian has stb as a library. Most systems have only its headers, which hold the code too.
target_include_directories(ulna_cli SYSTEM PRIVATE ${ULNA_STB_HEADERS})
find_library(ULNA_STB_LIBRARY stb)
if(ULNA_STB_LIBRARY)
  target_link_libraries(ulna_cli PRIVATE ${ULNA_STB_LIBRARY})
else()
  file(CONFIGURE OUTPUT stb.c CONTENT [[
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image.h>
#include <stb_image_write.h>
#if __has_include(<stb_image_resize2.h>)
#include <stb_image_resize2.h>
#else
#include <stb_image_resize.h>
#endif
]])
  target_sources(ulna_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/stb.c)
endif()

# A format whose libraries are missing is refused when the command meets it.
function(add_optional_format name what)
  pkg_check_modules(CLI_${name} QUIET IMPORTED_TARGET ${ARGN})
  if(CLI_${name}_FOUND)
    target_link_libraries(ulna_cli PRIVATE PkgConfig::CLI_${name})
    target_compile_definitions(ulna_cli PRIVATE HAS_${name})
  else()
    message(NOTICE "The ulna command will not read ${what}.")
  endif()
endfunction()
add_optional_format(SOUND "sound: that needs libsndfile1-dev and libsoxr-dev" sndfile soxr)
add_optional_format(WEBP "WebP: that needs libwebp-dev" libwebp libwebpdemux)
add_optional_format(ZIP ".npz files: that needs libzip-dev" libzip)

set_target_properties(ulna_cli PROPERTIES OUTPUT_NAME ulna
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
