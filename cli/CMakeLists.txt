file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# The rows of embedded_files.
file(GLOB data_files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS show/*.css show/*.html show/*.js
     topologies/*.json)
foreach(file ${data_files})
  file(READ ${file} characters HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" characters ${characters})
  string(APPEND rows "{\"${file}\", \"${characters}\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
file(CONFIGURE OUTPUT embedded.inc CONTENT "${rows}")

# It has, and exports, every public function, since plug-ins call them.
add_executable(tutti_command ${sources} $<TARGET_OBJECTS:tutti_objects>)
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti ENABLE_EXPORTS ON C_VISIBILITY_PRESET hidden)
target_include_directories(tutti_command PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(tutti_command PRIVATE ${strict_warnings})
target_link_libraries(tutti_command PRIVATE tutti_internal)
