include "mlir/IR/OpBase.td"

def GradientOpInterface : OpInterface<"GradientOpInterface"> {
  let cppNamespace = "::sluice";
  let description = [{
    An op that can be differentiated. Implement it with a function that `attachRules` takes.
  }];
  let methods = [
    InterfaceMethod<"Turns the gradients of its results into those of the values that it reads.",
      "::llvm::LogicalResult", "addGradients", (ins "::sluice::Backward &":$backward)>,
    InterfaceMethod<"False for a result that only reports, such as a norm's mean.",
      "bool", "carriesGradient", (ins "::mlir::OpResult":$result)>
  ];
}
