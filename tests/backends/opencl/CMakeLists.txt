add_library(opencl_spy MODULE spy.c)
target_include_directories(opencl_spy SYSTEM PRIVATE ${ULNA_OPENCL_INCLUDES})
set_target_properties(opencl_spy PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  string(REPLACE test_ backends_opencl_ name ${name})
  add_executable(test_${name} ${source} harness.c)
  add_dependencies(test_${name} opencl_spy)
  target_include_directories(test_${name} SYSTEM PRIVATE ${ULNA_OPENCL_INCLUDES})
  target_link_libraries(test_${name} PRIVATE ulna_test_support)
  target_compile_options(test_${name} PRIVATE -O0)
  set_target_properties(test_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(NOT name MATCHES transformers) # test_conformance.py runs that one, where it compiles sooner
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()
