# Functions that build the plug-ins against an SDK, as FOLDER/mlu.so and FOLDER/ascend.so. They install nothing.
#   tutti_add_mlu_plugin(TARGET SDK FOLDER)
#   tutti_add_ascend_plugin(TARGET SDK FOLDER)

# From the environment, unless CMake was told; one that is set after the first configuration counts too. OFF is none.
foreach(variable NEUWARE_HOME ASCEND_HOME_PATH)
  if("${${variable}}" STREQUAL "")
    set(${variable} "$ENV{${variable}}" CACHE PATH "The SDK of a device's plug-in" FORCE)
  endif()
endforeach()

# HCCL's headers are C++.
if(ASCEND_HOME_PATH OR TUTTI_TESTS)
  include(CheckLanguage)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
  endif()
endif()

# Defines MACRO for TARGET, and as a variable, if CODE compiles. The answer lasts as long as the SDK's headers.
function(tutti_plugin_probe target macro extension code)
  get_target_property(sdk ${target} TUTTI_SDK)
  file(GLOB headers ${sdk}/include/cn[rc][tl].h ${sdk}/include/acl/acl_rt.h ${sdk}/include/hccl/hccl.h)
  set(key "${code}")
  foreach(header ${headers})
    file(MD5 ${header} digest)
    string(APPEND key ${digest})
  endforeach()
  string(MD5 key "${key}")
  if(NOT DEFINED tutti_probe_${key})
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(probe ${CMAKE_CURRENT_BINARY_DIR}/probes/${target}.${macro})
    file(WRITE ${probe}.${extension} "${code}\n")
    try_compile(tutti_probe_${key} ${CMAKE_CURRENT_BINARY_DIR}/probes ${probe}.${extension}
                CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${sdk}/include;${here};${here}/../include" OUTPUT_VARIABLE log)
    file(WRITE ${probe}.log "${log}")
  endif()
  if(tutti_probe_${key})
    target_compile_definitions(${target} PRIVATE ${macro})
  endif()
  set(${macro} ${tutti_probe_${key}} PARENT_SCOPE)
endfunction()

# Whether HEADER declares NAME, be it a function, an enumerator or a macro.
function(tutti_plugin_probe_name target macro header name)
  tutti_plugin_probe(${target} ${macro} c "#include <${header}>\nvoid probe(void) { (void)${name}; }")
endfunction()

# The part for the vendor's library is left out, rather than the plug-in, if it does not compile with this SDK.
function(tutti_plugin_add_vendor target macro title source)
  get_filename_component(extension ${source} LAST_EXT)
  string(SUBSTRING ${extension} 1 -1 extension)
  file(MD5 ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source} digest)
  tutti_plugin_probe(${target} ${macro} ${extension} "#include \"${source}\" /* ${digest} */")
  if(${macro})
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source})
  else()
    message(STATUS "${target} goes without ${title}, whose header is missing or too old "
                   "(see ${CMAKE_CURRENT_BINARY_DIR}/probes)")
  endif()
endfunction()

# CMake ends a search path that installing would change with an empty entry, which is the working directory.
function(tutti_plugin_begin target kind sdk folder runtime)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${target} MODULE ${here}/${kind}/${kind}.c ${here}/support.c)
  set_target_properties(
    ${target}
    PROPERTIES TUTTI_SDK ${sdk}
               PREFIX ""
               OUTPUT_NAME ${kind}
               LIBRARY_OUTPUT_DIRECTORY ${folder}
               C_VISIBILITY_PRESET hidden
               CXX_VISIBILITY_PRESET hidden
               BUILD_WITH_INSTALL_RPATH ON
               INSTALL_RPATH ${sdk}/lib64)
  target_include_directories(${target} PRIVATE ${here} ${here}/../include)
  target_include_directories(${target} SYSTEM PRIVATE ${sdk}/include)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE SDK_LIBRARIES="${sdk}/lib64")
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${strict_warnings}>"
                                           "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
  target_link_directories(${target} PRIVATE ${sdk}/lib64)
  target_link_libraries(${target} PRIVATE -l${runtime} ${CMAKE_DL_LIBS})
endfunction()

function(tutti_add_mlu_plugin target sdk folder)
  tutti_plugin_begin(${target} mlu ${sdk} ${folder} cnrt)
  tutti_plugin_probe_name(${target} HAVE_CNRT_SUCCESS cnrt.h cnrtSuccess)
  tutti_plugin_probe_name(${target} HAVE_CNRT_DIRECTIONS cnrt.h cnrtMemcpyHostToDev)
  tutti_plugin_probe_name(${target} HAVE_CNRT_COPY_V2 cnrt.h cnrtMemcpyAsync_V2)
  tutti_plugin_probe_name(${target} HAVE_CNRT_BUSY cnrt.h cnrtErrorBusy)
  tutti_plugin_probe_name(${target} HAVE_CNRT_BUS_ID cnrt.h cnrtDeviceGetPCIBusId)
  tutti_plugin_probe_name(${target} HAVE_CNRT_VERSION cnrt.h cnrtGetLibVersion)
  tutti_plugin_add_vendor(${target} HAVE_CNCL CNCL mlu/cncl.c)
endfunction()

function(tutti_add_ascend_plugin target sdk folder)
  tutti_plugin_begin(${target} ascend ${sdk} ${folder} ascendcl)
  tutti_plugin_probe(${target} HAVE_ACL_STREAM_QUERY c
                     "#include <acl/acl.h>\nvoid probe(void) { (void)aclrtStreamQuery; }")
  if(CMAKE_CXX_COMPILER_LOADED AND HAVE_ACL_STREAM_QUERY)
    tutti_plugin_add_vendor(${target} HAVE_HCCL HCCL ascend/hccl.cpp)
  else()
    message(STATUS "${target} goes without HCCL, which needs a C++ compiler and aclrtStreamQuery")
  endif()
endfunction()
