// Each rule has a status of its own, so they are checked here, in the order of their statuses.
#include "InfiniCore/Objects.h"
#include "Ops/Lookups.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace sluice::infiniop;

namespace {

using Descriptor = InfiniopTensorDescriptor;

bool isInteger(infiniDtype_t dtype) {
  return dtype >= INFINI_DTYPE_I8 && dtype <= INFINI_DTYPE_U64;
}

/// A table and its ids.
struct Lookup {
  const Descriptor *table, *ids;
};

void checkTypes(const Descriptor &y, ArrayRef<Lookup> lookups) {
  for (Lookup each : lookups) {
    require(toNumberType(y.dtype) && each.table->dtype == y.dtype, INFINI_STATUS_BAD_TENSOR_DTYPE,
            "the result and the tables must have one float or integer type");
    require(isInteger(each.ids->dtype) && each.ids->dtype == lookups.front().ids->dtype,
            INFINI_STATUS_BAD_TENSOR_DTYPE, "the ids must have one integer type");
  }
}

void checkShapes(const Descriptor &y, ArrayRef<Lookup> lookups) {
  for (Lookup each : lookups) {
    require(each.table->shape.size() == 2, INFINI_STATUS_BAD_TENSOR_SHAPE,
            "a table must have rank 2");
    std::vector<int64_t> expected = each.ids->shape;
    expected.push_back(each.table->shape[1]);
    require(y.shape == expected, INFINI_STATUS_BAD_TENSOR_SHAPE,
            "the result must have the shape of the ids, then the width of the tables");
  }
}

void checkStrides(const Descriptor &y, ArrayRef<Lookup> lookups) {
  for (Lookup each : lookups)
    for (const Descriptor *tensor : {&y, each.table, each.ids})
      require(tensor->shape.empty() || is_contained(tensor->shape, 0) ||
                  tensor->strides.back() == 1,
              INFINI_STATUS_BAD_TENSOR_STRIDES, "the last stride of each tensor must be 1");
  SmallVector<std::pair<int64_t, int64_t>> axes;
  for (auto [stride, extent] : zip(y.strides, y.shape))
    axes.emplace_back(std::abs(stride), extent);
  sort(axes);
  int64_t inside = 0;
  for (auto [stride, extent] : axes) {
    require(extent <= 1 || stride > inside || is_contained(y.shape, 0),
            INFINI_STATUS_BAD_TENSOR_STRIDES, "the rows of the result overlap");
    inside += stride * (extent - 1);
  }
}

void turnAround(Descriptor &tensor, size_t axis) {
  tensor.firstElement += tensor.strides[axis] * (tensor.shape[axis] - 1);
  tensor.strides[axis] = -tensor.strides[axis];
}

/// The result, then each table and its ids. A result that runs backwards is written from its other
/// end, with the ids taken from theirs.
std::vector<Descriptor> listTensors(const Descriptor &y, ArrayRef<Lookup> lookups) {
  std::vector<Descriptor> tensors{y};
  for (Lookup each : lookups)
    append_values(tensors, *each.table, *each.ids);
  for (size_t axis = 0; axis + 1 < y.shape.size(); ++axis)
    for (size_t number = 0; y.strides[axis] < 0 && number < tensors.size(); number += 2)
      turnAround(tensors[number], axis);
  return tensors;
}

} // namespace

