#include "sluice/compiler.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <unistd.h>

namespace {

sluice::Graph twoMasks() {
  return {.source = R"(
    func.func @lower(%x: tensor<2x2xi32>) -> tensor<2x2xi32> {
      %y = sluice.tril %x : tensor<2x2xi32>
      return %y : tensor<2x2xi32>
    }
    func.func @upper(%x: tensor<2x2xi32>) -> tensor<2x2xi32> {
      %y = sluice.triu %x : tensor<2x2xi32>
      return %y : tensor<2x2xi32>
    })",
          .path = "masks.mlir"};
}

std::vector<int32_t> apply(const SluiceEntry &entry) {
  std::vector<int32_t> x = {1, 2, 3, 4}, y(4);
  const int64_t shape[] = {2, 2};
  DLTensor input = sluice_tensor(x.data(), kDLInt, 32, 2, shape);
  DLTensor output = sluice_tensor(y.data(), kDLInt, 32, 2, shape);
  const DLTensor *arguments[] = {&input, &output};
  EXPECT_EQ(entry.call(nullptr, arguments, 2), SLUICE_OK);
  return y;
}

TEST(Compiler, DescribesAndRunsEachEntry) {
  sluice::Library library = sluice::compile(twoMasks());
  ASSERT_EQ(library.entries().size(), 2U);
  const SluiceEntry &upper = library.entry("upper");
  EXPECT_EQ(upper.abi_version, SLUICE_ABI_VERSION);
  EXPECT_STREQ(upper.arguments[1].name, "y");
  EXPECT_EQ(apply(upper), (std::vector{1, 2, 0, 4}));
  EXPECT_THROW(library.entry(), sluice::Error);
  EXPECT_THROW(library.entry("middle"), sluice::Error);
}

TEST(Compiler, LinksSeveralLibrariesInOneProcess) {
  auto root = std::filesystem::temp_directory_path() / ("sluice-test-" + std::to_string(getpid()));
  for (const auto &[name, expected] :
       {std::pair{"lower", std::vector{1, 0, 3, 4}}, {"upper", {1, 2, 0, 4}}}) {
    sluice::compileToDirectory(twoMasks(), root / name, {.entry = name});
    EXPECT_EQ(apply(sluice::Library::load(root / name / "libmasks.so").entry()), expected);
  }
  std::filesystem::remove_all(root);
}

TEST(Compiler, ThrowsOneLineWithThePlace) {
  try {
    sluice::compile({.source = "\nfunc.func @f() { sluice.trill }", .path = "typo.mlir"});
    FAIL() << "the graph compiled";
  } catch (const sluice::Error &error) {
    EXPECT_STREQ(error.what(), "typo.mlir:2:18: custom op 'sluice.trill' is unknown");
  }
}

} // namespace
