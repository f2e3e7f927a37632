# Runs last when the package is installed into a wheel, which can hold no links, and would get a copy for each.
set(lib $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib)

# The real file takes the name that the loader asks for.
file(GLOB_RECURSE names ${lib}/*.so.*)
foreach(name ${names})
  if(IS_SYMLINK ${name})
    get_filename_component(real ${name} REALPATH)
    file(RENAME ${real} ${name})
  endif()
endforeach()

# The linker's name becomes a script, which leads to that file.
file(GLOB_RECURSE names ${lib}/*.so)
foreach(name ${names})
  if(IS_SYMLINK ${name})
    file(READ_SYMLINK ${name} target)
    file(REMOVE ${name})
    file(WRITE ${name} "INPUT(${target})\n")
  endif()
endforeach()

# A program that linked the archive would hold a second Tutti. CMake's package names it, and the former file.
file(REMOVE_RECURSE ${lib}/libtutti.a ${lib}/cmake)
