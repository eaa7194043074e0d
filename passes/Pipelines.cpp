#include "Gradient/GradientOpInterface.h"
#include "Passes.h"
#include "Rows/RowOpInterface.h"

#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace sluice {
namespace {

#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"

struct PipelineFlags : PassPipelineOptions<PipelineFlags> {
  PipelineOptions options() const {
    return {{shapes.begin(), shapes.end()},
            {gradients.begin(), gradients.end()},
            skipBadIds,
            plain,
            {vectorBits, tune},
            {},
            /*explain=*/false,
            gpu,
            padding,
            int8,
            byteDots};
  }

  ListOption<std::string> shapes{*this, "shapes", llvm::cl::desc("NAME=DIMS for arguments")};
  ListOption<std::string> gradients{*this, "grad", llvm::cl::desc("Arguments to differentiate by")};
  Option<bool> skipBadIds{*this, "skip-bad-ids", llvm::cl::desc("Take a bad id for padding")};
  Option<bool> plain{*this, "plain", llvm::cl::desc("No fusion and no schedules")};
  Option<bool> gpu{*this, "gpu", llvm::cl::desc("Prepare for the CUDA backend")};
  Option<std::string> padding{*this, "padding", llvm::cl::desc("The input that is 0 at padding")};
  Option<bool> int8{*this, "int8", llvm::cl::desc("Take weights in 8 bits")};
  Option<bool> byteDots{*this, "byte-dots", llvm::cl::desc("Use VNNI, or Arm's dot products")};
  Option<int64_t> vectorBits{*this, "vector-bits", llvm::cl::desc("128, 256 or 512"),
                             llvm::cl::init(256)};
  Option<std::string> tune{*this, "tune", llvm::cl::desc("LLVM's name of the CPU to tune for"),
                           llvm::cl::init("generic")};
};

void addLoweringToBranches(OpPassManager &pm) {
  pm.addPass(createExpandNibblesPass());
  pm.addPass(createExpandSlotsPass());
  pm.addPass(createExpandHalvesPass());
  pm.addPass(createExpandMathPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createCSEPass());
  pm.addPass(createSCFToControlFlowPass());
}

void addConversionToLlvm(OpPassManager &pm) {
  pm.addPass(createLowerChecksPass());
  pm.addPass(createConvertToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

} // namespace

void buildLinalgPipeline(OpPassManager &pm, const PipelineOptions &options) {
  // The inliner's own canonicalization would fold ops away before their shapes are checked.
  pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  bool bindsWeights = !options.isForGpu && options.gradients.empty();
  pm.addPass(createCheckGraphPass({options.skipBadIds, bindsWeights || options.quantizesWeights}));
  // Unknown names are skipped for now: they may be incoming gradients, which differentiation adds
  // as arguments later.
  pm.addPass(createSpecializePass({options.shapes, /*skipUnknown=*/!options.gradients.empty()}));
  OpPassManager &graph = pm.nest<func::FuncOp>();
  graph.addPass(createNormalizePass());
  graph.addPass(createDefineArithmeticPass());
  graph.addPass(createCheckShapesPass());
  graph.addPass(createCanonicalizerPass());
  graph.addPass(createFindGathersPass());
  graph.addPass(createFindSoftmaxPass({.masks = !options.plain}));
  graph.addPass(createFindTrianglesPass());
  graph.addPass(createFindReductionsPass());
  graph.addPass(createFindNormsPass());
  graph.addPass(createFindAttentionPass());
  if (!options.gradients.empty()) {
    pm.addPass(createDifferentiatePass({options.gradients}));
    pm.addPass(createSpecializePass({options.shapes}));
    pm.addNestedPass<func::FuncOp>(createCanonicalizerPass());
  }
  OpPassManager &parts = pm.nest<func::FuncOp>();
  if (!options.padding.empty())
    parts.addPass(createDropPaddingPass({options.padding}));
  bool tiles = !options.plain && !options.isForGpu;
  if (!options.plain || options.quantizesWeights)
    parts.addPass(createRaiseProductsPass({tiles}));
  if (!options.plain)
    parts.addPass(createShareSamplesPass());
  if (options.quantizesWeights)
    parts.addPass(createQuantizeWeightsPass({bindsWeights}));
  if (options.quantizesWeights && options.plain)
    parts.addPass(createProductsToLoopsPass());
  parts.addPass(createDecomposePass({tiles, !options.plain && options.isForGpu}));
  parts.addPass(createCSEPass());
  pm.addPass(createSplitWeightsPass());
  OpPassManager &groups = pm.nest<func::FuncOp>();
  groups.addPass(createTieUpdatesPass());
  FuseRowsPassOptions fusion{.explain = options.explain};
  if (options.plain)
    fusion.maxOps = 1;
  groups.addPass(createFuseRowsPass(fusion));
  pm.addPass(createLowerRowsPass());
  OpPassManager &kernels = pm.nest<func::FuncOp>();
  kernels.addPass(createCSEPass());
  kernels.addPass(createCanonicalizerPass());
  kernels.addPass(createSinkReadsPass());
}

void buildCpuSchedulePipeline(OpPassManager &pm, const PipelineOptions &options) {
  OpPassManager &kernels = pm.nest<func::FuncOp>();
  kernels.addPass(createChooseGrainsPass());
  if (options.plain)
    return;
  kernels.addPass(createCpuSchedulePass(options.cpuSchedule));
  kernels.addPass(createCpuViewJoinedRowsPass());
  kernels.addPass(createCpuRecutRowsPass());
  kernels.addPass(createCpuPrefetchRowsPass());
  kernels.addPass(createCpuStreamOutputsPass());
}

void buildCpuBackendPipeline(OpPassManager &pm, const PipelineOptions &options) {
  buildCpuSchedulePipeline(pm, options);
  OpPassManager &kernels = pm.nest<func::FuncOp>();
  kernels.addPass(createCpuVectorizePass());
  kernels.addPass(createConvertLinalgToLoopsPass());
  kernels.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(createCpuOutlinePass());
  pm.addPass(createCpuShareKernelsPass());
  pm.addPass(createCpuTileBlocksPass({options.cpuSchedule.vectorBits, options.hasByteDots}));
  addLoweringToBranches(pm);
  addConversionToLlvm(pm);
}

void buildCudaSchedulePipeline(OpPassManager &pm, const PipelineOptions &options) {
  OpPassManager &kernels = pm.nest<func::FuncOp>();
  // A GPU needs many more chunks than a CPU to be busy.
  kernels.addPass(createChooseGrainsPass({.ids = 128, .rows = 16, .steps = 32, .bags = 1}));
  kernels.addPass(createGpuSchedulePass(
      options.plain ? GpuSchedulePassOptions{.lanes = 1, .vectors = 1, .inFlight = 1}
                    : options.gpuSchedule));
}

void buildCudaBackendPipeline(OpPassManager &pm, const PipelineOptions &options) {
  buildCudaSchedulePipeline(pm, options);
  OpPassManager &kernels = pm.nest<func::FuncOp>();
  kernels.addPass(createGpuDistributePass());
  kernels.addPass(createGpuBatchLoadsPass());
  kernels.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(createGpuOutlinePass());
  addLoweringToBranches(pm);
  OpPassManager &device = pm.nest<gpu::GPUModuleOp>();
  device.addPass(createGpuRecordChecksPass());
  device.addPass(createGpuToNvvmPass());
  addConversionToLlvm(pm);
}

void registerDialects(DialectRegistry &registry) {
  registry
      .insert<SluiceDialect, affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect,
              func::FuncDialect, gpu::GPUDialect, linalg::LinalgDialect, LLVM::LLVMDialect,
              math::MathDialect, NVVM::NVVMDialect, memref::MemRefDialect, scf::SCFDialect,
              sparse_tensor::SparseTensorDialect, tensor::TensorDialect, vector::VectorDialect>();
  func::registerInlinerExtension(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  arith::registerConvertArithToLLVMInterface(registry);
  cf::registerConvertControlFlowToLLVMInterface(registry);
  ub::registerConvertUBToLLVMInterface(registry);
  vector::registerConvertVectorToLLVMInterface(registry);
  registerConvertFuncToLLVMInterface(registry);
  registerConvertMathToLLVMInterface(registry);
  registerConvertMemRefToLLVMInterface(registry);
  registerUpstreamShapeRules(registry);
  registerGradientRules(registry);
  registerRowModels(registry);
}

void registerPassesAndPipelines() {
  registerPasses();
  using Stage = void (*)(OpPassManager &, const PipelineOptions &);
  auto add = [](StringRef name, StringRef description, const std::vector<Stage> &stages) {
    PassPipelineRegistration<PipelineFlags>(
        name, description, [stages](OpPassManager &pm, const PipelineFlags &flags) {
          PipelineOptions options = flags.options();
          options.isForGpu |= stages.back() == buildCudaBackendPipeline;
          for (Stage stage : stages)
            stage(pm, options);
        });
  };
  add("sluice-linalg-pipeline", "From a graph to fused kernels in linalg and scf",
      {buildLinalgPipeline});
  add("sluice-cpu-backend-pipeline", "From kernels in linalg and scf to the LLVM dialect",
      {buildCpuBackendPipeline});
  add("sluice-cpu-pipeline", "From a graph to the LLVM dialect",
      {buildLinalgPipeline, buildCpuBackendPipeline});
  add("sluice-cuda-backend-pipeline", "From kernels in linalg and scf to LLVM and NVVM",
      {buildCudaBackendPipeline});
  add("sluice-cuda-pipeline", "From a graph to the LLVM and NVVM dialects",
      {buildLinalgPipeline, buildCudaBackendPipeline});
}

} // namespace sluice
