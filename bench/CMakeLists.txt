find_package(Threads REQUIRED)

add_executable(scaling scaling.c)
target_include_directories(scaling PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(scaling PRIVATE ulna_static Threads::Threads)

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(peak peak.c)
  target_include_directories(peak PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(peak PRIVATE -march=native -ffp-contract=fast)
endif()
