# In the build and once installed, it has a folder of its own, which no loader or compiler searches unasked.
set(folder tutti/nccl)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tutti_nccl SHARED ${sources})
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/nccl.map)
set_target_properties(
  tutti_nccl
  PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LINK_DEPENDS ${version_script}
             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${folder} INSTALL_RPATH $ORIGIN/../..
             BUILD_WITH_INSTALL_RPATH ON)
target_include_directories(tutti_nccl PUBLIC include)
target_compile_definitions(tutti_nccl PUBLIC TUTTI_NCCL_NO_CUDA)
target_compile_options(tutti_nccl PRIVATE ${strict_warnings})
target_link_libraries(tutti_nccl PRIVATE tutti Threads::Threads ${CMAKE_DL_LIBS})
# A non-blocking communicator's thread may outlive a dlclose.
target_link_options(tutti_nccl PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete)

# `tutti run --nccl` finds it from the command's own place.
file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(${PROJECT_SOURCE_DIR}/cli/launcher/drop_in.c TARGET_DIRECTORY tutti_command
                            PROPERTIES COMPILE_DEFINITIONS LIBDIR_FROM_BINDIR="${libdir_from_bindir}")

install(TARGETS tutti_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${folder})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tutti-nccl.pc.in tutti-nccl.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tutti-nccl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
