# Checks of the project as a whole, which one plain build is enough for.
if(KEEL_BUILD_TOOLS AND NOT KEEL_SANITIZE)
  file(GLOB scripts CONFIGURE_DEPENDS project/*.sh)
  foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    add_test(NAME project/${name} COMMAND bash ${script} ${keel_SOURCE_DIR} ${keel_BINARY_DIR})
  endforeach()
endif()

if(TARGET test_cli_stored_runs)
  target_link_libraries(test_cli_stored_runs PRIVATE PkgConfig::keel_data)
  add_dependencies(test_cli_stored_runs keel_cli)
endif()

if(CMAKE_CROSSCOMPILING_EMULATOR)
  get_filename_component(libraries ${Jansson_LIBRARY} DIRECTORY)
  add_test(NAME project/static_predict COMMAND bash ${keel_SOURCE_DIR}/tests/project/cross/static_predict.sh
    ${keel_SOURCE_DIR} ${keel_BINARY_DIR} ${CMAKE_C_COMPILER} ${libraries} ${CMAKE_CROSSCOMPILING_EMULATOR})
endif()
