#include "Compile/TypedCall.h"
#include "sluice/sparse.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace sluice {
namespace {

Type *parameterType(IRBuilder<> &b, const ArgumentInfo &argument) {
  if (argument.kind != SLUICE_SCALAR)
    return b.getPtrTy();
  if (argument.dtype.code == kDLFloat && argument.dtype.bits > 16)
    return argument.dtype.bits == 32 ? b.getFloatTy() : b.getDoubleTy();
  // A half is passed as its bits.
  return b.getIntNTy(argument.dtype.bits);
}

Value *fieldOf(IRBuilder<> &b, Value *structure, size_t offset) {
  return b.CreateConstGEP1_64(b.getInt8Ty(), structure, offset);
}

/// A `DLTensor` on the stack, as `sluice_tensor` makes one.
Value *emitTensor(IRBuilder<> &b, DLDataType dtype, Value *data, Value *rank, Value *shape) {
  static_assert(sizeof(DLTensor) == 48 && offsetof(DLTensor, dtype) == 20);
  Value *fields[] = {data,
                     b.getInt32(kDLCPU),
                     b.getInt32(0),
                     rank,
                     b.getInt32(std::bit_cast<uint32_t>(dtype)),
                     shape,
                     /*strides=*/Constant::getNullValue(b.getPtrTy()),
                     /*byte_offset=*/b.getInt64(0)};
  auto *type = StructType::get(b.getContext(), map_to_vector(fields, std::mem_fn(&Value::getType)));
  Value *tensor = b.CreateAlloca(type);
  for (auto [number, field] : enumerate(fields))
    b.CreateStore(field, b.CreateStructGEP(type, tensor, number));
  return tensor;
}

Value *emitArgument(IRBuilder<> &b, const ArgumentInfo &argument, Value *parameter) {
  if (argument.kind == SLUICE_TENSOR || argument.kind == SLUICE_MODEL)
    return parameter;
  Value *null = Constant::getNullValue(b.getPtrTy());
  if (argument.kind == SLUICE_SCALAR) {
    Value *place = b.CreateAlloca(parameter->getType());
    b.CreateStore(parameter, place);
    return emitTensor(b, argument.dtype, place, b.getInt32(0), null);
  }
  // A null pointer is passed on, for the runtime to report. Its fields come from a blank.
  Type *blankType = ArrayType::get(b.getInt64Ty(), sizeof(SluiceSparseTensor) / 8);
  Value *blank = b.CreateAlloca(blankType), *isNull = b.CreateIsNull(parameter);
  Value *sparse = b.CreateSelect(isNull, blank, parameter);
  Value *rank =
      b.CreateLoad(b.getInt32Ty(), fieldOf(b, sparse, offsetof(SluiceSparseTensor, rank)));
  Value *shape =
      b.CreateLoad(b.getPtrTy(), fieldOf(b, sparse, offsetof(SluiceSparseTensor, shape)));
  return b.CreateSelect(isNull, null, emitTensor(b, argument.dtype, null, rank, shape));
}

} // namespace

void addTypedCall(Module &module, const EntryInfo &entry, Function &call) {
  IRBuilder<> b(module.getContext());
  SmallVector<Type *> parameters{b.getPtrTy()};
  for (const ArgumentInfo &argument : entry.arguments)
    parameters.push_back(parameterType(b, argument));
  Function *function =
      Function::Create(FunctionType::get(b.getInt32Ty(), parameters, false),
                       GlobalValue::ExternalLinkage, entry.symbol + "_run", module);
  // The optimising code generator would take seconds over thousands of stores in one block.
  function->addFnAttr(Attribute::OptimizeNone);
  function->addFnAttr(Attribute::NoInline);
  b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", function));
  Value *count = b.getInt32(entry.arguments.size()), *array = b.CreateAlloca(b.getPtrTy(), count);
  for (auto [number, argument] : enumerate(entry.arguments))
    b.CreateStore(emitArgument(b, argument, function->getArg(number + 1)),
                  b.CreateConstGEP1_64(b.getPtrTy(), array, number));
  b.CreateRet(b.CreateCall(&call, {function->getArg(0), array, count}));
}

} // namespace sluice
