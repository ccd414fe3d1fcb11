# Adds libkeel-NAME, a library on top of libkeel: shared as keel::NAME, static as keel::NAME_static.
function(keel_add_client_library name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "" "SOURCES;LINKS")
  set(target keel_${name})
  add_library(${target}_objects OBJECT ${its_SOURCES})
  keel_configure(${target}_objects)
  target_link_libraries(${target}_objects PRIVATE ZLIB::ZLIB Jansson::Jansson ${its_LINKS})

  add_library(${target}_shared SHARED $<TARGET_OBJECTS:${target}_objects>)
  target_link_libraries(${target}_shared PUBLIC keel::keel PRIVATE keel_base_archive ${its_LINKS})
  set_target_properties(${target}_shared PROPERTIES
    EXPORT_NAME ${name} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
  # A sanitizer's own symbols stay undefined until the program is linked.
  if(NOT KEEL_SANITIZE)
    target_link_options(${target}_shared PRIVATE LINKER:--no-undefined)
  endif()

  add_library(${target}_static STATIC $<TARGET_OBJECTS:${target}_objects>)
  target_link_libraries(${target}_static PUBLIC keel::static PRIVATE ${its_LINKS})
  set_target_properties(${target}_static PROPERTIES EXPORT_NAME ${name}_static)

  foreach(kind shared static)
    keel_configure(${target}_${kind})
    set_target_properties(${target}_${kind} PROPERTIES OUTPUT_NAME keel-${name})
  endforeach()
  add_library(keel::${name} ALIAS ${target}_shared)
  add_library(keel::${name}_static ALIAS ${target}_static)
endfunction()
