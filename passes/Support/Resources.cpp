#include "Support/Resources.h"
#include "Support/Emit.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace sluice {

FailureOr<ArrayRef<char>> readResource(arith::ConstantOp constant) {
  auto resource = cast<DenseResourceElementsAttr>(constant.getValue());
  DenseResourceElementsHandle handle = resource.getRawHandle();
  if (!handle.getBlob())
    return LogicalResult(emitError(constant.getLoc(), "the file has no data for the resource '")
                         << handle.getKey() << "'; save the graph without eliding large constants");
  ShapedType type = resource.getType();
  Indices factors(type.getShape());
  factors.emplace_back(elementBytes(type.getElementType()));
  int64_t wanted = saturatingProduct(factors).constant().value_or(sizeLimit);
  ArrayRef<char> bytes = handle.getBlob()->getData();
  if (std::ssize(bytes) != wanted)
    return LogicalResult(emitError(constant.getLoc(), "the resource '")
                         << handle.getKey() << "' has " << bytes.size() << " bytes, but " << type
                         << " takes " << wanted);
  return bytes;
}

LogicalResult inlineResource(arith::ConstantOp constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (!resource)
    return success();
  FailureOr<ArrayRef<char>> bytes = readResource(constant);
  if (failed(bytes))
    return failure();
  // A resource has a byte for each bool, and a dense constant a bit.
  constant.setValueAttr(
      resource.getElementType().isInteger(1)
          ? DenseElementsAttr::get(resource.getType(), llvm::to_vector_of<bool>(*bytes))
          : DenseElementsAttr::getFromRawBuffer(resource.getType(), *bytes));
  return success();
}

} // namespace sluice
