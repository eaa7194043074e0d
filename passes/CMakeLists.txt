sluice_add_library(sluice_passes
  Pipelines.cpp

  Support/Emit.cpp
  Support/GraphBuilder.cpp
  Support/GraphShapes.cpp
  Support/IdChecks.cpp
  Support/Real.cpp
  Support/Rescaling.cpp
  Support/Resources.cpp
  Support/Retype.cpp
  Support/Signature.cpp
  Support/StochasticRounding.cpp
  Support/Sums.cpp

  Prepare/CheckGraph.cpp
  Prepare/CheckShapes.cpp
  Prepare/Decompose.cpp
  Prepare/DefineArithmetic.cpp
  Prepare/Destinations.cpp
  Prepare/FindAttention.cpp
  Prepare/FindBags.cpp
  Prepare/FindGathers.cpp
  Prepare/FindNorms.cpp
  Prepare/FindPads.cpp
  Prepare/FindReductions.cpp
  Prepare/FindSoftmax.cpp
  Prepare/FindTriangles.cpp
  Prepare/Formula.cpp
  Prepare/Normalize.cpp
  Prepare/Raise.cpp
  Prepare/ShareSamples.cpp
  Prepare/Specialize.cpp
  Prepare/SplitWeights.cpp
  Prepare/TieUpdates.cpp
  Prepare/Triangles.cpp

  Products/Contraction.cpp
  Products/Pairs.cpp
  Products/ProductsToLoops.cpp
  Products/QuantizeWeights.cpp
  Products/RaiseProducts.cpp

  Padding/Attention.cpp
  Padding/DropPadding.cpp
  Padding/Inputs.cpp
  Padding/Layout.cpp
  Padding/PerToken.cpp
  Padding/Readers.cpp
  Padding/Tokens.cpp

  Compose/Collections.cpp
  Compose/Decompositions.cpp
  Compose/HalfTotals.cpp
  Compose/Ids.cpp
  Compose/LookupSums.cpp
  Compose/LpNorms.cpp
  Compose/Reductions.cpp
  Compose/Sequences.cpp
  Compose/TreePaths.cpp

  Gradient/Backward.cpp
  Gradient/Derivatives.cpp
  Gradient/Differentiate.cpp
  Gradient/Rules/EmbeddingRules.cpp
  Gradient/Rules/LinalgRules.cpp
  Gradient/Rules/LossRules.cpp
  Gradient/Rules/MoveRules.cpp
  Gradient/Rules/NormRules.cpp

  Fusion/FuseRows.cpp
  Fusion/Grouping.cpp
  Fusion/Notes.cpp

  Rows/Bag.cpp
  Rows/BlockTiles.cpp
  Rows/ChooseGrains.cpp
  Rows/ColumnTotals.cpp
  Rows/GenericBody.cpp
  Rows/KernelBuilder.cpp
  Rows/Lookup.cpp
  Rows/LookupList.cpp
  Rows/LowerRows.cpp
  Rows/Moments.cpp
  Rows/Offsets.cpp
  Rows/Panels.cpp
  Rows/Parts.cpp
  Rows/Row.cpp
  Rows/RowBuilder.cpp
  Rows/RowOpInterface.cpp
  Rows/Runs.cpp
  Rows/SinkReads.cpp
  Rows/StagedReduction.cpp
  Rows/StandIns.cpp
  Rows/Sweep.cpp
  Rows/Table.cpp
  Rows/TableRuns.cpp
  Rows/Tallies.cpp
  Rows/Transposition.cpp
  Rows/Ops/AttentionBlocks.cpp
  Rows/Ops/AttentionRows.cpp
  Rows/Ops/BagRows.cpp
  Rows/Ops/BlockDiagRows.cpp
  Rows/Ops/CollectionRows.cpp
  Rows/Ops/EmbeddingRows.cpp
  Rows/Ops/GroupNorm.cpp
  Rows/Ops/GroupNormFirst.cpp
  Rows/Ops/GroupNormLast.cpp
  Rows/Ops/GroupNormRows.cpp
  Rows/Ops/JaggedRows.cpp
  Rows/Ops/LinalgRows.cpp
  Rows/Ops/LookupListRows.cpp
  Rows/Ops/MaskRows.cpp
  Rows/Ops/MatrixRankRows.cpp
  Rows/Ops/NormRows.cpp
  Rows/Ops/PadRows.cpp
  Rows/Ops/PairRows.cpp
  Rows/Ops/ProductInBlocks.cpp
  Rows/Ops/ProductRows.cpp
  Rows/Ops/QuantizedRows.cpp
  Rows/Ops/TotalRows.cpp
  Rows/Ops/ReshapeRows.cpp
  Rows/Ops/RunRows.cpp
  Rows/Ops/SliceRows.cpp
  Rows/Ops/SortInBlocks.cpp
  Rows/Ops/SortRows.cpp
  Rows/Ops/SourceRows.cpp
  Rows/Ops/SingularValues.cpp
  Rows/Ops/TableGradientRows.cpp
  Rows/Ops/UpdateRows.cpp

  Vector/Footprint.cpp
  Vector/Lanes.cpp
  Vector/Place.cpp
  Vector/Totals.cpp
  Vector/Widen.cpp

  Cpu/Buffers.cpp
  Cpu/JoinShortRows.cpp
  Cpu/Outline.cpp
  Cpu/PlainSums.cpp
  Cpu/PrefetchRows.cpp
  Cpu/RecutRows.cpp
  Cpu/Schedule.cpp
  Cpu/ShareKernels.cpp
  Cpu/ShareOneRow.cpp
  Cpu/SlowParts.cpp
  Cpu/SplitLongRows.cpp
  Cpu/Steps.cpp
  Cpu/StreamOutputs.cpp
  Cpu/Target.cpp
  Cpu/TileBlocks.cpp
  Cpu/Tiles.cpp
  Cpu/Vectorize.cpp
  Cpu/ViewJoinedRows.cpp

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
  Gpu/WarpTallies.cpp

  Llvm/Checks.cpp
  Llvm/Elementary.cpp
  Llvm/ExpandHalves.cpp
  Llvm/ExpandMath.cpp
  Llvm/ExpandNibbles.cpp
  Llvm/ExpandSlots.cpp
  Llvm/Frame.cpp
  Llvm/LowerChecks.cpp
  Llvm/Plan.cpp)
target_link_libraries(sluice_passes PUBLIC sluice_dialect)
sluice_tablegen(sluice_passes Passes.td Passes.h.inc -gen-pass-decls)
sluice_tablegen(sluice_passes Rows/RowOpInterface.td
  RowOpInterface.h.inc -gen-op-interface-decls
  RowOpInterface.cpp.inc -gen-op-interface-defs)
sluice_tablegen(sluice_passes Gradient/GradientOpInterface.td
  GradientOpInterface.h.inc -gen-op-interface-decls
  GradientOpInterface.cpp.inc -gen-op-interface-defs)
