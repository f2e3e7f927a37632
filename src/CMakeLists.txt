file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)

# Kernel source text is compiled at run time, so FILE.cuh is built in as the characters of FILE.cuh.inc.
file(GLOB_RECURSE kernel_texts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cuh)
foreach(text ${kernel_texts})
  file(READ ${text} characters HEX)
  string(REGEX REPLACE "(..)" "0x\\1," characters ${characters})
  file(CONFIGURE OUTPUT ${text}.inc CONTENT "${characters}0\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${text})
endforeach()

add_library(tutti_objects OBJECT ${sources})
set_target_properties(tutti_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tutti_objects PRIVATE . ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(tutti_objects PRIVATE ${strict_warnings} -fno-semantic-interposition)

# Every symbol, for the command and the tests. Never installed.
add_library(tutti_internal STATIC $<TARGET_OBJECTS:tutti_objects>)
target_include_directories(tutti_internal PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tutti_internal PUBLIC ${system_libraries})

add_library(tutti SHARED $<TARGET_OBJECTS:tutti_objects>)
set_target_properties(tutti PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(tutti INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tutti PRIVATE ${system_libraries})
