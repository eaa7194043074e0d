#include "Compile/StoredWeights.h"
#include "Compile/Entries.h"
#include "Compile/Session.h"
#include "Support/Resources.h"
#include "Support/Signature.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

namespace sluice {
namespace {

DenseResourceElementsAttr asWeight(arith::ConstantOp constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (!resource || resource.getType().getRank() == 0)
    return nullptr;
  Type type = resource.getElementType();
  return type.isInteger(8) || isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type)
             ? resource
             : nullptr;
}

class WeightTaker {
public:
  explicit WeightTaker(ModuleOp module) {
    for (auto function : module.getOps<func::FuncOp>())
      for (unsigned number = 0; number < function.getNumArguments(); ++number)
        if (auto name = function.getArgAttrOfType<StringAttr>(number, Signature::nameAttrName))
          names.insert(name);
  }

  LogicalResult takeFrom(func::FuncOp entry) {
    Builder b(entry.getContext());
    DenseMap<Attribute, Value> arguments;
    for (auto constant : llvm::make_early_inc_range(entry.getOps<arith::ConstantOp>())) {
      DenseResourceElementsAttr resource = asWeight(constant);
      if (!resource)
        continue;
      if (!weights.contains(resource) && failed(read(constant, resource)))
        return failure();
      Value &argument = arguments[resource];
      if (!argument) {
        NamedAttribute marks[] = {
            {Signature::nameAttrName, b.getStringAttr(weights[resource].name)},
            {Signature::weightAttrName, b.getUnitAttr()}};
        (void)entry.insertArgument(entry.getNumArguments(), constant.getType(),
                                   b.getDictionaryAttr(marks), constant.getLoc());
        argument = entry.getArguments().back();
      }
      constant.replaceAllUsesWith(argument);
      constant.erase();
    }
    return success();
  }

  llvm::MapVector<Attribute, NamedTensor> weights;

private:
  LogicalResult read(arith::ConstantOp constant, DenseResourceElementsAttr resource) {
    FailureOr<ArrayRef<char>> bytes = readResource(constant);
    if (failed(bytes))
      return failure();
    std::string name = toIdentifier(resource.getRawHandle().getKey());
    while (!names.insert(name).second)
      name += "_";
    Tensor tensor = Tensor::allocate(toDataType(resource.getElementType()),
                                     resource.getType().getShape().vec());
    llvm::copy(*bytes, tensor.data);
    weights[resource] = {name, tensor};
    return success();
  }

  llvm::StringSet<> names;
};

} // namespace

std::vector<NamedTensor> takeStoredWeights(Graph &graph) {
  StringRef source = graph.source;
  if (!isBytecode(llvm::MemoryBufferRef(source, "")) && !source.contains("dense_resource"))
    return {};
  CompileOptions options;
  Session session(graph, options);
  OwningOpRef<ModuleOp> module = session.parse();
  WeightTaker taker(*module);
  for (auto function : module->getOps<func::FuncOp>())
    // The callers of a function would lack its new arguments.
    if (function.isPublic() && !function.isExternal() && function.symbolKnownUseEmpty(*module))
      session.orThrow(taker.takeFrom(function));
  if (taker.weights.empty())
    return {};
  std::string rest;
  llvm::raw_string_ostream out(rest);
  session.orThrow(writeBytecodeToFile(*module, out));
  graph.source = std::move(rest);
  auto weights = llvm::make_second_range(taker.weights);
  return {weights.begin(), weights.end()};
}

} // namespace sluice
