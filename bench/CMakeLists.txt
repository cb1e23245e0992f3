add_executable(fingerprint fingerprint.c)
target_link_libraries(fingerprint PRIVATE ulna)
if(WIN32)
  target_link_libraries(fingerprint PRIVATE pthread) # for clock_gettime()
  return() # the rest are for Linux
endif()

find_package(Threads REQUIRED)

foreach(program planning scaling)
  add_executable(${program} ${program}.c)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${program} PRIVATE ulna_static Threads::Threads)
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  foreach(program bandwidth peak)
    add_executable(${program} ${program}.c ${PROJECT_SOURCE_DIR}/src/os/posix/clock.c)
    target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_compile_options(${program} PRIVATE -march=native -ffp-contract=fast)
  endforeach()
  target_link_libraries(bandwidth PRIVATE Threads::Threads)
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

# For arm_instructions.py.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_executable(arm_runner EXCLUDE_FROM_ALL arm/runner.c)
  target_link_libraries(arm_runner PRIVATE ulna_static ${CMAKE_DL_LIBS})
endif()
if(NOT CMAKE_CROSSCOMPILING)
  add_library(arm_counter MODULE EXCLUDE_FROM_ALL arm/counter.c)
endif()
