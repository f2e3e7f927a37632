file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# It has, and exports, every public function, since plug-ins call them.
add_executable(tutti_command ${sources} $<TARGET_OBJECTS:tutti_objects>)
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti ENABLE_EXPORTS ON C_VISIBILITY_PRESET hidden)
target_include_directories(tutti_command PRIVATE .)
target_compile_options(tutti_command PRIVATE ${strict_warnings})
target_link_libraries(tutti_command PRIVATE tutti_internal)
