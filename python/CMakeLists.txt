# The Python package. Its extension keeps to the stable ABI, so one wheel serves Python 3.10 and up.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS core/*.c)
add_library(ulna_python MODULE ${sources})
target_compile_definitions(ulna_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(ulna_python PRIVATE ulna_static Python::Module)
target_link_options(ulna_python PRIVATE -Wl,--gc-sections -Wl,--exclude-libs,ALL)
set_target_properties(ulna_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ulna)

# With links to the rest of it, the package can be imported from this folder of the build tree.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ulna/*.py)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ulna)
foreach(module ${modules} ulna/onnxruntime)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS ulna_python DESTINATION ulna)
  if(TARGET ulna_cli)
    install(TARGETS ulna_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
endif()
