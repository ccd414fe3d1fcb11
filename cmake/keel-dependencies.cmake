# The libraries that keel links, for its own build and for find_package(keel).

# Few systems install a CMake package for these. Each that is missing is added to keel_missing.
function(keel_find_library target header library)
  string(REGEX REPLACE "::.*" "" name ${target})
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${library})
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    set(keel_missing ${keel_missing} lib${library} PARENT_SCOPE)
  elseif(NOT TARGET ${target})
    add_library(${target} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()

set(keel_missing "")
keel_find_library(Jansson::Jansson jansson.h jansson)
keel_find_library(PCRE2::8BIT pcre2.h pcre2-8)
keel_find_library(Utf8proc::Utf8proc utf8proc.h utf8proc)

# What libkeel-data links besides, by the names of pkg-config.
set(keel_data_packages libpng libjpeg libwebpdemux libwebp libzip expat uchardet nettle libcurl)
