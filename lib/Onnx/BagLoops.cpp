// ONNX has no embedding bag, so PyTorch's two exporters write a loop over the bags. Those loops,
// and no others, become `sluice.embedding_bag`. A loop must match a pattern whole.
#include "Graph/Bags.h"
#include "Onnx/Node.h"
#include "Onnx/Terms.h"

using namespace mlir;

namespace sluice::importer {
namespace {

struct Form {
  BagMode mode;
  std::string pattern;
  /// Which output is the sequence of rows, unless the loop gives a matrix.
  std::optional<int> sequence = {};
};

constexpr std::pair<BagMode, const char *> reductions[] = {
    {BagMode::Sum, "ReduceSum"}, {BagMode::Mean, "ReduceMean"}, {BagMode::Max, "ReduceMax"}};

/// The TorchScript exporter counts the steps, and slices the ids of each bag.
std::vector<Form> countedLoops() {
  std::string bounds = "Unsqueeze(Gather($offsets, step), 0), Unsqueeze(Gather($ends, step), 0), 0";
  std::string rows = "Gather($table, Slice($ids, " + bounds + "))";
  std::string weighted = "Mul(" + rows + ", Unsqueeze(Slice($weights, " + bounds + "), 1))";
  std::vector<Form> forms;
  for (auto [mode, op] : reductions)
    for (const std::string &terms : {rows, weighted})
      for (std::string goesOn : {"1", "Cast<to=9>(1)"})
        forms.push_back(
            {mode, "Loop($count, 1, " + goesOn + ", " + op + "<keepdims=0>(" + terms + ", 0))"});
  return forms;
}

/// A loop that carries a counter and a list. The exporter puts those two in either order.
struct WhileLoop {
  bool countsFirst;
  /// A `'` if it is nested.
  std::string mark;

  std::string counter() const { return (countsFirst ? "carried0" : "carried1") + mark; }
  std::string list() const { return (countsFirst ? "carried1" : "carried0") + mark; }
  std::string pattern(const std::string &starts, const std::string &first, const std::string &end,
                      const std::string &longerList) const {
    std::string next = "Add(" + counter() + ", 1)";
    return "Loop(none, " + starts + ", " + (countsFirst ? first + ", []" : "[], " + first) +
           ", Less(" + next + ", " + end + "), " +
           (countsFirst ? next + ", " + longerList : longerList + ", " + next) + ")";
  }
};

/// With a padding row, an inner loop lists the positions of a bag's other ids.
std::string unpaddedPositions(const std::string &bag, const WhileLoop &loop) {
  std::string first = "Gather($offsets, " + bag + ")",
              end = "Gather($offsets, Add(" + bag + ", 1))";
  std::string id = "Gather($ids, " + loop.counter() + ")";
  std::string counts =
      "Not(Equal(If(Less(" + id + ", 0), Add(" + id + ", $height), " + id + "), $padding))";
  std::string longer = "Concat(" + loop.list() + ", Reshape(" + loop.counter() + ", -1))";
  std::string whole = loop.pattern("Less(" + first + ", " + end + ")", first, end,
                                   "If(" + counts + ", " + longer + ", " + loop.list() + ")");
  return loop.countsFirst ? "output1(" + whole + ")" : whole;
}

/// The `torch.export` one looks all rows up first, and adds a row for each bag to a sequence.
void addSequenceLoops(std::vector<Form> &forms, const WhileLoop &loop) {
  auto add = [&](BagMode mode, const std::string &isEmpty, const std::string &row) {
    std::string longer = "SequenceInsert(" + loop.list() + ", If(" + isEmpty + ", 0, " + row + "))";
    forms.push_back(
        {mode, loop.pattern("$starts", "0", "$count", longer), loop.countsFirst ? 1 : 0});
  };
  std::string place = "Reshape(" + loop.counter() + ", -1)";
  std::string start = "Slice($offsets, " + place + ", Add(" + place + ", 1))";
  std::string end = "Slice($offsets, Add(" + place + ", 1), Add(" + place + ", 2))";
  std::string rows = "Slice($rows, " + start + ", " + end + ")", sum = "ReduceSum(" + rows + ", 0)";
  std::string isEmpty = "Equal(" + start + ", " + end + ")";
  add(BagMode::Sum, isEmpty, sum);
  // The last bag runs to the end of the ids.
  std::string ifLast = "If(Equal(" + loop.counter() + ", $last), ",
              rest = "Sub($length, " + start + ")";
  add(BagMode::Mean, isEmpty,
      ifLast + "If(Greater(" + rest + ", 0), Div(" + sum + ", Cast<to=1>(" + rest + ")), " + sum +
          "), ReduceMean(" + rows + ", 0))");
  add(BagMode::Max, isEmpty,
      "ReduceMax(" + ifLast + "Slice($rows, " + start + ", $length), " + rows + "), 0)");
  for (bool countsFirst : {false, true})
    for (std::string kept = unpaddedPositions(loop.counter(), {countsFirst, "'"});
         auto [mode, op] : reductions)
      add(mode, "Equal(Size(" + kept + "), 0)", op + ("(Gather($rows, " + kept + "), 0)"));
}

std::vector<Form> allForms() {
  std::vector<Form> forms = countedLoops();
  for (bool countsFirst : {false, true})
    addSequenceLoops(forms, {countsFirst, ""});
  return forms;
}

/// Checks what a pattern leaves open, and builds the bag.
class BagLoop {
public:
  BagLoop(Node &node, Terms &terms, BagMode mode, Captures found)
      : node(node), terms(terms), mode(mode), found(std::move(found)) {}

