#include "Compile/Report.h"
#include "Passes.h"
#include "Support/Signature.h"

#include <set>

using namespace mlir;

namespace sluice {

/// The message with the values that are already known.
static std::string previewOf(RequireOp check, StringRef message) {
  std::string text = message.str();
  for (Value value : check.getValues()) {
    std::optional<int64_t> known = getConstantIntValue(value);
    text.replace(text.find("{}"), 2, known ? std::to_string(*known) : "?");
  }
  return text;
}

static void reportEntry(func::FuncOp entry, llvm::raw_ostream &out) {
  Signature signature = Signature::of(entry);
  size_t nameWidth = 0;
  for (StringRef name : signature.names)
    nameWidth = std::max(nameWidth, name.size());
  out << entry.getName() << "\n";
  for (auto [position, name, type] : llvm::enumerate(signature.names, signature.types))
    if (position >= signature.numInputs || position < signature.numInputs - signature.numPrepared)
      out << (signature.isInOut(position)          ? "  in-out  "
              : position < signature.firstWeight() ? "  input   "
              : position < signature.numInputs     ? "  weight  "
                                                   : "  output  ")
          << llvm::left_justify(name, nameWidth) << "  " << type << "\n";

  SetVector<std::string, std::vector<std::string>, std::set<std::string>> atLaunch, onData;
  entry.walk([&](RequireOp check) {
    for (StringRef message : check.getAllMessages())
      (check->getParentOfType<KernelOp>() ? onData : atLaunch).insert(previewOf(check, message));
  });
  out << "  kernels: " << llvm::range_size(entry.getOps<KernelOp>())
      << ", temporaries: " << llvm::range_size(entry.getOps<memref::AllocOp>()) << "\n"
      << "  proved: the types and ranks of all ops, and "
      << (atLaunch.empty() ? "all their shape rules" : "each shape rule that is not listed below")
      << "\n  checked at launch: each argument's type, shape, strides, alignment, device and "
         "overlap\n";
  for (const std::string &message : atLaunch)
    out << "    a call can report: " << message << "\n";
  if (!onData.empty())
    out << "  checked as data is read:\n";
  for (const std::string &message : onData)
    out << "    a call can report: " << message << "\n";
}

std::string reportChecks(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (auto entry : module.getOps<func::FuncOp>())
    if (!isOpener(entry))
      reportEntry(entry, out);
  return text;
}

} // namespace sluice
