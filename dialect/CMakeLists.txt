sluice_add_library(sluice_dialect
  AttentionOps.cpp
  BlockDiagOps.cpp
  Bytecode.cpp
  CollectionOps.cpp
  Dialect.cpp
  EmbeddingOps.cpp
  Index.cpp
  JaggedOps.cpp
  KernelOps.cpp
  LossOps.cpp
  MaskOps.cpp
  MatrixOps.cpp
  NormOps.cpp
  PadOps.cpp
  PartOps.cpp
  ProductOps.cpp
  QuantizedOps.cpp
  ReductionOps.cpp
  ShapeRules.cpp
  UpstreamShapeRules.cpp)
# The precompiled header includes these, and all else waits for it.
sluice_tablegen(sluice_pch Interfaces.td
  Interfaces.h.inc -gen-op-interface-decls
  Interfaces.cpp.inc -gen-op-interface-defs)
sluice_tablegen(sluice_pch Ops.td
  Attributes.h.inc -gen-attrdef-decls
  Attributes.cpp.inc -gen-attrdef-defs
  Dialect.h.inc -gen-dialect-decls
  Dialect.cpp.inc -gen-dialect-defs
  Enums.h.inc -gen-enum-decls
  Enums.cpp.inc -gen-enum-defs
  Ops.h.inc -gen-op-decls
  Ops.cpp.inc -gen-op-defs)
