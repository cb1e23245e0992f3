# libneuralnetworks.so. It sees only Ulna's public headers, holds its own copy of the library, and
# exports only Android's functions.
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(neuralnetworks SHARED ${sources})
target_include_directories(neuralnetworks PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(neuralnetworks PRIVATE ulna_static Threads::Threads)
target_link_options(neuralnetworks PRIVATE ${ULNA_HIDE_STATIC} ${ULNA_DROP_UNUSED})
set_target_properties(neuralnetworks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
