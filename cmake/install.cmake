# The libraries, the headers, the command, the manual, a pkg-config file and a CMake package.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/keel)

install(TARGETS keel_shared keel_static keel_app_shared keel_app_static EXPORT keel)
set(packages keel keel-app)
if(TARGET keel_data_shared)
  install(TARGETS keel_data_shared keel_data_static EXPORT keel)
  list(APPEND packages keel-data)
  list(JOIN keel_data_packages " " pc_data_packages)
endif()
if(TARGET keel_mpi)
  install(TARGETS keel_mpi EXPORT keel)
  list(APPEND packages keel-mpi)
endif()
install(DIRECTORY include/keel TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(KEEL_BUILD_TOOLS)
  install(TARGETS keel_cli)
  install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
  install(DIRECTORY docs examples TYPE DOC PATTERN *.awk EXCLUDE)
endif()

install(EXPORT keel NAMESPACE keel:: FILE keel-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(keel-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/keel-config.cmake cmake/keel-dependencies.cmake ${keel_BINARY_DIR}/keel-config-version.cmake
  DESTINATION ${package_folder})

# Paths relative to the file itself, so that `cmake --install --prefix` and a moved tree both work.
file(RELATIVE_PATH pc_libdir_to_includedir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(package ${packages})
  configure_file(cmake/${package}.pc.in ${package}.pc @ONLY)
  install(FILES ${keel_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