  Tensor build() {
    Tensor offsets = tensorOf("offsets");
    require(offsets.rank() == 1);
    if (found.contains("rows"))
      findLookup();
    else
      require(areLaterOffsets(offsets));
    graph::Bags bags{tensorOf("table"), tensorOf("ids"), offsets, findWeights()};
    require(bags.ids.rank() == 1 && (!bags.weights || mode == BagMode::Sum));
    length = bags.ids.shape()[0];
    node.builder.sizes.requireEqual(numberOf(found["count"]) + 1, offsets.shape()[0],
                                    "the offsets do not suit the number of bags");
    if (found.contains("starts"))
      require(found["starts"]->head == (numberOf(found["count"]) == 0 ? "0" : "1") ||
              matches(terms.producerOf(found["starts"]), "Less(0, $count)", found));
    if (found.contains("last"))
      require(numberOf(found["last"]) == numberOf(found["count"]) - 1 &&
              numberOf(found["length"]) == length);

    NamedAttrList settings({{"mode", BagModeAttr::get(node.b.getContext(), mode)}});
    if (found.contains("padding")) {
      Extent padding = numberOf(found["padding"]);
      require(!padding.isOpen() && padding.isCount());
      settings.set("padding_idx", node.b.getI64IntegerAttr(*padding.constant()));
    }
    // The exporters add the last offset themselves, unless the model has it.
    Captures joined;
    if (matches(terms.producerOf(found["offsets"]), "Concat($own, $end)", joined) &&
        !joined["own"]->tensor.empty() && findNumber(joined["end"]) == length)
      bags.offsets = node.importer.tensorNamed(joined["own"]->tensor);
    else
      settings.set("include_last_offset", node.b.getUnitAttr());
    return embeddingBag(bags, settings);
  }

private:
  static void require(bool holds) {
    if (!holds)
      fail("it is like an embedding bag's loop, but does something else");
  }

  Tensor tensorOf(StringRef name) {
    const Term *term = found.lookup(name);
    require(term);
    // A vector of one element has become its number.
    if (int64_t number = 0; !StringRef(term->head).getAsInteger(10, number))
      return node.builder.full(node.b.getI64Type(), Extent(1), Extent(number));
    require(!term->tensor.empty());
    return node.importer.tensorNamed(term->tensor);
  }

  std::optional<Extent> findNumber(const Term *term) {
    if (int64_t number = 0; !StringRef(term->head).getAsInteger(10, number))
      return number;
    if (Captures parts; matches(term, "Sub($from, 1)", parts))
      return numberOf(parts["from"]) - 1;
    if (Captures parts; matches(term, "Shape<end=1>($of)", parts) && !parts["of"]->tensor.empty())
      return product(node.importer.tensorNamed(parts["of"]->tensor).shape());
    const auto *elements =
        term->tensor.empty() ? nullptr : node.importer.tensorNamed(term->tensor).elements();
    const Extent *only =
        elements && elements->size() == 1 ? std::get_if<Extent>(elements->data()) : nullptr;
    return only ? std::optional(*only) : std::nullopt;
  }

