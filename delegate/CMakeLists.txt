# libulna_delegate.so, the external delegate for LiteRT and TensorFlow Lite.
file(GLOB sources CONFIGURE_DEPENDS *.c)
ulna_add_adapter(ulna_delegate ${sources})
