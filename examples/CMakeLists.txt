function(add_example name)
  add_executable(${name} ${name}.c)
  target_compile_options(${name} PRIVATE ${strict_warnings})
  target_link_libraries(${name} PRIVATE tutti ${ARGN})
  # An example finds its kernel beside itself.
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cl)
    configure_file(${name}.cl ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}.cl COPYONLY)
  endif()
endfunction()

add_example(allreduce)
add_example(survive)
foreach(name devices dot sendrecv transpose two_comms vecadd work_queue)
  add_example(${name})
endforeach()

# A device plug-in. It lies where Tutti looks only when TUTTI_DEVICE_PLUGINS says so.
add_library(pretend MODULE pretend.c)
set_target_properties(pretend PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(pretend PRIVATE ${strict_warnings})
target_include_directories(pretend PRIVATE ${PROJECT_SOURCE_DIR}/include)

# The lessons' own commands build these; here they only meet the warnings and the linter.
file(GLOB course CONFIGURE_DEPENDS course/*.c)
add_library(course OBJECT ${course})
target_compile_options(course PRIVATE ${strict_warnings})
target_link_libraries(course PRIVATE tutti)

find_package(PNG QUIET)
if(PNG_FOUND)
  foreach(name filter heat julia raytrace)
    add_example(${name} PNG::PNG m)
  endforeach()
else()
  message(STATUS "No libpng: the examples that draw are left out (`make test` installs it)")
endif()

if(TARGET tutti_clblas)
  add_example(three_gpus tutti_clblas)
endif()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_example(train ZLIB::ZLIB m)
else()
  message(STATUS "No zlib: the training example is left out (`make demo` installs it)")
endif()
