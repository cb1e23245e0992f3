# libulna_provider.so, the plug-in execution provider for ONNX Runtime.
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
ulna_add_adapter(ulna_provider ${sources})
target_link_libraries(ulna_provider PRIVATE Threads::Threads)
