#include "Rows/StandIns.h"

using namespace mlir;

namespace sluice {

Value StandIns::add(const Tensor &tensor) {
  tensors.push_back(tensor);
  Value first = tensor.choices.front();
  return holder.addArgument(RankedTensorType::get(staticShape(tensor.shape), elementTypeOf(first)),
                            first.getLoc());
}

const StandIns::Tensor *StandIns::find(Value value) const {
  auto argument = dyn_cast_if_present<BlockArgument>(value);
  return argument && argument.getOwner() == &holder ? &tensors[argument.getArgNumber()] : nullptr;
}

std::string StandIns::addName(Index number, std::vector<std::string> quotedNames) {
  if (llvm::all_equal(quotedNames))
    return quotedNames.front();
  names.push_back({"\1" + std::to_string(names.size()) + "\2", number, std::move(quotedNames)});
  return "'" + names.back().mark + "'";
}

void StandIns::spellOutNames(Emitter &b, KernelOp kernel) {
  OpBuilder::InsertionGuard guard(b);
  kernel.walk([&](RequireOp check) {
    SmallVector<std::string> wordings;
    for (const Name &name : names) {
      if (!check.getMessage().contains(name.mark))
        continue;
      wordings.resize(name.meanings.size(), check.getMessage().str());
      for (auto [wording, meaning] : llvm::zip(wordings, name.meanings))
        wording = llvm::join(llvm::split(wording, name.mark), StringRef(meaning).trim('\''));
      b.setInsertionPoint(check);
      check.getChoiceMutable().assign(name.number.toValue(b));
    }
    if (wordings.empty())
      return;
    check.setMessage(wordings.front());
    check.setWordingsAttr(b.getStrArrayAttr(llvm::to_vector_of<StringRef>(wordings)));
  });
  names.clear();
}

} // namespace sluice
