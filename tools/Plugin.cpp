// What `mlir-opt --load-dialect-plugin` and `--load-pass-plugin` look for. Either flag gives the
// passes, and both may be given.
#include "Passes.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

static void registerPassesOnce() {
  [[maybe_unused]] static const bool once = (sluice::registerPassesAndPipelines(), true);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Sluice", SLUICE_VERSION, [](mlir::DialectRegistry *registry) {
            sluice::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Sluice", SLUICE_VERSION, registerPassesOnce};
}
