// Every pass and pipeline. `Passes.td` describes the passes.
#pragma once

#include "Cpu/Target.h"
#include "Ops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace sluice {

#define GEN_PASS_DECL
#include "Passes.h.inc"

struct PipelineOptions {
  /// `NAME=DIMS` for each argument to specialise.
  llvm::SmallVector<std::string> shapes;
  /// The arguments whose gradients to compute.
  llvm::SmallVector<std::string> gradients = {};
  /// An id outside its table counts as padding, and not as an error.
  bool skipBadIds = false;
  /// No fusion and no schedules: the first comparison when an answer looks wrong.
  bool plain = false;
  CpuSchedulePassOptions cpuSchedule = {};
  /// Overrides numbers of the GPU schedule.
  GpuSchedulePassOptions gpuSchedule = {};
  /// Leaves a note on each kernel about the group that it comes from.
  bool explain = false;
  /// On a GPU, some ops have another form, and weights stay arguments.
  bool isForGpu = false;
  /// The input that is 0 at padding, if no work is to be done there.
  std::string padding = {};
  /// Weights are packed 8-bit rows, and their products are in integers.
  bool quantizesWeights = false;
  /// The CPU has the `ByteDots` of its target.
  bool hasByteDots = false;
};

/// Null after an error at `op`.
const CpuTarget *requireCpuTarget(mlir::Operation *op, int64_t vectorBits);

/// From a graph to fused kernels in linalg and scf.
void buildLinalgPipeline(mlir::OpPassManager &pm, const PipelineOptions &options);
/// The first part of each backend pipeline: it decides, and leaves the sweeps whole.
void buildCpuSchedulePipeline(mlir::OpPassManager &pm, const PipelineOptions &options);
void buildCudaSchedulePipeline(mlir::OpPassManager &pm, const PipelineOptions &options);
/// From kernels in linalg and scf to the LLVM dialect.
void buildCpuBackendPipeline(mlir::OpPassManager &pm, const PipelineOptions &options);
/// From there to a plan in the LLVM dialect, and a `gpu.module` of kernels in LLVM and NVVM.
void buildCudaBackendPipeline(mlir::OpPassManager &pm, const PipelineOptions &options);

/// The dialects and interfaces that the pipelines need.
void registerDialects(mlir::DialectRegistry &registry);
/// Makes the passes and pipelines available by name.
void registerPassesAndPipelines();

} // namespace sluice
