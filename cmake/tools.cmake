# The programs. keel and keel-bench link the static library, so they run from any folder.
find_package(SQLite3 REQUIRED)

# All of the command but its main function, which lets the fuzz targets call its parsers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/cli/*.c)
list(FILTER sources EXCLUDE REGEX "/cli/main[.]c$")
add_library(keel_commands OBJECT ${sources})
keel_configure(keel_commands)
target_include_directories(keel_commands PUBLIC ${keel_SOURCE_DIR}/cli)
target_link_libraries(keel_commands PUBLIC keel::app_static keel::data_static
  ZLIB::ZLIB Jansson::Jansson PCRE2::8BIT Utf8proc::Utf8proc PkgConfig::keel_data SQLite::SQLite3)

add_executable(keel_cli ${keel_SOURCE_DIR}/cli/main.c)
keel_configure(keel_cli)
# Under a launcher they load libkeel-mpi, which these paths lead to.
file(RELATIVE_PATH bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(keel_cli PROPERTIES
  OUTPUT_NAME keel BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN/${bindir_to_libdir})
target_link_libraries(keel_cli PRIVATE keel_commands)

file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/bench/*.c)
add_executable(keel-bench ${sources})
keel_configure(keel-bench)
set_target_properties(keel-bench PROPERTIES BUILD_RPATH $ORIGIN)
target_link_libraries(keel-bench PRIVATE keel::app_static keel::data_static)

file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/examples/*.c)
if(NOT TARGET keel_mpi)
  list(FILTER sources EXCLUDE REGEX "/ranks.c$")
endif()
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  keel_configure(example_${name})
  target_link_libraries(example_${name} PRIVATE keel::app keel::data $<TARGET_NAME_IF_EXISTS:keel_mpi> m)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${keel_BINARY_DIR}/examples)
endforeach()
