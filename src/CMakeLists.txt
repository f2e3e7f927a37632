file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(tutti_objects OBJECT ${sources})
set_target_properties(tutti_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tutti_objects PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_options(tutti_objects PRIVATE ${strict_warnings} -fno-semantic-interposition)

# Every symbol, for the command and the tests. Never installed.
add_library(tutti_internal STATIC $<TARGET_OBJECTS:tutti_objects>)
target_include_directories(tutti_internal PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tutti_internal PUBLIC ${system_libraries})

add_library(tutti SHARED $<TARGET_OBJECTS:tutti_objects>)
set_target_properties(tutti PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(tutti INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tutti PRIVATE ${system_libraries})
