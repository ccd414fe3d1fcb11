# The settings of the tests on a GPU, and their runs under Oclgrind and on the mock of CUDA.
# PoCL keeps its own cache in the usual place, so that each build reuses what another has compiled.
set(cache KEEL_KERNEL_CACHE=${keel_BINARY_DIR}/kernels)

# CLBlast takes half a minute to compile on PoCL, so only one test uses it.
function(set_gpu_test name)
  set_tests_properties(${name} PROPERTIES
    LABELS gpu TIMEOUT 3600 ENVIRONMENT "${cache};${ARGN}" FIXTURES_SETUP kernels COST 1000)
endfunction()

set_gpu_test(gpu/device KEEL_CLBLAST=0 ASAN_OPTIONS=detect_leaks=0)
if(KEEL_SANITIZE)
  return()
endif()
set_gpu_test(gpu/table KEEL_CLBLAST=0)
set_gpu_test(gpu/recipes KEEL_CLBLAST=0)
set_gpu_test(gpu/templates)
set_tests_properties(gpu/nvrtc PROPERTIES
  LABELS gpu TIMEOUT 3600 ENVIRONMENT "${cache}" FIXTURES_REQUIRED kernels)

foreach(name table templates)
  add_test(NAME gpu/oclgrind-${name}
    COMMAND ${CMAKE_CURRENT_LIST_DIR}/under-oclgrind $<TARGET_FILE:test_gpu_${name}>)
  set_gpu_test(gpu/oclgrind-${name} KEEL_CLBLAST=0)
  set_tests_properties(gpu/oclgrind-${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

find_package(OpenCL QUIET)
if(OpenCL_FOUND AND TARGET keel_mpi)
  set(mocks ${keel_BINARY_DIR}/mock-cuda)
  file(GLOB sources CONFIGURE_DEPENDS support/mock_cuda/*.c)
  add_library(mock_cuda SHARED ${sources})
  keel_configure(mock_cuda)
  set_target_properties(mock_cuda PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${mocks})
  target_link_libraries(mock_cuda PRIVATE OpenCL::OpenCL MPI::MPI_C Threads::Threads)
  file(MAKE_DIRECTORY ${mocks})
  foreach(name libcuda.so.1 libnvrtc.so.13 libcublas.so.13 libnccl.so.2)
    file(CREATE_LINK libmock_cuda.so ${mocks}/${name} SYMBOLIC)
  endforeach()
  add_test(NAME gpu/mock-cuda COMMAND test_gpu_device)
  set_gpu_test(gpu/mock-cuda KEEL_TEST_DEVICE=cuda LD_LIBRARY_PATH=${mocks})
  if(TARGET test_gpu_ranks)
    set_gpu_test(gpu/ranks KEEL_CLBLAST=0)
    add_test(NAME gpu/mock-nccl COMMAND test_gpu_ranks)
    set_gpu_test(gpu/mock-nccl KEEL_TEST_DEVICE=cuda LD_LIBRARY_PATH=${mocks})
  endif()
endif()
