file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)

# Kernel source text is compiled at run time, so each such FILE is built in as the characters of FILE.inc.
file(GLOB_RECURSE kernel_texts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cuh *.cl)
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

# The installed command finds plug-ins from where it lies.
file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(device/plugin/search.c PROPERTIES COMPILE_DEFINITIONS
                                                              LIBRARIES_FROM_COMMAND="${libraries_from_command}")

# Every symbol, for the command and the tests. Never installed.
add_library(tutti_internal STATIC $<TARGET_OBJECTS:tutti_objects>)
target_include_directories(tutti_internal PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tutti_internal PUBLIC ${system_libraries})

add_library(tutti SHARED $<TARGET_OBJECTS:tutti_objects>)
set(version_script ${PROJECT_SOURCE_DIR}/cmake/tutti.map)
set_target_properties(tutti PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${version_script})
# The library's threads and fork handlers outlive any dlclose, so its code must stay mapped.
target_link_options(tutti PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete)

# An archive hides nothing. So the objects are first linked into one, whose inner names can be made local.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/tutti.o)
add_custom_command(
  OUTPUT ${merged}
  COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:tutti_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
  DEPENDS tutti_objects $<TARGET_OBJECTS:tutti_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(tutti_static STATIC ${merged})
set_target_properties(tutti_static PROPERTIES OUTPUT_NAME tutti EXPORT_NAME static LINKER_LANGUAGE C
                                              ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

foreach(library tutti tutti_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()

# The installed package's names, for a project that takes Tutti in with add_subdirectory.
add_library(tutti::tutti ALIAS tutti)
add_library(tutti::static ALIAS tutti_static)
