function(add_example name)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE ulna::ulna ${ARGN})
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endfunction()

# An example that is also a test, which passes if it prints what it should.
function(add_tested_example name expected)
  add_example(${name} ${ARGN})
  add_test(NAME example_${name} COMMAND example_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
                       FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endfunction()

add_tested_example(run_file "7: (0\\.9|1\\.0)")
add_tested_example(build_network "y = \\(6\\.5, 0\\), \\(0, 5\\)")
if(TARGET neuralnetworks)
  add_tested_example(nnapi_add "relu\\(a \\+ b\\) = \\(3, 0\\)" neuralnetworks)
endif()

# It needs a model from a hub, so `make test-exported` tests it. It uses POSIX's hash table.
if(NOT WIN32)
  add_example(similar_sentences m)
endif()

# tests/examples/ tests the rest.
add_example(generate)
add_example(camera)
add_subdirectory(accelerator)
add_library(swap_halves MODULE custom_operator/swap_halves.c)
target_include_directories(swap_halves PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(swap_halves PROPERTIES PREFIX "")
