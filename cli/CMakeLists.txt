# The ulna command. It sees only the library's public headers.
find_package(PkgConfig REQUIRED)
pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET jansson libexif stb)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(ulna_cli ${sources})
target_include_directories(ulna_cli PRIVATE .)
target_link_libraries(ulna_cli PRIVATE ulna_static PkgConfig::CLI_LIBRARIES m)
set_target_properties(ulna_cli PROPERTIES OUTPUT_NAME ulna
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
