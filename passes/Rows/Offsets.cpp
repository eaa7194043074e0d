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
  Index bags = numBags(), last = read(bags);
  emitRequire(b, equal(last, count),
              name + " is {}, but the last offset must be the " +
                  (cutsRows ? "number of rows" : "size") + " of " + subject + ", which is {}",
              {bags, last, count});
}

std::pair<Index, Index> Offsets::find(Index bag) const {
  std::string name = rows.elementNameOf(offsets);
  auto requireWithin = [&](Index position, Index offset) {
    emitRequire(b, inRange(offset, count + 1),
                name + " is {}, but " + subject + " has {} " + (cutsRows ? "rows" : "elements"),
                {position, offset, count});
  };
  Index next = bag + 1, begin = read(bag);
  Index end =
      includesLast ? read(next) : select(next < numBags(), read(min(next, numBags() - 1)), count);
  requireWithin(bag, begin);
  requireWithin(next, end);
  emitRequire(b, begin <= end, name + " is {}, but offsets must not fall and " + name + " is {}",
              {next, end, bag, begin});
  return {begin, end};
}

} // namespace sluice
