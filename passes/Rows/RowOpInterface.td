include "mlir/IR/OpBase.td"

def RowOpInterface : OpInterface<"RowOpInterface"> {
  let cppNamespace = "::sluice";
  let description = [{
    An op that can compute one row of its result at a time. A row is the last axis, and is named by
    its position along the others. Implement it by deriving from `RowLowering`, which documents the
    methods.
  }];
  let methods = [
    InterfaceMethod<"", "::sluice::RowCost", "getRowCost">,
    InterfaceMethod<"", "::sluice::RowAccess", "getRowAccess", (ins "::mlir::OpOperand &":$operand)>,
    InterfaceMethod<"", "::sluice::Index", "getBytesRead",
      (ins "::sluice::RowBuilder &":$rows, "::mlir::OpOperand &":$operand)>,
    InterfaceMethod<"", "void", "emitPrologue", (ins "::sluice::RowBuilder &":$rows)>,
    InterfaceMethod<"", "void", "emitKernels", (ins "::sluice::KernelBuilder &":$kernels)>,
    InterfaceMethod<"", "bool", "emitKernelsAlone", (ins "::sluice::KernelBuilder &":$kernels)>,
    InterfaceMethod<"", "::sluice::Rows", "emitRows",
      (ins "::sluice::RowBuilder &":$rows, "::llvm::ArrayRef<::sluice::Index>":$position)>,
    InterfaceMethod<"", "bool", "comesInSpans", (ins "::sluice::RowBuilder &":$rows)>,
    InterfaceMethod<"", "void", "emitSpans",
      (ins "::sluice::RowBuilder &":$rows, "::llvm::ArrayRef<::sluice::Index>":$position,
           "::sluice::SpanSink":$sink)>
  ];
}
