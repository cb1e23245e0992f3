# Each test_*.c is one cmocka program. Other C files in this tree are shared between them.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB_RECURSE programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
file(GLOB_RECURSE shared CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM shared ${programs})
list(FILTER shared EXCLUDE REGEX "^(plugins|fuzz|backends/opencl)/")
list(FILTER programs EXCLUDE REGEX "^backends/opencl/")
if(WIN32)
  list(FILTER programs EXCLUDE REGEX "^os/(posix|linux)/")
elseif(APPLE)
  list(FILTER programs EXCLUDE REGEX "^os/(windows|linux)/")
else()
  list(FILTER programs EXCLUDE REGEX "^os/windows/")
endif()

find_package(Threads REQUIRED)
add_library(ulna_test_support STATIC ${shared})
target_include_directories(ulna_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ulna_test_support PUBLIC ulna_static ${CMOCKA_LIBRARY} Threads::Threads m)
target_compile_definitions(ulna_test_support PUBLIC ULNA_BUILD_FOLDER="${PROJECT_BINARY_DIR}"
                           ULNA_PLUGIN_SUFFIX="${CMAKE_SHARED_MODULE_SUFFIX}")

# Each file in plugins/ is a plug-in, build/tests/plugins/<name>.so, that links against nothing.
file(GLOB plugins CONFIGURE_DEPENDS plugins/*.c)
foreach(source ${plugins})
  get_filename_component(name ${source} NAME_WE)
  add_library(plugin_${name} MODULE ${source})
  target_include_directories(plugin_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY plugins)
  add_dependencies(ulna_test_support plugin_${name})
endforeach()

foreach(source ${programs})
  string(REGEX REPLACE "(test_|\\.c$)" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(test_${name} ${source})
  target_link_libraries(test_${name} PRIVATE ulna_test_support)
  target_compile_options(test_${name} PRIVATE -O0) # which builds in a third of the time
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
target_include_directories(test_os_macos PRIVATE os/mock)
target_compile_definitions(test_formats_ulna_files PRIVATE
                           ULNA_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/formats/ulna")

if(NOT CMAKE_CROSSCOMPILING)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  get_property(objects GLOBAL PROPERTY ULNA_OBJECTS)
  add_test(NAME calls_go_downwards COMMAND_EXPAND_LISTS
           COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/scripts/check_calls.py ${CMAKE_NM} ${objects})
endif()

if(ULNA_CLI AND NOT WIN32)
  add_subdirectory(fuzz)
endif()

# They need a driver, which no cross build has, and whose own leaks a sanitizer would report.
if(ULNA_OPENCL_INCLUDES AND NOT CMAKE_CROSSCOMPILING AND NOT ULNA_SANITIZE)
  add_subdirectory(backends/opencl)
endif()
