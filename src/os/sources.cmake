# Sets `os_sources`. Each header of this folder is implemented here, or in one of a system's folders.
if(WIN32)
  set(os_folders windows)
elseif(APPLE)
  set(os_folders posix macos)
else() # Android too
  set(os_folders posix linux)
endif()
list(TRANSFORM os_folders REPLACE "(.+)" "os/\\1/*.c" OUTPUT_VARIABLE os_patterns)
file(GLOB os_sources CONFIGURE_DEPENDS os/*.c ${os_patterns})
