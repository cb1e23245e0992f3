# What building for Windows takes, with mingw-w64's GCC or Clang.
if(NOT MINGW OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "On Windows, Ulna is built for x86-64 with mingw-w64 (GCC or Clang)")
endif()

# Windows 10. Microsoft's older C library lacks %zu, so printf is mingw-w64's own.
add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN __USE_MINGW_ANSI_STDIO=1)

# Here GCC keeps the stack aligned to 16 bytes only, yet spills and passes wider vectors with
# instructions that fault unless aligned (its bug 54412). Binutils 2.38 can assemble those in their
# unaligned forms. A variable that asks for more alignment does get it.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()

# No DLL of the compiler's has to be shipped.
add_link_options(-static)
# A program finds DLLs in its own folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Exports the functions that the headers mark with ULNA_API. Were they marked for export in the
# objects, whatever linked the static library would export them too.
function(ulna_export_interface library)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(names "")
  foreach(header ${headers})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nULNA_API [^(]+" declarations "${text}")
    list(TRANSFORM declarations REPLACE "^.*[ *\n]" "")
    list(APPEND names ${declarations})
  endforeach()
  list(JOIN names "\n" names)
  file(CONFIGURE OUTPUT ${library}.def CONTENT "EXPORTS\n${names}\n")
  target_sources(${library} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${library}.def)
endfunction()