  Extent numberOf(const Term *term) {
    std::optional<Extent> number = findNumber(term);
    require(number.has_value());
    return *number;
  }

  bool areLaterOffsets(const Tensor &offsets) {
    std::string rest = "Slice($offsets, 1, " + std::to_string(INT64_MAX) + ", 0, 1)";
    if (matches(terms.producerOf(found["ends"]), rest, found))
      return true;
    Tensor ends = tensorOf("ends");
    return offsets.elements() && ends.elements() && !offsets.elements()->empty() &&
           llvm::equal(llvm::drop_begin(*offsets.elements()), *ends.elements());
  }

  /// Finds the table, the ids and the weights that gave the rows.
  void findLookup() {
    const Term *rows = terms.producerOf(found["rows"]);
    if (matches(rows, "Mul($plain, $column)", found))
      rows = terms.producerOf(found["plain"]);
    require(matches(rows, "Gather($table, $ids)", found));
  }

  /// Null if there are none, or if all are 1.
  Tensor findWeights() {
    if (!found.contains("column") || found["column"]->head == "1")
      return found.contains("weights") ? tensorOf("weights") : Tensor();
    Tensor column = tensorOf("column");
    require(column.rank() == 2 && column.shape()[1] == 1);
    return isAllOnes(found["column"]) ? Tensor() : reshape(column, column.shape()[0]);
  }

  /// The exporter has a constant of ones for them, which it may have stretched already.
  bool isAllOnes(const Term *term) {
    if (term->head == "1" || term->tensor.empty())
      return term->head == "1";
    Captures parts;
    if (const Term *producer = terms.producerOf(term);
        matches(producer, "Unsqueeze($source, 1)", parts) ||
        matches(producer, "Expand($source, $shape)", parts))
      return isAllOnes(parts["source"]);
    const TensorProto *weight = node.importer.model.initializers.lookup(term->tensor);
    if (!weight || weight->data_type() != TensorProto::FLOAT ||
        node.importer.model.isDefault(term->tensor))
      return false;
    sluice::Tensor stored = node.importer.model.read(*weight);
    float one = 1;
    for (size_t offset = 0; offset < stored.byteSize(); offset += sizeof one)
      if (stored.bytes().substr(offset, sizeof one) !=
          StringRef(reinterpret_cast<char *>(&one), sizeof one))
        return false;
    return true;
  }

  Node &node;
  Terms &terms;
  BagMode mode;
  Captures found;
  Extent length;
};

Tensors translateLoop(Node &node) {
  static const std::vector<Form> forms = allForms();
  node.attribute("body", AttributeProto::GRAPH);
  Terms terms(node.importer);
  const Term *loop = terms.ofLoop(node.proto);
  for (const Form &form : forms) {
    Captures found;
    if (!matches(loop, form.pattern, found))
      continue;
    Tensor bags = BagLoop(node, terms, form.mode, found).build();
    if (!form.sequence)
      return {bags};
    if (*form.sequence < node.proto.output_size())
      node.importer.sequences[node.proto.output(*form.sequence)] = bags;
    return {};
  }
  fail("the only loops that Sluice reads are those of an exported EmbeddingBag");
}

Tensors translateSequenceEmpty(Node &node) {
  node.integer("dtype", 0);
  for (const std::string &name : node.proto.output())
    node.importer.sequences[name] = {};
  return {};
}

Tensor translateConcatFromSequence(Node &node) {
  Tensor rows = node.has(0) ? node.importer.sequences.lookup(node.proto.input(0)) : Tensor();
  if (!rows || node.integer("axis") != 0 || node.integer("new_axis", 0) != 0)
    fail("the only sequences that Sluice reads are those of an exported EmbeddingBag");
  return rows;
}

} // namespace

void addBagLoops(Translations &table) {
  table.add("ConcatFromSequence", translateConcatFromSequence).isPartial = true;
  table.add("Loop", translateLoop).isPartial = true;
  table.add("SequenceEmpty", translateSequenceEmpty).isPartial = true;
}

} // namespace sluice::importer
