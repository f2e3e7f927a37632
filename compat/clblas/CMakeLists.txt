find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND)
  message(STATUS "No OpenCL headers: libclBLAS is left out (ocl-icd-opencl-dev has them)")
  return()
endif()

# In the build and once installed, it has a folder of its own, which no loader or compiler searches unasked.
set(folder tutti/clblas)
add_library(tutti_clblas SHARED check.c gemm.c setup.c split.c)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/clblas.map)
set_target_properties(
  tutti_clblas
  PROPERTIES OUTPUT_NAME clBLAS VERSION 2.12.0 SOVERSION 2 LINK_DEPENDS ${version_script}
             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${folder} INSTALL_RPATH $ORIGIN/../..
             BUILD_WITH_INSTALL_RPATH ON)
target_include_directories(tutti_clblas PUBLIC include)
target_compile_definitions(tutti_clblas PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_compile_options(tutti_clblas PRIVATE ${strict_warnings})
target_link_libraries(tutti_clblas PUBLIC OpenCL::OpenCL PRIVATE tutti Threads::Threads)
target_link_options(tutti_clblas PRIVATE LINKER:--version-script=${version_script})

install(TARGETS tutti_clblas LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${folder})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tutti-clblas.pc.in tutti-clblas.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tutti-clblas.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
