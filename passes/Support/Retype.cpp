#include "Support/Retype.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {

static Attribute withSameBits(Attribute constant, Type elementType) {
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return dense.bitcast(elementType);
  if (auto real = dyn_cast<FloatAttr>(constant); real && real.getType() != elementType)
    return IntegerAttr::get(elementType, real.getValue().bitcastToAPInt());
  return constant;
}

/// The elements of a memref may themselves be vectors.
static Type withConvertedScalars(Type type, function_ref<Type(Type)> convert) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(withConvertedScalars(shaped.getElementType(), convert))
                : convert(type);
}

void retypeElements(Operation *root, function_ref<Type(Type)> convert) {
  auto retype = [&](Type type) { return withConvertedScalars(type, convert); };
  root->walk([&](Operation *op) {
    for (Value result : op->getResults())
      result.setType(retype(result.getType()));
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value argument : block.getArguments())
          argument.setType(retype(argument.getType()));

    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      Attribute value = withSameBits(constant.getValue(), getElementTypeOrSelf(constant.getType()));
      constant.setValueAttr(cast<TypedAttr>(value));
    } else if (auto global = dyn_cast<memref::GlobalOp>(op)) {
      global.setType(cast<MemRefType>(retype(global.getType())));
      if (Attribute value = global.getInitialValueAttr())
        global.setInitialValueAttr(withSameBits(value, global.getType().getElementType()));
    } else if (auto function = dyn_cast<func::FuncOp>(op)) {
      function.setType(FunctionType::get(op->getContext(),
                                         llvm::map_to_vector(function.getArgumentTypes(), retype),
                                         llvm::map_to_vector(function.getResultTypes(), retype)));
    }
  });
}

} // namespace sluice
