# The stand-ins have a libnccl.so.2 too.
set(libraries $<TARGET_FILE_DIR:tutti_nccl>:${doubles})

# These reach Tutti through libnccl.so.2. Each also has, and exports, all of Tutti, so that the library and the
# test's own support use one copy.
foreach(topic calls failures order threads)
  set(name compat.nccl.${topic})
  target_sources(${name} PRIVATE $<TARGET_OBJECTS:tutti_objects>)
  target_link_libraries(${name} PRIVATE tutti_nccl)
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(${name} cuda_doubles)
  add_test(NAME ${name}.card COMMAND ${name} card)
  set_tests_properties(${name}.card PROPERTIES ${test_properties})
  add_test(NAME ${name}.doubles COMMAND ${name} card)
  set_tests_properties(
    ${name}.doubles
    PROPERTIES TIMEOUT 600 ENVIRONMENT "DOUBLES=1;LD_LIBRARY_PATH=${libraries};TUTTI_CACHE_DIR=${doubles}/cache")
endforeach()
target_include_directories(compat.nccl.threads PRIVATE ${PROJECT_SOURCE_DIR}/compat/nccl)
target_link_libraries(helpers_compat_nccl PUBLIC tutti_nccl)
