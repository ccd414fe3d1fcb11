# `cpack --config build/CPackConfig.cmake -B build` makes one Debian package of all that installs.
set(KEEL_MAINTAINER "The keel maintainers" CACHE STRING "The package's maintainer, as NAME <ADDRESS>")

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES /\\.git ^${keel_SOURCE_DIR}/build/ ^${keel_SOURCE_DIR}/runs/)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT ${KEEL_MAINTAINER})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "deep-learning training library and command line in C")
set(CPACK_PACKAGE_DESCRIPTION "\
keel trains neural networks without Python, from the command line or inside a
program, on processors and through CUDA or OpenCL.

This package has the command, the shared and static libraries, the headers
and the manual.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${keel_SOURCE_DIR}/cmake/debian.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# debian.cmake adds what is linked. libcurl needs certificates, OpenCL's libraries are loaded when
# they are needed, and pkg-config and find_package look for the -dev packages.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "ocl-icd-libopencl1 | libopencl1, opencl-icd, libclblast1, zlib1g-dev, libjansson-dev, libpcre2-dev, \
libutf8proc-dev, libpng-dev, libjpeg-dev, libwebp-dev, libzip-dev, libexpat1-dev, libuchardet-dev, \
nettle-dev, libcurl4-openssl-dev")
include(CPack)
