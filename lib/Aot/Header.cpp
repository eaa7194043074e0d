#include "Aot/Header.h"
#include "Aot/Embedded.h"
#include "Compile/Description.h"
#include "Files/Tensor.h"

#include "llvm/ADT/StringSet.h"

using namespace llvm;

namespace sluice {
namespace {

/// Keywords of C and C++, lower-case macros, and what the wrapper itself names.
constexpr StringLiteral reservedNames =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl complex concept const const_cast consteval constexpr constinit "
    "continue decltype default delete do double dynamic_cast else enum errno explicit export "
    "extern false float for friend goto if imaginary inline int linux long mutable namespace new "
    "noexcept noreturn not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static static_assert "
    "static_cast stderr stdin stdout struct switch template this thread_local throw true try "
    "typedef typeid typename typeof union unix unsigned using virtual void volatile while xor "
    "xor_eq context arguments scalars sluice_tensor sluice_sparse_argument";

std::vector<std::string> parameterNames(const EntryInfo &entry) {
  StringSet<> taken(from_range, split(reservedNames, ' '));
  taken.insert(entry.symbol + "_call");
  std::vector<std::string> names;
  for (const ArgumentInfo &argument : entry.arguments) {
    std::string name = toIdentifier(argument.name);
    // Macros, types and the C library's own names look like these.
    if (!isLower(name.front()) || StringRef(name).ends_with("_t"))
      name = "arg_" + name + (StringRef(name).ends_with("_t") ? "_" : "");
    while (!taken.insert(name).second)
      name += "_";
    names.push_back(name);
  }
  return names;
}

std::string scalarCType(DLDataType type) {
  if (type.code == kDLFloat && type.bits > 16)
    return type.bits == 32 ? "float" : "double";
  // A half is passed as its bits.
  return (type.code == kDLInt ? "int" : "uint") + std::to_string(type.bits) + "_t";
}

std::string parameterType(const ArgumentInfo &argument, bool isInput) {
  if (argument.kind == SLUICE_SCALAR)
    return scalarCType(argument.dtype) + " ";
  if (argument.kind == SLUICE_SHAPE)
    return "const SluiceSparseTensor *";
  return isInput && !argument.isInOut ? "const DLTensor *" : "DLTensor *";
}

void writeWrapper(raw_ostream &out, const EntryInfo &entry) {
  std::vector<std::string> names = parameterNames(entry);
  out << "static inline SluiceStatus " << entry.symbol << "_run(\n    SluiceContext *context";
  for (auto [position, argument, name] : enumerate(entry.arguments, names)) {
    bool isInput = position < entry.numInputs;
    out << ",\n    " << parameterType(argument, isInput) << name << " /* "
        << (argument.isInOut ? "in-out: "
            : isInput        ? "in: "
                             : "out: ")
        << typeName(argument.dtype)
        << (argument.kind == SLUICE_SCALAR ? "" : shapeText(argument.shape)) << " */";
  }
  out << ") {\n  const DLTensor *arguments[" << names.size() << "];\n";
  if (auto count = count_if(entry.arguments, [](auto &each) { return each.kind != SLUICE_TENSOR; }))
    out << "  DLTensor scalars[" << count << "];\n";
  int scalars = 0;
  for (auto [position, argument, name] : enumerate(entry.arguments, names)) {
    if (argument.kind == SLUICE_TENSOR)
      out << formatv("  arguments[{0}] = {1};\n", position, name);
    else if (argument.kind == SLUICE_SHAPE)
      out << formatv("  arguments[{0}] = sluice_sparse_argument({1}, &scalars[{2}]);\n", position,
                     name, scalars++);
    else
      out << formatv("  scalars[{0}] = sluice_tensor(&{1}, {2}, {3}, 0, NULL);\n"
                     "  arguments[{4}] = &scalars[{0}];\n",
                     scalars++, name, int(argument.dtype.code), int(argument.dtype.bits), position);
  }
  out << "  return " << entry.symbol << "_call(context, arguments, " << names.size() << ");\n}\n";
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
  out << "\n";
  writeWrapper(out, entry);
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
  out << "/* Generated by Sluice. The graph's own functions are at the end. */\n#ifndef " << guard
      << "\n#define " << guard << "\n\n"
      << selfContainedAbi() << (target == Target::Cuda ? withoutInclude(deviceHeader()) : "")
      << (any_of(entries, takesSparseTensor) ? withoutInclude(sparseHeader()) : "")
      << "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n";
  for (const EntryInfo &entry : entries)
    writeEntry(out, entry);
  out << "\n#ifdef __cplusplus\n}\n#endif\n#endif\n";
  return text;
}

} // namespace sluice
