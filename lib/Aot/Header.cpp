#include "Aot/Header.h"
#include "Aot/Embedded.h"
#include "Compile/Description.h"
#include "Files/Tensor.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace sluice {
namespace {

std::string scalarCType(DLDataType type) {
  if (type.code == kDLFloat && type.bits > 16)
    return type.bits == 32 ? "float" : "double";
  // A half is passed as its bits.
  return (type.code == kDLInt ? "int" : "uint") + std::to_string(type.bits) + "_t";
}

std::string parameterType(const ArgumentInfo &argument, bool isInput) {
  if (argument.kind == SLUICE_SCALAR)
    return scalarCType(argument.dtype);
  if (argument.kind == SLUICE_SHAPE)
    return "const SluiceSparseTensor *";
  return isInput && !argument.isInOut ? "const DLTensor *" : "DLTensor *";
}

/// The names stand in comments, where no keyword or macro can be mistaken for them. They cannot end
/// a comment, as they have no `*` or `/`.
void writeTypedCall(raw_ostream &out, const EntryInfo &entry) {
  out << "SluiceStatus " << entry.symbol << "_run(\n    SluiceContext *context";
  for (auto [position, argument] : enumerate(entry.arguments)) {
    if (argument.kind == SLUICE_MODEL) {
      out << ",\n    const SluiceModel *model";
      continue;
    }
    bool isInput = position < entry.numInputs;
    out << ",\n    " << parameterType(argument, isInput) << " /* " << argument.name << ", "
        << (argument.isInOut ? "in-out: "
            : isInput        ? "in: "
                             : "out: ")
        << typeName(argument.dtype)
        << (argument.kind == SLUICE_SCALAR ? "" : shapeText(argument.shape)) << " */";
  }
  out << ");\n";
}

void writeEntry(raw_ostream &out, const EntryInfo &entry) {
  out << "\n/* See SluiceEntry for what these do. */\nextern const SluiceEntry " << entry.symbol
      << "_entry;\n";
  for (const EntryFunction &function : entryFunctions(Target::Cpu)) {
    out << "SluiceStatus " << entry.symbol << "_" << function.name << "(SluiceContext *context,\n";
    if (function.answer.empty())
      out << "    const DLTensor *const *arguments, int32_t count);\n";
    else
      out << "    const DLTensor *const *inputs, int32_t count, " << function.answer << ");\n";
  }
  if (entry.isModel())
    out << "\n/* See SluiceModelEntry. */\nSluiceStatus " << entry.symbol
        << "_open(SluiceContext *context, const char *path, SluiceModel **model);\nSluiceStatus "
        << entry.symbol
        << "_open_tensors(SluiceContext *context,\n    const DLTensor *const *weights, int32_t "
           "count, SluiceModel **model);\nvoid "
        << entry.symbol << "_close(SluiceModel *model);\n";
  out << "\n";
  writeTypedCall(out, entry);
}

/// The program's own DLPack is preferred, as it may be newer than this copy.
std::string selfContainedAbi() {
  constexpr StringLiteral include = "#include <dlpack/dlpack.h>\n";
  auto [before, after] = abiHeader().split(include);
  return (before + "#if defined(__has_include)\n#if __has_include(<dlpack/dlpack.h>)\n" + include +
          "#endif\n#endif\n/* DLPack, under the Apache License 2.0. */\n" + dlpackHeader() + "\n" +
          after)
      .str();
}

/// For a header that follows `abi.h`.
std::string withoutInclude(StringRef header) {
  auto [before, after] = header.split("#include \"sluice/abi.h\"\n\n");
  return ("\n" + before + after).str();
}

bool takesSparseTensor(const EntryInfo &entry) {
  return any_of(entry.arguments,
                [](const ArgumentInfo &each) { return each.kind == SLUICE_SHAPE; });
}

} // namespace

std::string writeHeader(StringRef stem, ArrayRef<EntryInfo> entries, Target target) {
  std::string text, guard = "SLUICE_GRAPH_" + toIdentifier(stem) + "_H";
  raw_string_ostream out(text);
  out << "/* " << generatedMark << " The graph's own functions are at the end. */\n#ifndef "
      << guard << "\n#define " << guard << "\n\n"
      << selfContainedAbi() << (target == Target::Cuda ? withoutInclude(deviceHeader()) : "")
      << (any_of(entries, std::mem_fn(&EntryInfo::isModel)) ? withoutInclude(modelHeader()) : "")
      << (any_of(entries, takesSparseTensor) ? withoutInclude(sparseHeader()) : "")
      << "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n";
  for (const EntryInfo &entry : entries)
    writeEntry(out, entry);
  out << "\n#ifdef __cplusplus\n}\n#endif\n#endif\n";
  return text;
}

} // namespace sluice
