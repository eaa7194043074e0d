#include "Rows/Offsets.h"

using namespace mlir;

namespace sluice {

Index Offsets::read(Index position) const { return rows.integer(offsets.value, position); }

void Offsets::checkEnds() const {
  std::string name = rows.elementNameOf(offsets);
  emitWhen(b, includesLast ? true : numBags() > 0, [&] {
    Index first = read(0);
    emitRequire(b, equal(first, 0), name + " is {}, but must be 0", {0, first});
  });
  if (!includesLast)
    return;
  Index bags = numBags(), last = read(bags), numIds = rows.widthOf(ids.value);
  emitRequire(b, equal(last, numIds),
              name + " is {}, but the last offset must be the size of " + rows.nameOf(ids) +
                  ", which is {}",
              {bags, last, numIds});
}

std::pair<Index, Index> Offsets::find(Index bag) const {
  std::string name = rows.elementNameOf(offsets);
  Index numIds = rows.widthOf(ids.value);
  auto requireWithinIds = [&](Index position, Index offset) {
    emitRequire(b, inRange(offset, numIds + 1),
                name + " is {}, but " + rows.nameOf(ids) + " has {} elements",
                {position, offset, numIds});
  };
  Index next = bag + 1, begin = read(bag);
  Index end =
      includesLast ? read(next) : select(next < numBags(), read(min(next, numBags() - 1)), numIds);
  requireWithinIds(bag, begin);
  requireWithinIds(next, end);
  emitRequire(b, begin <= end, name + " is {}, but offsets must not fall and " + name + " is {}",
              {next, end, bag, begin});
  return {begin, end};
}

} // namespace sluice
