file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

add_executable(tutti_command ${sources})
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti)
target_include_directories(tutti_command PRIVATE .)
target_compile_options(tutti_command PRIVATE ${strict_warnings})
target_link_libraries(tutti_command PRIVATE tutti_internal)
