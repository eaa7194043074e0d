find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
set(Python_EXECUTABLE ${Python_EXECUTABLE} PARENT_SCOPE)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# It holds no LLVM: the package runs the `sluice` command, and loads what that writes.
nanobind_add_module(_native NB_STATIC STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN sluice
  native/Buffer.cpp
  native/Call.cpp
  native/Contexts.cpp
  native/Dispatcher.cpp
  native/Framework.cpp
  native/Image.cpp
  native/Loans.cpp
  native/Module.cpp
  native/NumPy.cpp)
target_link_libraries(_native PRIVATE sluice_loader sluice_runtime Python::NumPy)
# Debian links its own, older NumPy into Python's folder of headers.
target_include_directories(_native SYSTEM BEFORE PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_definitions(_native PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
target_compile_options(_native PRIVATE -O2)
target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _native DESTINATION sluice)
  install(TARGETS sluice sluice-opt DESTINATION sluice/bin)
  return()
endif()

# With this folder on PYTHONPATH, the package runs from its sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/sluice)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sluice sluice/*)
list(REMOVE_ITEM parts __pycache__)
foreach(part IN LISTS parts)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sluice/${part} ${package}/${part} SYMBOLIC)
endforeach()
