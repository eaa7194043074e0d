#include "Passes.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"

int main(int argc, char **argv) {
  sluice::registerPassesAndPipelines();
  // The upstream passes that the pipelines use, and their kin.
  mlir::registerTransformsPasses();
  mlir::registerLinalgPasses();
  mlir::memref::registerMemRefPasses();
  mlir::registerConvertToLLVMPass();
  mlir::registerLowerAffinePass();
  mlir::registerReconcileUnrealizedCastsPass();
  mlir::registerSCFToControlFlowPass();

  mlir::DialectRegistry registry;
  sluice::registerDialects(registry);
  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Sluice's pass driver\n", registry);
  // The driver empties its output at once, and deletes it if a pass fails.
  if (llvm::sys::fs::is_regular_file(output) &&
      llvm::sys::fs::equivalent(output, input == "-" ? "/dev/stdin" : input)) {
    llvm::errs() << "error: " << output
                 << " is the input, and would be lost; write to another file\n";
    return 1;
  }
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
}
