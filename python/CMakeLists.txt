# The Python package. Its extension keeps to the stable ABI, so one wheel serves Python 3.10 and up.
# A free-threaded Python has no such ABI, and gets an extension and a wheel for its own version.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})

file(GLOB sources CONFIGURE_DEPENDS core/*.c)
add_library(ulna_python MODULE ${sources})
target_link_options(ulna_python PRIVATE ${ULNA_DROP_UNUSED} ${ULNA_HIDE_STATIC})

if(SKBUILD_SOABI AND NOT SKBUILD_SABI_COMPONENT)
  set(Python_SOABI ${SKBUILD_SOABI}) # which is right in a cross build too
endif()
string(REGEX MATCH "[0-9]t" is_free_threaded "${Python_SOABI}")
if(is_free_threaded OR (SKBUILD AND NOT SKBUILD_SABI_COMPONENT))
  set(abi .${Python_SOABI})
  set(python Python::Module)
else()
  target_compile_definitions(ulna_python PRIVATE Py_LIMITED_API=0x030A0000)
  if(WIN32) # which links to python3.dll
    set(abi "")
    set(python Python::SABIModule)
  else()
    set(abi .abi3)
    set(python Python::Module)
  endif()
endif()
if(WIN32)
  set(suffix ${abi}.pyd)
  # There both builds have the same headers.
  target_compile_definitions(ulna_python PRIVATE $<$<BOOL:${is_free_threaded}>:Py_GIL_DISABLED=1>)
else()
  set(suffix ${abi}.so)
endif()
target_link_libraries(ulna_python PRIVATE ulna_static ${python})
set_target_properties(ulna_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX ${suffix}
                      LIBRARY_OUTPUT_DIRECTORY ulna)

if(SKBUILD)
  install(TARGETS ulna_python DESTINATION ulna)
  if(TARGET ulna_cli)
    install(TARGETS ulna_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  endif()
else()
  # With links to the rest of it, the package can be imported from this folder of the build tree.
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ulna/*.py)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ulna)
  foreach(module ${modules} ulna/onnxruntime)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
  endforeach()
endif()
