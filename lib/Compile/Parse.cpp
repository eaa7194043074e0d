#include "Compile/Parse.h"
#include "Compile/Limits.h"
#include "Fail.h"
#include "Graph/OpList.h"
#include "Support/Signature.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace sluice {
namespace {

/// Null for a value that has only a number.
StringAttr findName(Value value, const AsmParserState &state) {
  SMRange range;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (const auto *block = state.getBlockDef(argument.getOwner());
        block && argument.getArgNumber() < block->arguments.size())
      range = block->arguments[argument.getArgNumber()].loc;
  } else if (const auto *op = state.getOpDef(value.getDefiningOp())) {
    for (const auto &group : op->resultGroups)
      if (group.startIndex == cast<OpResult>(value).getResultNumber())
        range = group.definition.loc;
  }
  if (!range.isValid())
    return nullptr;
  StringRef name(range.Start.getPointer(), range.End.getPointer() - range.Start.getPointer());
  if (!name.consume_front("%") || name.empty() || llvm::isDigit(name.front()))
    return nullptr;
  return StringAttr::get(value.getContext(), name);
}

void keepNames(func::FuncOp function, const AsmParserState &state) {
  if (function.isExternal())
    return;
  for (BlockArgument argument : function.getArguments())
    if (StringAttr name = findName(argument, state);
        name && !function.getArgAttr(argument.getArgNumber(), Signature::nameAttrName))
      function.setArgAttr(argument.getArgNumber(), Signature::nameAttrName, name);
  for (Operation &op : function.front()) {
    if (op.getNumResults() > 0)
      if (StringAttr name = findName(op.getResult(0), state))
        op.setLoc(NameLoc::get(name, op.getLoc()));
    if (!isa<func::ReturnOp>(op))
      continue;
    for (OpOperand &result : op.getOpOperands())
      if (StringAttr name = findName(result.get(), state);
          name && !function.getResultAttr(result.getOperandNumber(), Signature::nameAttrName))
        function.setResultAttr(result.getOperandNumber(), Signature::nameAttrName, name);
  }
}

bool holdsInfinity(Attribute constant) {
  auto isInfinite = std::mem_fn(&APFloat::isInfinity);
  if (auto scalar = dyn_cast<FloatAttr>(constant))
    return isInfinite(scalar.getValue());
  auto dense = dyn_cast<DenseFPElementsAttr>(constant);
  return dense && (dense.isSplat() ? isInfinite(*dense.begin()) : llvm::any_of(dense, isInfinite));
}

/// MLIR's parser turns a decimal that is too large for its type into an infinity. A real one can be
/// written only in hexadecimal, here or in an alias.
LogicalResult checkRange(arith::ConstantOp constant, const AsmParserState &state) {
  const auto *definition = state.getOpDef(constant);
  if (!definition || !holdsInfinity(constant.getValue()))
    return success();
  SMRange range = definition->scopeLoc;
  StringRef text(range.Start.getPointer(), range.End.getPointer() - range.Start.getPointer());
  if (text.contains("0x") || text.contains('#'))
    return success();
  return constant.emitError("a number does not fit in ")
         << getElementTypeOrSelf(constant.getType());
}

OwningOpRef<ModuleOp> buildGraph(StringRef opList, StringRef name, MLIRContext &context) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  try {
    graph::buildOpList(*module, orFail(llvm::json::parse(opList), "read the op list"));
  } catch (const Error &error) {
    fail(name + ": " + error.what());
  }
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}

/// Null unless the text names a dialect that must be lowered first.
const char *adviceFor(StringRef text) {
  static const std::pair<StringRef, const char *> forms[] = {
      {"tm_tensor", "this op is of torch-mlir's tm_tensor dialect, as its scans, sorts, scatters "
                    "and attention are; decompose it before the "
                    "export, or use sluice.torch.export"},
      {"hlo",
       "this is StableHLO; lower it first, with stablehlo-opt --stablehlo-legalize-to-linalg"},
      {"tosa",
       "this is TOSA; lower it first, with mlir-opt --pass-pipeline='builtin.module(func.func("
       "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor,canonicalize))'"},
      {"torch",
       "this is the torch dialect; export it with output_type=\"linalg-on-tensors\", or run "
       "torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline"}};
  for (const auto &[name, advice] : forms)
    if (text.contains(name))
      return advice;
  return nullptr;
}

/// Rewords the parser's complaint about such a dialect, and passes it on.
LogicalResult adviseOnDialect(Diagnostic &diagnostic, StringRef source) {
  std::string message = diagnostic.str();
  if (!StringRef(message).contains_insensitive("dialect"))
    return failure();
  // For an op in the generic form, only its place tells the dialect.
  if (auto place = dyn_cast<FileLineColLoc>(diagnostic.getLocation()); place && place.getLine()) {
    for (unsigned line = 1; line < place.getLine(); ++line)
      source = source.split('\n').second;
    message += source.split('\n').first.split('.').first;
  }
  if (const char *advice = adviceFor(message)) {
    diagnostic = Diagnostic(diagnostic.getLocation(), diagnostic.getSeverity());
    diagnostic << advice;
  }
  return failure();
}

OwningOpRef<ModuleOp> parseSource(const Graph &graph, MLIRContext &context) {
  StringRef source = graph.source;
  if (source.consume_front(graph::opListMark))
    return buildGraph(source, graph.path, context);
  source.consume_front("\xEF\xBB\xBF");
  Location start = FileLineColLoc::get(&context, graph.path, 0, 0);
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF")) {
    emitError(start, "the graph is UTF-16 text; save it as UTF-8");
    return nullptr;
  }
  if (source.starts_with("PK\3\4")) {
    emitError(start, "this is a zip archive, such as a PyTorch checkpoint, and no graph; compile a "
                     "module with sluice.torch.export, or export it to ONNX");
    return nullptr;
  }
  ScopedDiagnosticHandler adviser(
      &context, [&](Diagnostic &diagnostic) { return adviseOnDialect(diagnostic, source); });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(source, graph.path), SMLoc());
  ParserConfig config(&context);
  if (isBytecode(*sources.getMemoryBuffer(sources.getMainFileID())))
    return parseSourceFile<ModuleOp>(sources, config);

  Block top;
  AsmParserState state;
  if (failed(checkTextLimits(source, graph.path, context)) ||
      failed(parseAsmSourceFile(sources, &top, config, &state)))
    return nullptr;
  if (top.walk([&](arith::ConstantOp op) { return WalkResult(checkRange(op, state)); })
          .wasInterrupted())
    return nullptr;
  top.walk([&](func::FuncOp function) { keepNames(function, state); });
  return mlir::detail::constructContainerOpForParserIfNecessary<ModuleOp>(&top, &context, start);
}

} // namespace

OwningOpRef<ModuleOp> parseGraph(const Graph &graph, MLIRContext &context) {
  OwningOpRef<ModuleOp> module = parseSource(graph, context);
  return module && succeeded(checkSizeLimits(*module)) ? std::move(module) : nullptr;
}

} // namespace sluice
