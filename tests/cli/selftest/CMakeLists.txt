# The device plug-in whose flaws `tutti selftest` must find.
add_library(faulty MODULE faulty.c faulty_streams.c faulty_vendor.c ../../doubles/core/meeting.c)
target_include_directories(faulty PRIVATE ../.. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(faulty PRIVATE Threads::Threads m)
target_compile_options(faulty PRIVATE ${strict_warnings})
set_target_properties(faulty PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden
                                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
