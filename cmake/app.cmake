# libkeel-app, shared as keel::app and static as keel::app_static.
file(GLOB sources CONFIGURE_DEPENDS ${keel_SOURCE_DIR}/src/app/*.c)
add_library(keel_app_objects OBJECT ${sources})
keel_configure(keel_app_objects)
target_link_libraries(keel_app_objects PRIVATE ZLIB::ZLIB Jansson::Jansson)

add_library(keel_app_shared SHARED $<TARGET_OBJECTS:keel_app_objects>)
target_link_libraries(keel_app_shared PUBLIC keel::keel PRIVATE keel_base_archive)
set_target_properties(keel_app_shared PROPERTIES
  EXPORT_NAME app VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)

add_library(keel_app_static STATIC $<TARGET_OBJECTS:keel_app_objects>)
target_link_libraries(keel_app_static PUBLIC keel::static)
set_target_properties(keel_app_static PROPERTIES EXPORT_NAME app_static)

foreach(target keel_app_shared keel_app_static)
  keel_configure(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME keel-app)
endforeach()
add_library(keel::app ALIAS keel_app_shared)
add_library(keel::app_static ALIAS keel_app_static)
