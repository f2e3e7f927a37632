# Doubles of Cambricon's and Huawei's SDKs, laid out under tests/sdk/NAME in the build tree as the real ones are.
file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
add_library(sdk_core SHARED ${core_sources} ../support/reference.c)
target_include_directories(sdk_core PUBLIC . PRIVATE .. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(sdk_core PRIVATE Threads::Threads m)
target_compile_options(sdk_core PRIVATE ${strict_warnings})
set(sdks ${PROJECT_BINARY_DIR}/tests/sdk)
set_target_properties(sdk_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${sdks})

function(add_sdk_library sdk library source)
  add_library(${sdk}.${library} SHARED ${source})
  target_include_directories(${sdk}.${library} PUBLIC ${sdks}/${sdk}/include
                                               PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${sdk}.${library} PUBLIC sdk_core ${ARGN})
  target_compile_options(${sdk}.${library} PRIVATE ${strict_warnings})
  set_target_properties(${sdk}.${library} PROPERTIES OUTPUT_NAME ${library}
                                                     LIBRARY_OUTPUT_DIRECTORY ${sdks}/${sdk}/lib64)
endfunction()

# The headers of VENDOR-VARIANT start by defining DOUBLE_VENDOR_VARIANT.
function(copy_sdk_headers sdk vendor)
  string(MAKE_C_IDENTIFIER DOUBLE_${sdk} variant)
  string(TOUPPER ${variant} variant)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${vendor}/include)
  file(GLOB_RECURSE headers RELATIVE ${folder} CONFIGURE_DEPENDS ${folder}/*.h)
  foreach(header ${headers})
    file(READ ${folder}/${header} text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${header})
    file(CONFIGURE OUTPUT ${sdks}/${sdk}/include/${header} CONTENT "#define @variant@\n@text@" @ONLY)
  endforeach()
endfunction()

foreach(sdk neuware neuware-older)
  copy_sdk_headers(${sdk} neuware)
  add_sdk_library(${sdk} cnrt neuware/cnrt.c)
  add_sdk_library(${sdk} cncl neuware/cncl.c ${sdk}.cnrt)
  tutti_add_mlu_plugin(${sdk}.plugin ${sdks}/${sdk} ${sdks}/${sdk}/plugin)
  add_dependencies(${sdk}.plugin ${sdk}.cncl)
endforeach()

foreach(sdk ascend ascend-older ascend-newer)
  copy_sdk_headers(${sdk} ascend)
  add_sdk_library(${sdk} ascendcl ascend/acl.c)
  add_sdk_library(${sdk} hccl ascend/hccl.c ${sdk}.ascendcl)
  tutti_add_ascend_plugin(${sdk}.plugin ${sdks}/${sdk} ${sdks}/${sdk}/plugin)
  add_dependencies(${sdk}.plugin ${sdk}.hccl)
endforeach()

target_link_libraries(sdk.strictness PRIVATE neuware.cncl ascend.hccl)
