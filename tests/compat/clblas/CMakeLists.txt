# It links as a program of clBLAS's would, and watches the OpenCL calls of the libraries beneath it.
if(TARGET tutti_clblas)
  add_executable(compat.clblas.gemm cases.c rig.c)
  set_target_properties(compat.clblas.gemm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                                         ENABLE_EXPORTS ON)
  target_link_libraries(compat.clblas.gemm PRIVATE tutti_clblas Threads::Threads ${CMOCKA_LIBRARY} ${CMAKE_DL_LIBS} m)
  target_include_directories(compat.clblas.gemm PRIVATE ../..)
  add_test(NAME compat.clblas.gemm COMMAND compat.clblas.gemm)
  set_tests_properties(compat.clblas.gemm PROPERTIES ${test_properties})
endif()