infiniStatus_t infiniopCreateEmbeddingDescriptor(infiniopHandle_t handle,
                                                 infiniopEmbeddingDescriptor_t *descriptor,
                                                 infiniopTensorDescriptor_t output,
                                                 infiniopTensorDescriptor_t ids,
                                                 infiniopTensorDescriptor_t weight) {
  return guard([&] {
    requireNonNull({{"handle", handle},
                    {"descriptor", descriptor},
                    {"output", output},
                    {"ids", ids},
                    {"weight", weight}});
    require(
        is_contained({INFINI_DTYPE_I32, INFINI_DTYPE_I64}, ids->dtype) &&
            is_contained({INFINI_DTYPE_F16, INFINI_DTYPE_BF16, INFINI_DTYPE_F32}, weight->dtype),
        INFINI_STATUS_BAD_TENSOR_DTYPE,
        "the ids must be I32 or I64, and the weight F16, BF16 or F32");
    Lookup lookup{weight, ids};
    checkTypes(*output, lookup);
    checkShapes(*output, lookup);
    checkStrides(*output, lookup);
    *descriptor = new InfiniopDescriptor(
        handle->device, listTensors(*output, lookup), [](ArrayRef<DLTensor> inputs) {
          return sluice::build::embedding(inputs[1], inputs[0], {});
        });
  });
}

infiniStatus_t infiniopEmbedding(infiniopEmbeddingDescriptor_t descriptor, void *output,
                                 const void *ids, const void *weight, void *stream) {
  return guard([&] {
    requireNonNull(
        {{"descriptor", descriptor}, {"output", output}, {"ids", ids}, {"weight", weight}});
    require(descriptor->tensors.size() == 3, INFINI_STATUS_BAD_PARAM,
            "the descriptor is for two tables");
    descriptor->run({output, weight, ids}, stream);
  });
}

infiniStatus_t infiniopDestroyEmbeddingDescriptor(infiniopEmbeddingDescriptor_t descriptor) {
  return destroy(descriptor);
}

infiniStatus_t infiniopCreateScaledEmbeddingDescriptor(
    infiniopHandle_t handle, infiniopScaledEmbeddingDescriptor_t *descriptor,
    infiniopTensorDescriptor_t y, infiniopTensorDescriptor_t table1,
    infiniopTensorDescriptor_t table2, infiniopTensorDescriptor_t i1, infiniopTensorDescriptor_t i2,
    float alpha1, float alpha2) {
  return guard([&] {
    requireNonNull(
        {{"handle", handle}, {"descriptor", descriptor}, {"y", y}, {"table1", table1}, {"i1", i1}});
    require(!table2 == !i2 && !i2 == (alpha2 == 0), INFINI_STATUS_BAD_PARAM,
            "'table2' and 'i2' must be null if alpha2 is 0, and only then");
    SmallVector<Lookup, 2> lookups{{table1, i1}};
    if (table2)
      lookups.push_back({table2, i2});
    checkTypes(*y, lookups);
    require(y->shape.size() == 2, INFINI_STATUS_BAD_TENSOR_SHAPE, "'y' must have rank 2");
    checkShapes(*y, lookups);
    checkStrides(*y, lookups);
    for (float alpha : {alpha1, alpha2})
      require(!isInteger(y->dtype) || (std::isfinite(alpha) && alpha == std::trunc(alpha)),
              INFINI_STATUS_BAD_PARAM, "integer tables need whole alphas");
    *descriptor = new InfiniopDescriptor(
        handle->device, listTensors(*y, lookups), [&](ArrayRef<DLTensor> inputs) {
          sluice::ScaledEmbeddingOptions options{.alpha1 = alpha1};
          if (table2) {
            options.table2 = inputs[2];
            options.i2 = inputs[3];
            options.alpha2 = alpha2;
          }
          return sluice::build::scaledEmbedding(inputs[1], inputs[0], options);
        });
  });
}

infiniStatus_t infiniopScaledEmbedding(infiniopScaledEmbeddingDescriptor_t descriptor, void *y,
                                       const void *table1, const void *table2, const void *i1,
                                       const void *i2, void *stream) {
  return guard([&] {
    requireNonNull({{"descriptor", descriptor}, {"y", y}, {"table1", table1}, {"i1", i1}});
    if (descriptor->tensors.size() > 3)
      requireNonNull({{"table2", table2}, {"i2", i2}});
    descriptor->run({y, table1, i1, table2, i2}, stream);
  });
}

infiniStatus_t
infiniopDestroyScaledEmbeddingDescriptor(infiniopScaledEmbeddingDescriptor_t descriptor) {
  return destroy(descriptor);
}
