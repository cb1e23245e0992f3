# One program, with a name for each target. It links libFuzzer if the build is instrumented for that.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(cli ${PROJECT_SOURCE_DIR}/cli)
if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  list(FILTER sources EXCLUDE REGEX "/driver.c$")
  set(engine -fsanitize=fuzzer)
  # Coverage of vector kernels tells it little, and slows them most.
  get_directory_property(parts DIRECTORY ${PROJECT_SOURCE_DIR}/src BUILDSYSTEM_TARGETS)
  list(FILTER parts INCLUDE REGEX "^ulna_kernels_")
  set_property(TARGET ${parts} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()

add_executable(fuzz ${sources} ${cli}/memory.c ${cli}/data/array.c ${cli}/data/files.c
                    ${cli}/data/npy.c)
target_include_directories(fuzz PRIVATE ${cli})
target_link_libraries(fuzz PRIVATE ulna_test_support ${engine})
foreach(target tflite onnx armnn ulna nnapi npy graph)
  file(CREATE_LINK fuzz ${CMAKE_CURRENT_BINARY_DIR}/fuzz_${target} SYMBOLIC)
endforeach()
