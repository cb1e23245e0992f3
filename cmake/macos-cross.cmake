# A toolchain file for macOS on CMAKE_OSX_ARCHITECTURES, from Linux. It takes Clang and Apple's
# headers from the package that `make macos-tools` installs, and links with LLD, which has the
# options of Apple's linker. Zig's own lacks some, and would first compile a runtime for each target.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 21.0.0) # Darwin's
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_OSX_ARCHITECTURES})
set(CMAKE_OSX_DEPLOYMENT_TARGET 12.0 CACHE STRING "")

get_filename_component(tools ${CMAKE_CURRENT_LIST_DIR}/../build/macos-tools ABSOLUTE)
set(CMAKE_C_COMPILER ${tools}/ziglang/zig clang)
set(CMAKE_C_COMPILER_TARGET ${CMAKE_OSX_ARCHITECTURES}-apple-macos12)
set(CMAKE_C_FLAGS_INIT "-isystem ${tools}/ziglang/lib/include")
set(CMAKE_OSX_SYSROOT ${tools}/sdk CACHE PATH "")

find_program(ULNA_LLD ld.lld REQUIRED)
file(REAL_PATH ${ULNA_LLD} lld)
get_filename_component(llvm ${lld} DIRECTORY)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -B${llvm}")
endforeach()
set(CMAKE_AR ${llvm}/llvm-ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${llvm}/llvm-ranlib CACHE FILEPATH "")
set(CMAKE_INSTALL_NAME_TOOL ${llvm}/llvm-install-name-tool CACHE FILEPATH "")
