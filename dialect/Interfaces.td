#ifndef SLUICE_INTERFACES_TD
#define SLUICE_INTERFACES_TD

include "mlir/IR/OpBase.td"

def ShapeRulesOpInterface : OpInterface<"ShapeRulesOpInterface"> {
  let cppNamespace = "::sluice";
  let description = [{
    An op whose result shapes follow from the shapes of its tensor operands and the values of its
    scalar ones.
  }];
  let methods = [
    InterfaceMethod<"States what the operands must satisfy, and gives the shape of each result.",
      "::sluice::ResultShapes", "applyShapeRules", (ins "::sluice::ShapeRules &":$rules)>
  ];
}

def SignedOperandsOpInterface : OpInterface<"SignedOperandsOpInterface"> {
  let cppNamespace = "::sluice";
  let description = [{ An op whose meaning depends on whether an integer type is unsigned. }];
  let methods = [
    InterfaceMethod<"Notes the signs in attributes, before all types become signless.",
      "void", "recordSigns">
  ];
}

#endif
