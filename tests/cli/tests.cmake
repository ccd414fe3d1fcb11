# What the tests of keel devices and keel watch need: a stand-in for NVML, and a command to watch.
set(mocks ${keel_BINARY_DIR}/mock-nvml)
add_library(mock_nvml SHARED support/mock_nvml/driver.c)
keel_configure(mock_nvml)
set_target_properties(mock_nvml PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${mocks})
target_include_directories(mock_nvml PRIVATE ${keel_SOURCE_DIR}/cli)
target_link_libraries(mock_nvml PRIVATE Jansson::Jansson)
file(MAKE_DIRECTORY ${mocks})
foreach(name libnvidia-ml.so.1 libcuda.so.1)
  file(CREATE_LINK libmock_nvml.so ${mocks}/${name} SYMBOLIC)
endforeach()

add_executable(subject support/subject/main.c)
keel_configure(subject)

target_sources(test_cli_watch_notices PRIVATE ${keel_SOURCE_DIR}/cli/watch/notice.c)
target_include_directories(test_cli_watch_notices PRIVATE ${keel_SOURCE_DIR}/cli)
target_sources(test_cli_watch_samples PRIVATE ${keel_SOURCE_DIR}/cli/devices/processes.c)
target_include_directories(test_cli_watch_samples PRIVATE ${keel_SOURCE_DIR}/cli)

target_sources(test_cli_table_folds PRIVATE
  ${keel_SOURCE_DIR}/cli/recipes/table_folds.c ${keel_SOURCE_DIR}/cli/recipes/recipes.c)
target_include_directories(test_cli_table_folds PRIVATE ${keel_SOURCE_DIR}/cli)
target_link_libraries(test_cli_table_folds PRIVATE keel::app_static keel::data_static)

foreach(name devices watch watch_notices watch_samples)
  add_dependencies(test_cli_${name} keel_cli mock_nvml subject)
endforeach()

target_link_libraries(test_cli_app PRIVATE keel::app_static)
target_link_libraries(test_cli_command PRIVATE keel::app_static)
target_link_libraries(test_cli_summary PRIVATE keel::app_static)
