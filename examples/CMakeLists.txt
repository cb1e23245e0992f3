# Each example is also a test, which passes if it prints what it should.
function(ulna_example name expected)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE ulna::ulna)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  add_test(NAME example_${name} COMMAND example_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
                       FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endfunction()

ulna_example(run_file "7: (0\\.9|1\\.0)")
ulna_example(build_network "y = \\(6\\.5, 0\\), \\(0, 5\\)")

# The two plug-ins are tested from tests/examples/.
add_subdirectory(accelerator)
add_library(swap_halves MODULE custom_operator/swap_halves.c)
target_include_directories(swap_halves PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(swap_halves PROPERTIES PREFIX "")
if(TARGET neuralnetworks)
  ulna_example(nnapi_add "relu\\(a \\+ b\\) = \\(3, 0\\)")
  target_link_libraries(example_nnapi_add PRIVATE neuralnetworks)
endif()

# It needs a model from a hub, so `make test-exported` tests it. It uses POSIX's hash table.
if(NOT WIN32)
  add_executable(example_similar_sentences similar_sentences.c)
  target_link_libraries(example_similar_sentences PRIVATE ulna::ulna m)
  set_target_properties(example_similar_sentences PROPERTIES OUTPUT_NAME similar_sentences)
endif()

# tests/examples/ writes a small decoder for it.
add_executable(example_generate generate.c)
target_link_libraries(example_generate PRIVATE ulna::ulna)
set_target_properties(example_generate PROPERTIES OUTPUT_NAME generate)

# tests/examples/ gives it frames.
add_executable(example_camera camera.c)
target_link_libraries(example_camera PRIVATE ulna::ulna)
set_target_properties(example_camera PROPERTIES OUTPUT_NAME camera)
