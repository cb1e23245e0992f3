# An adapter is a shared library that another engine loads. It sees only Ulna's public headers and
# this folder, holds its own copy of the library, and exports only its entry points. It is installed
# with the libraries, or in the Python package, where `ulna._paths` finds it.
add_library(ulna_adapters STATIC EXCLUDE_FROM_ALL settings.c)
target_include_directories(ulna_adapters PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ulna_adapters PUBLIC ulna_static)

function(ulna_add_adapter name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE ulna_adapters)
  target_link_options(${name} PRIVATE ${ULNA_HIDE_STATIC} ${ULNA_DROP_UNUSED})
  set_target_properties(${name} PROPERTIES SUFFIX ${CMAKE_SHARED_LIBRARY_SUFFIX}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION ulna)
  elseif(ULNA_INSTALL)
    install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
  if(ULNA_TESTS)
    set(file ${CMAKE_SHARED_MODULE_PREFIX}${name}${CMAKE_SHARED_LIBRARY_SUFFIX})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/ulna)
    file(CREATE_LINK ../../${file} ${PROJECT_BINARY_DIR}/python/ulna/${file} SYMBOLIC)
  endif()
endfunction()
