sluice_add_library(sluice_passes
  Pipelines.cpp

  Support/Emit.cpp
  Support/GraphShapes.cpp
  Support/Retype.cpp
  Support/Signature.cpp

  Prepare/CheckGraph.cpp
  Prepare/CheckShapes.cpp
  Prepare/Decompose.cpp
  Prepare/DefineArithmetic.cpp
  Prepare/Normalize.cpp
  Prepare/Specialize.cpp

  Fusion/FuseRows.cpp

  Rows/LowerRows.cpp
  Rows/Parts.cpp
  Rows/Row.cpp
  Rows/RowBuilder.cpp
  Rows/RowOpInterface.cpp
  Rows/SinkReads.cpp
  Rows/Sweep.cpp
  Rows/Ops/BlockDiagRows.cpp
  Rows/Ops/EmbeddingRows.cpp
  Rows/Ops/LinalgRows.cpp
  Rows/Ops/MaskRows.cpp
  Rows/Ops/NormRows.cpp
  Rows/Ops/PadRows.cpp
  Rows/Ops/ReshapeRows.cpp
  Rows/Ops/SliceRows.cpp
  Rows/Ops/SourceRows.cpp

  Vector/Lanes.cpp
  Vector/Place.cpp
  Vector/Totals.cpp
  Vector/Widen.cpp

  Cpu/Outline.cpp
  Cpu/PrefetchRows.cpp
  Cpu/Schedule.cpp
  Cpu/StreamOutputs.cpp
  Cpu/Vectorize.cpp

  Gpu/Accesses.cpp
  Gpu/Barriers.cpp
  Gpu/BatchLoads.cpp
  Gpu/DeviceModule.cpp
  Gpu/Distribute.cpp
  Gpu/Outline.cpp
  Gpu/RecordChecks.cpp
  Gpu/Schedule.cpp
  Gpu/Slices.cpp
  Gpu/SweepDistributor.cpp
  Gpu/Team.cpp
  Gpu/ToNvvm.cpp

  Llvm/Checks.cpp
  Llvm/ExpandHalves.cpp
  Llvm/ExpandMath.cpp
  Llvm/Frame.cpp
  Llvm/LowerChecks.cpp
  Llvm/Plan.cpp)
target_link_libraries(sluice_passes PUBLIC sluice_dialect)
sluice_tablegen(sluice_passes Passes.td Passes.h.inc -gen-pass-decls)
sluice_tablegen(sluice_passes Rows/RowOpInterface.td
  RowOpInterface.h.inc -gen-op-interface-decls
  RowOpInterface.cpp.inc -gen-op-interface-defs)
