#include "Compile/Limits.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace sluice {
namespace {

constexpr int64_t maxNesting = 200;
constexpr int64_t maxOperators = 1000;
constexpr int64_t maxAliasBytes = 1 << 20;
constexpr int64_t maxOps = 250'000;

/// Follows brackets, operators and aliases, and no other syntax.
class TextScanner {
public:
  explicit TextScanner(StringRef text) : rest(text) {}

  /// What is wrong, or nothing.
  std::string scan() {
    while (!rest.empty()) {
      step();
      if (deepest > maxNesting)
        return llvm::formatv("the text nests more than {0} levels deep", maxNesting);
      if (operators > maxOperators)
        return llvm::formatv("an expression has more than {0} operators", maxOperators);
      if (defined && defined->borrowedBytes > maxAliasBytes)
        return llvm::formatv("an alias stands for more than {0} bytes of others", maxAliasBytes);
    }
    return {};
  }

  StringRef rest;

private:
  struct Alias {
    int64_t depth = 0, ownBytes = 0, borrowedBytes = 0;
  };

  StringRef takeWord() {
    StringRef word =
        rest.take_while([](char c) { return llvm::isAlnum(c) || StringRef("_$.").contains(c); });
    rest = rest.drop_front(word.size());
    return word;
  }

  void skipString() {
    while (!rest.empty() && !rest.consume_front("\"") && !rest.starts_with("\n"))
      rest = rest.substr(rest.starts_with("\\") ? 2 : 1);
  }

  void reach(int64_t level) {
    deepest = std::max(deepest, level);
    if (defined)
      defined->depth = std::max(defined->depth, level);
  }

  void meetAlias(char sigil) {
    std::string name = sigil + takeWord().str();
    if (depth == 0 && rest.ltrim().starts_with("=")) {
      defined = &aliases[name];
    } else if (auto found = aliases.find(name); found != aliases.end()) {
      Alias used = found->second;
      reach(depth + used.depth);
      if (defined)
        defined->borrowedBytes += used.ownBytes + used.borrowedBytes;
    }
  }

  void step() {
    size_t before = rest.size();
    if (StringRef word = takeWord(); !word.empty()) {
      operators += word == "mod" || word == "floordiv" || word == "ceildiv";
      if (depth == 0 && (word == "func.func" || word == "module"))
        defined = nullptr;
    } else if (rest.starts_with("//")) {
      rest = rest.drop_until([](char c) { return c == '\n' || c == '\r'; });
      return;
    } else if (!rest.consume_front("->") && !rest.consume_front(">=") &&
               !rest.consume_front("<=")) {
      char next = rest.front();
      rest = rest.drop_front();
      meetCharacter(next);
    }
    if (defined)
      defined->ownBytes += static_cast<int64_t>(before - rest.size());
  }

  void meetCharacter(char next) {
    if (next == '"')
      skipString();
    else if (next == '#' || next == '!')
      meetAlias(next);
    else if (StringRef("([{<").contains(next))
      reach(++depth);
    else if (StringRef(")]}>").contains(next))
      depth = std::max<int64_t>(depth - 1, 0);
    else if (StringRef("+-*").contains(next))
      ++operators;
    else if (next == ',' || next == '=')
      operators = 0;
    // A function has a body, which no alias does.
    if (next == '^' || next == '%')
      defined = nullptr;
  }

  int64_t depth = 0, deepest = 0, operators = 0;
  llvm::StringMap<Alias> aliases;
  /// The alias whose definition is being read.
  Alias *defined = nullptr;
};

class OpCounter {
public:
  explicit OpCounter(ModuleOp module) : symbols(module) {}

  /// Stops at `maxOps + 1`. Nothing, after an error, if it nests too deeply.
  std::optional<int64_t> count(Operation *op, int64_t level) {
    if (level > maxNesting) {
      emitError(op->getLoc(), "calls and regions nest more than ") << maxNesting << " levels deep";
      return std::nullopt;
    }
    if (auto call = dyn_cast<func::CallOp>(op))
      if (Operation *callee = symbols.lookup(call.getCallee()))
        return count(callee, level);
    // A function that calls itself finds its own entry. It is refused later, by name.
    bool isFunction = isa<func::FuncOp>(op);
    if (isFunction && !totals.try_emplace(op, 1).second)
      return totals.lookup(op);
    int64_t total = 1;
    for (Region &region : op->getRegions())
      for (Operation &nested : region.getOps()) {
        std::optional<int64_t> inside = count(&nested, level + 1);
        if (!inside)
          return std::nullopt;
        total = std::min(total + *inside, maxOps + 1);
      }
    if (isFunction)
      totals[op] = total;
    return total;
  }

private:
  SymbolTable symbols;
  DenseMap<Operation *, int64_t> totals;
};

} // namespace

LogicalResult checkTextLimits(StringRef text, StringRef path, MLIRContext &context) {
  TextScanner scanner(text);
  std::string fault = scanner.scan();
  if (fault.empty())
    return success();
  StringRef read = text.drop_back(scanner.rest.size());
  return emitError(FileLineColLoc::get(&context, path, read.count('\n') + 1,
                                       read.size() - (read.rfind('\n') + 1)),
                   fault);
}

LogicalResult checkSizeLimits(ModuleOp module) {
  std::optional<int64_t> total = OpCounter(module).count(module, 0);
  if (total > maxOps)
    return emitError(module.getLoc(), "with its calls inlined, the graph has more than ")
           << maxOps << " ops";
  return success(total.has_value());
}

} // namespace sluice
