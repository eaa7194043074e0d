#include "sluice/tables.h"
#include "sluice/compiler.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace sluice {
namespace {

template <typename Action>
void expectError(const char *part, Action action) {
  std::string message;
  try {
    action();
  } catch (const Error &error) {
    message = error.what();
  }
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, message);
}

class Tables : public testing::Test {
protected:
  ~Tables() override { std::filesystem::remove(path); }

  /// Gives a new file the name, with the floats `first` and 2 as `table`, after `lead` other bytes.
  void write(float first, size_t lead = 0) const {
    std::string header = R"({"__metadata__": {"from": "café"}, "odd": {"dtype": "F8_E4M3", )"
                         R"("shape": [0], "data_offsets": [0, 0]}, "table": {"dtype": "F32", )"
                         R"("shape": [2, 1], "data_offsets": [)" +
                         std::to_string(lead) + ", " + std::to_string(lead + 8) + "]}}";
    header.resize(248, ' ');
    uint64_t size = header.size();
    float values[] = {first, 2};
    std::ofstream file(path + ".new", std::ios::binary);
    file.write(reinterpret_cast<char *>(&size), sizeof size) << header << std::string(lead, '\0');
    file.write(reinterpret_cast<char *>(values), sizeof values).flush();
    std::filesystem::rename(path + ".new", path);
  }

  static float firstOf(const SharedTensor &tensor) { return *static_cast<float *>(tensor->data); }

  std::string path = testing::TempDir() + "tables-" + std::to_string(getpid()) + ".safetensors";
};

TEST_F(Tables, OpenInEitherPlacementAlignedOrNot) {
  for (size_t lead : {0, 3})
    for (Placement placement : {Placement::Mapped, Placement::HugePages}) {
      write(5, lead);
      SharedTensor table = TensorFile(path).open("table", placement);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(table->data) % 4, 0U);
      EXPECT_EQ(firstOf(table), 5);
      EXPECT_EQ(std::vector(table->shape, table->shape + table->ndim),
                (std::vector<int64_t>{2, 1}));
    }
}

TEST_F(Tables, KeepTheirValuesWhenTheFileIsReplaced) {
  write(1);
  TensorFile old(path);
  SharedTensor mapped = old.open("table");
  write(7);
  EXPECT_EQ(firstOf(mapped), 1);
  EXPECT_EQ(firstOf(old.open("table", Placement::HugePages)), 1);
  EXPECT_EQ(firstOf(TensorFile(path).open("table")), 7);
}

TEST_F(Tables, ListWhatTheFileHolds) {
  write(1);
  TensorFile file(path);
  EXPECT_EQ(file.names(), (std::vector<std::string>{"odd", "table"}));
  EXPECT_TRUE(file.contains("table") && !file.contains("__metadata__"));
  EXPECT_EQ(file.metadata().at("from"), "café");
}

TEST_F(Tables, SayWhatIsWrong) {
  auto open = [&] { TensorFile(path).open("table", Placement::HugePages); };
  expectError("No such file", open);
  expectError("not a regular file", [] { TensorFile file(testing::TempDir()); });
  write(1);
  TensorFile file(path);
  expectError("no tensor 'tables'; it has table, odd", [&] { file.open("tables"); });
  expectError("has type F8_E4M3", [&] { file.open("odd"); });
  std::filesystem::resize_file(path, 260);
  expectError("has been cut short", [&] { file.open("table", Placement::HugePages); });
  expectError("claims bytes 0 to 8, but the file has 4", open);
  std::filesystem::resize_file(path, 0);
  expectError("the file is empty", open);
}

TEST_F(Tables, APackedOneIsReadOnlyWithItsOwnBits) {
  auto statusFor = [&](const std::string &stored, const std::string &read) {
    std::string header = R"({"__metadata__": {"sluice.bits.t": ")" + stored +
                         R"("}, "t": {"dtype": "U8", "shape": [1, 12], "data_offsets": [0, 12]}})";
    uint64_t size = header.size();
    std::ofstream(path, std::ios::binary).write(reinterpret_cast<char *>(&size), sizeof size)
        << header << std::string(12, '\0');
    Library library = compile({"func.func @f(%t: tensor<?x?xui8>) -> tensor<?x?xf32> {\n"
                               "%y = sluice.dequantize %t bits " +
                               read +
                               " : tensor<?x?xui8> -> tensor<?x?xf32>\n"
                               "return %y : tensor<?x?xf32> }"});
    SharedTensor table = TensorFile(path).open("t");
    const DLTensor *inputs[] = {table.get()};
    size_t bytes = 0;
    return library.entry().bytes_moved(nullptr, inputs, 1, &bytes);
  };
  EXPECT_EQ(statusFor("4", "4"), SLUICE_OK);
  EXPECT_EQ(statusFor("4", "8"), SLUICE_BAD_TYPE);
  EXPECT_EQ(statusFor("8", "4"), SLUICE_BAD_TYPE);
  expectError("must be 8 or 4, but is '2'", [&] { statusFor("2", "4"); });
}

} // namespace
} // namespace sluice
