// lld's link-time optimiser, which Sluice never runs, refers to Polly. Debian ships no static Polly
// with LLVM, so a static build links this plugin of no passes in its place.
#include "llvm/Plugins/PassPlugin.h"

llvm::PassPluginLibraryInfo getPollyPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "Polly", "absent", [](llvm::PassBuilder &) {}};
}
