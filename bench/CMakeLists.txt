find_package(Threads REQUIRED)

foreach(program planning scaling)
  add_executable(${program} ${program}.c)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${program} PRIVATE ulna_static Threads::Threads)
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(peak peak.c ${PROJECT_SOURCE_DIR}/src/os/clock.c)
  target_include_directories(peak PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(peak PRIVATE -march=native -ffp-contract=fast)
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_library(cap_at_avx2 MODULE cap_at_avx2.c)
endif()

find_package(OpenCL QUIET)
if(OpenCL_FOUND AND NOT CMAKE_CROSSCOMPILING)
  add_executable(gpu_runner gpu_runner.c)
  target_include_directories(gpu_runner PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gpu_runner PRIVATE ulna_static OpenCL::OpenCL)
endif()
