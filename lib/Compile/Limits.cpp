#include "Compile/Limits.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace sluice {
namespace {

constexpr int64_t maxNesting = 200;
/// A debug location nests twice for each frame of a traceback.
constexpr int64_t maxNestingByAliases = 1000;
constexpr int64_t maxOperators = 1000, maxDigits = 1000, maxIntegerBits = 128;
constexpr int64_t maxAliasBytes = 1 << 20;
constexpr int64_t maxOps = 250'000;

/// Follows brackets, operators, numbers and aliases, and no other syntax.
class TextScanner {
public:
  explicit TextScanner(StringRef text) : rest(text) {}

  /// What is wrong, or nothing.
  std::string scan() {
    while (!rest.empty() && fault.empty())
      step();
    return fault;
  }

  StringRef rest;

private:
  struct Alias {
    int64_t depth = 0, ownBytes = 0, borrowedBytes = 0;
    bool isLocation = false;
  };

  void limit(int64_t value, int64_t most, const char *message) {
    if (value > most && fault.empty())
      fault = llvm::formatv(message, most);
  }

  StringRef take(function_ref<bool(char)> fits) {
    StringRef taken = rest.take_while(fits);
    rest = rest.drop_front(taken.size());
    return taken;
  }

  static bool isInWord(char c) { return llvm::isAlnum(c) || StringRef("_$.").contains(c); }

  static StringRef withoutLeadingSpace(StringRef text) {
    for (text = text.ltrim(); text.starts_with("//"); text = text.ltrim())
      text = text.drop_until([](char c) { return c == '\n' || c == '\r'; });
    return text;
  }

  void skipString() {
    while (!rest.empty() && !rest.consume_front("\"") && !rest.starts_with("\n"))
      rest = rest.substr(rest.starts_with("\\") ? 2 : 1);
  }

  void reach(int64_t depthOfAlias) {
    limit(std::ssize(openers), maxNesting, "the text nests more than {0} levels deep");
    int64_t level = std::ssize(openers) + depthOfAlias;
    limit(level, maxNestingByAliases, "aliases nest more than {0} levels deep");
    if (defined)
      defined->depth = std::max(defined->depth, level);
  }

  void meetAlias(char sigil) {
    std::string name = sigil + take([](char c) { return isInWord(c) || c == '-'; }).str();
    if (StringRef after = withoutLeadingSpace(rest); openers.empty() && after.consume_front("=")) {
      defined = &aliases[name];
      defined->isLocation = withoutLeadingSpace(after).starts_with("loc");
    } else if (auto found = aliases.find(name); found != aliases.end()) {
      Alias used = found->second;
      reach(used.depth);
      // No message spells out a location.
      int64_t bytes = used.ownBytes + used.borrowedBytes;
      limit(expandedBytes += used.isLocation ? 0 : bytes, maxGraphBytes,
            "the aliases in use stand for more than {0} bytes");
      if (defined)
        limit(defined->borrowedBytes += bytes, maxAliasBytes,
              "an alias stands for more than {0} bytes of others");
    }
  }

  void meetWord(StringRef word) {
    if (word == "mod" || word == "floordiv" || word == "ceildiv")
      meetCharacter('*');
    if (openers.empty() && (word == "func.func" || word == "module"))
      defined = nullptr;
    // An element type follows the last `x` of a shape.
    StringRef type = word.substr(word.rfind('x') + 1);
    if (int64_t bits = 0;
        (type.consume_front("i") || type.consume_front("si") || type.consume_front("ui")) &&
        !type.getAsInteger(10, bits))
      limit(bits, maxIntegerBits, "an integer type has more than {0} bits");
  }

  void step() {
    rest = withoutLeadingSpace(rest);
    size_t before = rest.size();
    if (!rest.empty() && llvm::isDigit(rest.front())) {
      bool isHex = rest.consume_front("0x");
      limit(std::ssize(take(isHex ? llvm::isHexDigit : llvm::isDigit)), maxDigits,
            "a number has more than {0} digits");
    } else if (StringRef word = take(isInWord); !word.empty()) {
      meetWord(word);
    } else if (!rest.empty() && !rest.consume_front("->")) {
      meetCharacter(std::exchange(rest, rest.drop_front()).front());
    }
    if (defined)
      defined->ownBytes += static_cast<int64_t>(before - rest.size());
  }

  void meetCharacter(char next) {
    if (next == '"') {
      skipString();
    } else if (next == '#' || next == '!') {
      meetAlias(next);
    } else if (next == '%' || next == '^' || next == '@') {
      take([](char c) { return isInWord(c) || c == '-'; });
      // Only an op has values and blocks, and its name may have been in quotes.
      defined = next == '@' ? defined : nullptr;
    } else if (StringRef("([{<").contains(next)) {
      openers.push_back(next);
      reach(0);
    } else if (size_t kind = StringRef(")]}>").find(next); kind != StringRef::npos) {
      close("([{<"[kind]);
    } else if (StringRef("+-*").contains(next)) {
      limit(++operators, maxOperators, "an expression has more than {0} operators");
    } else if (next == ',' || next == '=') {
      operators = 0;
    }
  }

  /// In an affine set, `<` and `>` compare.
  void close(char opener) {
    while (opener != '<' && !openers.empty() && openers.back() == '<')
      openers.pop_back();
    if (!openers.empty() && openers.back() == opener)
      openers.pop_back();
  }

  std::string fault, openers;
  int64_t operators = 0, expandedBytes = 0;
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
  OpCounter counter(module);
  int64_t ofEntries = 0;
  for (Operation &op : module.getOps()) {
    std::optional<int64_t> count = counter.count(&op, 0);
    if (!count)
      return failure();
    // A private function counts where it is called, but is inlined into even if it never is.
    auto function = dyn_cast<func::FuncOp>(op);
    ofEntries += function && function.isPrivate() ? 0 : *count;
    if (std::max(ofEntries, *count) > maxOps)
      return emitError(op.getLoc(), "with its calls inlined, the graph has more than ")
             << maxOps << " ops";
  }
  return success();
}

} // namespace sluice
