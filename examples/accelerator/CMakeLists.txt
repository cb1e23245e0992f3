# A plug-in needs Ulna's headers and nothing to link against:
#   cmake -B build -DCMAKE_PREFIX_PATH=<where Ulna is installed> && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(npu LANGUAGES C)

if(NOT TARGET ulna::ulna)
  find_package(ulna REQUIRED)
endif()

add_library(npu MODULE backend.c compiler.c device.c memory.c)
target_include_directories(npu PRIVATE $<TARGET_PROPERTY:ulna::ulna,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(npu PRIVATE -O2 -ffp-contract=off)
target_link_libraries(npu PRIVATE m)
set_target_properties(npu PROPERTIES PREFIX "" C_STANDARD 11 C_VISIBILITY_PRESET hidden)
