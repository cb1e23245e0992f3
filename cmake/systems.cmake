# What differs between the systems' compilers and linkers.

if(APPLE AND CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "Each processor has kernels of its own: build for one at a time, and join the "
                      "results with lipo.")
elseif(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_OSX_ARCHITECTURES}) # which is otherwise the host's
endif()

if(ANDROID)
  # A device with pages of 16 KiB loads nothing that is aligned to less, as NDKs before r28 do.
  add_link_options(LINKER:-z,max-page-size=16384)
endif()

# A shared library drops what nothing uses, and does not export a copy of Ulna that it holds.
if(APPLE)
  set(ULNA_PART_OPTIONS "") # Mach-O has both by default
  set(ULNA_DROP_UNUSED LINKER:-dead_strip)
  set(ULNA_HIDE_STATIC LINKER:-unexported_symbol,_ulna_*)
else()
  set(ULNA_PART_OPTIONS -ffunction-sections -fno-semantic-interposition)
  set(ULNA_DROP_UNUSED LINKER:--gc-sections)
  set(ULNA_HIDE_STATIC LINKER:--exclude-libs,ALL)
endif()
