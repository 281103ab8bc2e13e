# What `cmake --install` and the Debian package contain.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/opgraph)
set(staged ${PROJECT_BINARY_DIR}/package)
file(MAKE_DIRECTORY ${staged})

install(TARGETS opgraph og_compiler og_runtime)
install(FILES driver/opgraph.h runtime/opgraph_runtime.h TYPE INCLUDE)
install(DIRECTORY runtime DESTINATION ${CMAKE_INSTALL_DATADIR}/opgraph
        FILES_MATCHING PATTERN *.h)
# In one folder, as mpi_call.c and so on, so that a user's build finds them with one pattern.
file(GLOB runtime_sources RELATIVE ${PROJECT_SOURCE_DIR}/runtime CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/runtime/*/*.c)
foreach(source IN LISTS runtime_sources)
  string(REPLACE / _ name ${source})
  string(REGEX REPLACE ^nccl mpi_nccl name ${name})
  install(FILES runtime/${source} DESTINATION ${CMAKE_INSTALL_DATADIR}/opgraph/runtime
          RENAME ${name})
endforeach()
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

# The command describes itself, so these cannot go stale.
add_custom_command(OUTPUT ${staged}/opgraph.1 ${staged}/opgraph
  COMMAND opgraph help --man > ${staged}/opgraph.1
  COMMAND opgraph help --completion > ${staged}/opgraph
  DEPENDS opgraph COMMENT "Writing the manual page and the completion script" VERBATIM)
add_custom_target(og_manual ALL DEPENDS ${staged}/opgraph.1 ${staged}/opgraph)
install(FILES ${staged}/opgraph.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${staged}/opgraph DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# Both kinds of package file find things relative to themselves, so an installation can be moved.
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
foreach(folder BINDIR INCLUDEDIR)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_${folder} BASE_DIRECTORY ${pkgconfig_folder}
             OUTPUT_VARIABLE relative_${folder})
endforeach()
set(pkgconfig_names opgraph opgraph-runtime)
set(pkgconfig_descriptions "The opgraph compiler as a library" "The runtime for a generated .o")
set(pkgconfig_libraries -lopgraph "-lopgraph_runtime -pthread -ldl")
foreach(pkgconfig IN ZIP_LISTS pkgconfig_names pkgconfig_descriptions pkgconfig_libraries)
  configure_file(cmake/package/opgraph.pc.in ${staged}/${pkgconfig_0}.pc @ONLY)
  install(FILES ${staged}/${pkgconfig_0}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

configure_package_config_file(cmake/package/opgraphConfig.cmake.in ${staged}/opgraphConfig.cmake
  INSTALL_DESTINATION ${package_folder} NO_CHECK_REQUIRED_COMPONENTS_MACRO
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(${staged}/opgraphConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${staged}/opgraphConfig.cmake ${staged}/opgraphConfigVersion.cmake
              cmake/package/opgraphAddLibrary.cmake DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The opgraph developers")
set(CPACK_PACKAGE_DESCRIPTION "It compiles a graph, written in a small language or exported as ONNX,
into a library and a header that need no framework, no Python and no LLVM.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS binutils)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "graphviz, openmpi-bin, binutils-aarch64-linux-gnu, lld-19")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
