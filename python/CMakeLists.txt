if(SKBUILD)
  set(need REQUIRED)
endif()
find_package(Python 3.11 ${need} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "No headers of Python 3.11 or later: the Python package is left out")
  return()
endif()

if(Python_SOABI MATCHES "^(cpython-[0-9]+t|pypy|graalpy)")
  if(SKBUILD)
    message(FATAL_ERROR "The package needs CPython with the GIL, but this Python is ${Python_SOABI}")
  endif()
  message(STATUS "${Python_SOABI} has no stable interface: the Python package is left out")
  return()
endif()

# With PYTHONPATH=BUILD/python the package works uninstalled. Its bin and lib are where a wheel has them.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tutti)
configure_file(build_tree.py.in ${package}/__init__.py @ONLY)
foreach(folder bin lib)
  file(CREATE_LINK ../../${folder} ${package}/${folder} SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(tutti_python MODULE ${sources})
set_target_properties(tutti_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
target_compile_options(tutti_python PRIVATE ${strict_warnings} -fno-plt)
target_link_libraries(tutti_python PRIVATE tutti Python::Module Threads::Threads)

if(SKBUILD)
  install(TARGETS tutti_python DESTINATION .)
endif()
