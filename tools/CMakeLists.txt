add_executable(sluice-opt sluice-opt.cpp)
target_link_libraries(sluice-opt PRIVATE sluice_compiler)

add_executable(sluice sluice/Commands.cpp sluice/Inputs.cpp sluice/Main.cpp sluice/Outputs.cpp)
target_link_libraries(sluice PRIVATE sluice_compiler)
set_property(SOURCE sluice/Main.cpp PROPERTY COMPILE_DEFINITIONS SLUICE_VERSION="${PROJECT_VERSION}")
