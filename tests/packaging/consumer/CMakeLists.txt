# Someone else's project. It takes Ulna from the source tree ULNA_SOURCE, or else finds it installed.
cmake_minimum_required(VERSION 3.21)
project(consumer C)

if(ULNA_SOURCE)
  add_subdirectory(${ULNA_SOURCE} ulna)
else()
  find_package(ulna 0.1 REQUIRED)
endif()

foreach(library ulna ulna_static)
  add_executable(with_${library} ../../../examples/run_file.c)
  target_link_libraries(with_${library} PRIVATE ulna::${library})
endforeach()
