function(add_example name)
  add_executable(${name} ${name}.c)
  target_compile_options(${name} PRIVATE ${strict_warnings})
  target_link_libraries(${name} PRIVATE tutti ${ARGN})
endfunction()

add_example(allreduce)
add_example(survive)

if(TARGET tutti_clblas)
  add_example(three_gpus tutti_clblas)
endif()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  add_example(train ZLIB::ZLIB m)
else()
  message(STATUS "No zlib: the training example is left out (`make demo` installs it)")
endif()
