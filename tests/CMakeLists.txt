find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_LIBRARY)
  message(STATUS "No cmocka: the tests are left out (`make test` installs it)")
  return()
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tutti_internal ${CMOCKA_LIBRARY})

function(name_test file result)
  string(REGEX REPLACE "test_([^/]*)\\.[a-z]+$" "\\1" name ${file})
  string(REPLACE / . name ${name})
  set(${result} ${name} PARENT_SCOPE)
endfunction()

# A test that exits with 77 was skipped.
set(test_properties SKIP_RETURN_CODE 77 TIMEOUT 600)

# Kernels compile slowly, so all tests share them, and keep them out of the user's home.
set(environment XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache)
# PoCL's LLVM replaces a thread's signal stack, which AddressSanitizer would then free as its own.
set(leaks suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt:print_suppressions=0)
list(APPEND test_properties ENVIRONMENT "${environment}\;LSAN_OPTIONS=${leaks}:use_sigaltstack=0")
set_source_files_properties(device/kernel/rig.c PROPERTIES COMPILE_DEFINITIONS
                                                           TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")

# The C tests that run under ThreadSanitizer too. They are chosen by name below, and must not fork ranks.
add_custom_target(threaded_tests)

# FOLDER/test_NAME.c is the test FOLDER.NAME. The other C files of its folder are its helpers.
file(GLOB_RECURSE tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(folder ${source} DIRECTORY)
  name_test(${source} name)
  string(REPLACE / _ helpers helpers_${folder})
  file(GLOB helper_sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER helper_sources EXCLUDE REGEX "/test_[^/]*$")
  if(helper_sources AND NOT TARGET ${helpers})
    add_library(${helpers} STATIC ${helper_sources})
    target_link_libraries(${helpers} PUBLIC test_support)
  endif()
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${helpers}> test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ${test_properties})
  if(name MATCHES "threads|stream|queue|registry")
    set_tests_properties(${name} PROPERTIES LABELS threaded)
    add_dependencies(threaded_tests ${name})
  endif()
endforeach()

# FOLDER/test_NAME.sh and FOLDER/test_NAME.py are tests too. Their argument is the build directory.
set(interpreter.sh bash)
set(interpreter.py python3 -B)
file(GLOB_RECURSE scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS test_*.sh test_*.py)
foreach(script ${scripts})
  get_filename_component(extension ${script} LAST_EXT)
  name_test(${script} name)
  add_test(NAME ${name} COMMAND ${interpreter${extension}} ${CMAKE_CURRENT_SOURCE_DIR}/${script}
                                ${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES ${test_properties})
endforeach()

# These also run on stand-ins for NVIDIA's libraries, as FOLDER.NAME.doubles.
file(GLOB double_sources CONFIGURE_DEPENDS doubles/*.c)
add_library(cuda_doubles MODULE ${double_sources} doubles/core/meeting.c support/reference.c)
target_include_directories(cuda_doubles PRIVATE . ../src ../include)
target_link_libraries(cuda_doubles PRIVATE tutti_internal)
set(doubles ${CMAKE_CURRENT_BINARY_DIR}/doubles)
set_target_properties(cuda_doubles PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${doubles})
file(MAKE_DIRECTORY ${doubles})
foreach(name libcuda.so.1 libnvrtc.so.13 libnccl.so.2)
  file(CREATE_LINK libcuda_doubles.so ${doubles}/${name} SYMBOLIC)
endforeach()
foreach(name comm.cuda_cancel comm.cuda_guests comm.cuda_outbox comm.cuda_peers comm.cuda_vendor comm.cuda_vendor_faults dsm.cuda)
  add_dependencies(${name} cuda_doubles)
  add_test(NAME ${name}.doubles COMMAND ${name})
  set_tests_properties(
    ${name}.doubles
    PROPERTIES TIMEOUT 600 ENVIRONMENT "DOUBLES=1;LD_LIBRARY_PATH=${doubles};NCCL_HOME=;TUTTI_CACHE_DIR=${doubles}/cache")
endforeach()

add_subdirectory(cli/selftest)
add_subdirectory(compat/clblas)
add_subdirectory(compat/nccl)
add_subdirectory(doubles)
