#include "Graph/Elementwise.h"
#include "Fail.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice::graph {
namespace {

/// `linalg` and `arith` take only integers without a sign.
Value withElements(Emitter &b, Value tensor, Type type) {
  if (elementTypeOf(tensor) == type)
    return tensor;
  return tensor::BitcastOp::create(b, cast<ShapedType>(tensor.getType()).clone(type), tensor);
}

AffineMap mapOf(ArrayRef<int64_t> loops, size_t count, MLIRContext *context) {
  auto index = llvm::map_to_vector(loops, [&](int64_t loop) {
    return loop < 0 ? getAffineConstantExpr(0, context) : getAffineDimExpr(loop, context);
  });
  return AffineMap::get(count, 0, index, context);
}

/// The block need not belong to an op.
Emitter emitterFor(Builder &builder, Block &block) {
  Emitter b(builder.b.getLoc(), builder.b.getContext());
  b.setInsertionPointToEnd(&block);
  return b;
}

bool isOpen(const Element &element) {
  return std::holds_alternative<Extent>(element) && std::get<Extent>(element).isOpen();
}

/// Nothing unless the formula folds to a constant at each position.
std::optional<std::vector<Element>> evaluate(ArrayRef<Tensor> operands, ArrayRef<Extent> shape,
                                             Formula formula, Type type) {
  auto isConstant = [](const Tensor &each) {
    return each.elements() && llvm::none_of(*each.elements(), isOpen);
  };
  if (!isSmall(shape) || !llvm::all_of(operands, isConstant))
    return std::nullopt;
  Builder &builder = operands.front().builder();
  auto all = llvm::map_to_vector(
      operands, [&](const Tensor &each) { return broadcastElements(each, shape); });
  std::vector<Element> results;
  for (size_t place = 0; place < all.front().size(); ++place) {
    Block scratch;
    Emitter b = emitterFor(builder, scratch);
    SmallVector<Scalar> terms;
    for (auto [operand, elements] : llvm::zip(operands, all))
      terms.push_back(Scalar::of(b, builder.sizes, elements[place], operand.type()).widened());
    std::optional<Element> result = formula(terms).to(type).element();
    if (!result)
      return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

/// Floats outweigh integers, and those bools. Rank 0 counts only for a weightier kind of number.
auto weightOf(const Tensor &tensor) {
  return std::tuple(isa<FloatType>(tensor.type()), !tensor.type().isInteger(1), tensor.rank() > 0);
}

Type commonType(Type first, Type second) {
  unsigned own = first.getIntOrFloatBitWidth(), other = second.getIntOrFloatBitWidth();
  if (first != second && isa<FloatType>(first) && own == other)
    return widenedType(first);
  if (first.isUnsignedInteger() == second.isUnsignedInteger())
    return own >= other ? first : second;
  unsigned bits = first.isUnsignedInteger() ? std::max(2 * own, other) : std::max(own, 2 * other);
  if (bits > 64)
    fail("no type holds both " + typeText(first) + " and " + typeText(second));
  return IntegerType::get(first.getContext(), bits);
}

} // namespace

bool isSmall(ArrayRef<Extent> shape) {
  int64_t count = 1;
  for (const Extent &each : shape) {
    int64_t extent = each.constant().value_or(-1);
    if (extent < 0 || extent > maxKnownElements || (count *= extent) > maxKnownElements)
      return false;
  }
  return true;
}

std::vector<Element> broadcastElements(const Tensor &tensor, ArrayRef<Extent> shape) {
  SmallVector<int64_t> own = writtenShape(tensor.shape()), wide = writtenShape(shape);
  SmallVector<int64_t> strides = computeStrides(wide);
  std::vector<Element> elements;
  for (int64_t place = 0; place < *product(shape).constant(); ++place) {
    SmallVector<int64_t> at = mlir::delinearize(place, strides);
    int64_t source = 0;
    for (auto [extent, coordinate] : llvm::zip(own, ArrayRef(at).take_back(own.size())))
      source = source * extent + coordinate % extent;
    elements.push_back((*tensor.elements())[source]);
  }
  return elements;
}

Tensor generate(Builder &builder, Type type, ArrayRef<Extent> shape, ArrayRef<Read> reads,
                function_ref<Scalar(Emitter &, Scalars)> formula, int64_t summed) {
  Emitter &outer = builder.b;
  Type stored = withoutSign(type);
  RankedTensorType written = builder.typeOf(stored, shape);
  size_t loops = shape.size() + summed;

  // The body stands apart until the end, since it may ask for extents, which must come before it.
  auto body = std::make_unique<Block>();
  Emitter b = emitterFor(builder, *body);
  Values inputs;
  SmallVector<AffineMap> maps;
  SmallVector<Scalar> terms;
  for (const auto &[tensor, own] : reads) {
    Type element = tensor.type();
    if (tensor.uniformElement() && summed == 0 && product(tensor.shape()) == 1) {
      terms.push_back(Scalar::of(b, builder.sizes, *tensor.uniformElement(), element).widened());
      continue;
    }
    inputs.push_back(withElements(outer, tensor.value(), withoutSign(element)));
    maps.push_back(mapOf(own, loops, b.getContext()));
    terms.push_back(
        Scalar(b, body->addArgument(withoutSign(element), b.getLoc()), element).widened());
  }
  Scalar before(b, body->addArgument(stored, b.getLoc()), type), result = formula(b, terms);
  linalg::YieldOp::create(b, (summed > 0 ? before.widened() + result : result).to(type).value);

  Value start = summed > 0 ? builder.full(stored, shape, Extent(0)).value()
                           : tensor::EmptyOp::create(outer, builder.sizes.mixed(shape), stored);
  maps.push_back(mapOf(llvm::to_vector(llvm::seq(std::ssize(shape))), loops, b.getContext()));
  SmallVector<utils::IteratorType> kinds(shape.size(), utils::IteratorType::parallel);
  kinds.resize(loops, utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(outer, written, inputs, start, maps, kinds);
  op.getRegion().push_back(body.release());
  return builder.wrap(withElements(outer, op.getResult(0), type), shape);
}

Shape broadcastShape(Builder &builder, ArrayRef<Extent> first, ArrayRef<Extent> second) {
  if (first.size() < second.size())
    return broadcastShape(builder, second, first);
  Shape shape(first);
  for (auto [extent, other] : llvm::zip(MutableArrayRef(shape).take_back(second.size()), second)) {
    if (extent == other || other == 1)
      continue;
    if (extent != 1 && !extent.isOpen() && !other.isOpen())
      fail("the shapes " + shapeText(first) + " and " + shapeText(second) +
           " cannot be broadcast together");
    if (extent.isOpen() && other.isOpen())
      builder.sizes.requireEqual(extent, other,
                                 "two open extents differ, and only a fixed 1 is broadcast");
    else if (extent == 1 || extent.isOpen())
      extent = other;
  }
  return shape;
}

Read broadcastRead(const Tensor &tensor, ArrayRef<Extent> shape) {
  int64_t loop = std::ssize(shape) - tensor.rank();
  if (loop < 0)
    fail(shapeText(tensor.shape()) + " cannot be broadcast to " + shapeText(shape));
  Read read{tensor, {}};
  for (const Extent &extent : tensor.shape()) {
    if (extent != 1 && extent != shape[loop] && !extent.isOpen() && !shape[loop].isOpen())
      fail(shapeText(tensor.shape()) + " cannot be broadcast to " + shapeText(shape));
    read.loops.push_back(extent == 1 && shape[loop] != 1 ? -1 : loop);
    ++loop;
  }
  return read;
}

Tensor apply(ArrayRef<Tensor> operands, Formula formula, Type type) {
  Builder &builder = operands.front().builder();
  type = type ? type : operands.front().type();
  Shape shape;
  for (const Tensor &operand : operands)
    shape = broadcastShape(builder, shape, operand.shape());
  if (auto elements = evaluate(operands, shape, formula, type))
    return builder.known(type, shape, std::move(*elements));
  auto reads =
      llvm::map_to_vector(operands, [&](const Tensor &each) { return broadcastRead(each, shape); });
  return generate(builder, type, shape, reads, [&](Emitter &, Scalars x) { return formula(x); });
}

Tensor convert(const Tensor &tensor, Type type) {
  if (tensor.type() == type)
    return tensor;
  // An extent is taken to fit in i32.
  auto holdsExtents = [](Type each) {
    return each.isSignlessInteger(32) || each.isSignlessInteger(64);
  };
  if (holdsExtents(type) && holdsExtents(tensor.type()) && tensor.elements() &&
      llvm::any_of(*tensor.elements(), isOpen))
    return tensor.builder().known(type, tensor.shape(), *tensor.elements());
  return apply(tensor, [](Scalars x) { return x[0]; }, type);
}

Tensors promote(ArrayRef<Tensor> tensors) {
  auto most = weightOf(*std::ranges::max_element(tensors, {}, weightOf));
  Type type;
  for (const Tensor &each : tensors)
    if (weightOf(each) == most)
      type = type ? commonType(type, each.type()) : each.type();
  return llvm::map_to_vector<2>(tensors, [&](const Tensor &each) { return convert(each, type); });
}

Tensor arange(Builder &builder, Type type, const Extent &count, const Element &start,
              const Element &step) {
  const auto *first = std::get_if<Extent>(&start), *stride = std::get_if<Extent>(&step);
  bool isWhole = first && stride;
  auto emit = [&builder, type, count, start, step, isWhole] {
    auto formula = [&](Emitter &b, Scalars) {
      Type wide = isWhole ? b.getI64Type() : widenedType(type);
      Scalar steps = Scalar::position(b, 0).to(wide) * Scalar::of(b, builder.sizes, step, wide);
      return steps + Scalar::of(b, builder.sizes, start, wide);
    };
    return generate(builder, type, count, {}, formula).value();
  };
  std::optional<std::vector<Element>> elements;
  if (isWhole && type.isInteger(64) && isSmall(count)) {
    elements.emplace();
    for (int64_t place = 0; place < *count.constant(); ++place)
      elements->emplace_back(*first + *stride * place);
  }
  Tensor tensor = builder.deferred(type, count, emit, std::move(elements));
  if (isWhole && *first == 0)
    tensor.state->evenStep = *stride;
  return tensor;
}

Value emitElements(Builder &builder, Type type, ArrayRef<Extent> shape,
                   ArrayRef<Element> elements) {
  if (elements.size() <= 1)
    return generate(builder, type, shape, {},
                    [&](Emitter &b, Scalars) {
                      return Scalar::of(b, builder.sizes,
                                        elements.empty() ? Element() : elements[0], type);
                    })
        .value();
  Emitter &b = builder.b;
  RankedTensorType written = builder.typeOf(withoutSign(type), shape);
  auto values = llvm::map_to_vector(elements, [&](const Element &each) {
    return Scalar::of(b, builder.sizes, each, type).value;
  });
  return withElements(b, b.createOrFold<tensor::FromElementsOp>(written, values), type);
}

} // namespace sluice::graph
