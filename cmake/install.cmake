# What `cmake --install` and CPack deliver. The installed tree can be moved as a whole.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ulna)
install(TARGETS ulna ulna_static EXPORT ulna-targets)
install(DIRECTORY include/ulna TYPE INCLUDE)
install(EXPORT ulna-targets NAMESPACE ulna:: DESTINATION ${package_folder})
write_basic_package_version_file(ulna-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ulna-config.cmake ${PROJECT_BINARY_DIR}/ulna-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH library_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT WIN32)
  set(private_libraries "-pthread -lm -ldl")
endif()
if(APPLE) # the library is named by @rpath, and there is no ldconfig
  set(rpath_option " -Wl,-rpath,\${libdir}")
endif()
configure_file(cmake/ulna.pc.in ulna.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ulna.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES LICENSE README.md SECURITY.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(TARGET neuralnetworks)
  install(TARGETS neuralnetworks)
  install(DIRECTORY nnapi/include/android TYPE INCLUDE)
endif()

if(ULNA_CLI)
  install(TARGETS ulna_cli)
  install(FILES cli/share/ulna.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES cli/share/ulna.bash RENAME ulna
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

if(PROJECT_IS_TOP_LEVEL AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Ulna project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
