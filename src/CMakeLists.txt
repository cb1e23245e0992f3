# The library is compiled once, and linked both ways.
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     base/*.c graph/*.c ops/*.c model/*.c formats/*.c optimize/*.c runtime/*.c backends/ref/*.c)
foreach(format tflite onnx)
  string(TOUPPER ${format} upper)
  if(NOT ULNA_${upper})
    file(GLOB_RECURSE reader formats/${format}/*.c)
    list(REMOVE_ITEM sources ${reader})
    set_property(SOURCE formats/omitted.c APPEND PROPERTY COMPILE_DEFINITIONS ULNA_WITHOUT_${upper})
  endif()
endforeach()
add_library(ulna_objects OBJECT ${sources} backends/builtin.c)
target_include_directories(ulna_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
target_compile_options(ulna_objects PRIVATE -ffunction-sections -fno-semantic-interposition)

# The cpu backend picks its own sources, and their flags, by instruction set.
if(ULNA_CPU)
  include(backends/cpu/sources.cmake)
endif()

if(ULNA_OPENCL)
  include(backends/opencl/sources.cmake)
endif()

# What runs once for each model is compiled for size, which halves it and is quicker to compile.
if(NOT ULNA_SANITIZE)
  get_target_property(loading ulna_objects SOURCES)
  list(FILTER loading INCLUDE REGEX "/src/(formats|optimize|model|backends/opencl)/")
  set_property(SOURCE ${loading} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endif()

add_library(ulna SHARED $<TARGET_OBJECTS:ulna_objects>)
add_library(ulna_static STATIC $<TARGET_OBJECTS:ulna_objects>)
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
target_link_options(ulna PRIVATE -Wl,--gc-sections)
