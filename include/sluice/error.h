#pragma once

#include <stdexcept>

namespace sluice {

/// What the C++ interface throws. The message is a few lines, and meant for the user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace sluice
