#include "Parent.h"
#include "Convert.h"
#include "PackWeights.h"
#include "Source.h"

#include "Aot/Package.h"
#include "Compile/Artifact.h"
#include "Cpu/SlowParts.h"
#include "Fail.h"
#include "Files/Safetensors.h"
#include "Graph/OpList.h"

#include "mlir/IR/BuiltinOps.h"

#include <csignal>
#include <iostream>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace sluice {

static void endWithParent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // If the parent has ended already, nothing reads its pipe.
  if (pollfd pipe{STDOUT_FILENO, 0, 0}; poll(&pipe, 1, /*timeout=*/0) > 0)
    _Exit(1);
}

void compileForParent(const Request &request) {
  endWithParent();
  Source source{Graph::fromFile("-")};
  source.file.path = request.file;
  outs() << compileToSharedLibrary(source.graph(), request.options);
}

static std::vector<NamedTensor> readWeights(const std::string &path) {
  Safetensors archive((MappedFile(path)));
  std::vector<NamedTensor> tensors;
  for (const std::string &key : archive.keys())
    tensors.push_back({key, archive.read(key)});
  return tensors;
}

static void writeWeights(const std::string &path, std::vector<NamedTensor> tensors) {
  std::error_code error;
  raw_fd_ostream file(path, error);
  orFail(error, "write the weights");
  file << Safetensors::header(tensors, {});
  for (const NamedTensor &each : tensors)
    file << each.tensor.bytes();
  file.close();
  error = file.error();
  file.clear_error();
  orFail(error, "write the weights");
}

static Graph readParentsGraph(const Request &request) {
  Graph graph = Graph::fromFile("-");
  graph.path = request.file;
  return graph;
}

void importForParent(const Request &request, const std::string &weightsPath) {
  endWithParent();
  CompileOptions options = request.options;
  Source source = isOnnxPath(request.file) ? Source::read(request.file, options)
                                           : Source::of(readParentsGraph(request));
  writeWeights(weightsPath, source.weights.value_or(Weights()).tensors);
  outs() << source.file.source;
}

void packForParent(const Request &request, const std::string &floatsPath,
                   const std::string &weightsPath) {
  endWithParent();
  std::vector<NamedTensor> tensors = readWeights(floatsPath);
  WeightPacker(readEntries(readParentsGraph(request), request.options).front(), outs())
      .packAll(tensors);
  writeWeights(weightsPath, std::move(tensors));
}

void saveForParent(const Request &request, const std::string &weightsPath) {
  endWithParent();
  compileToDirectory(readParentsGraph(request), Weights{readWeights(weightsPath), {}},
                     request.directory, request.options);
}

static json::Value describeOpList(mlir::MLIRContext &context, const json::Value &list) {
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  try {
    graph::buildOpList(*module, list);
  } catch (const Error &error) {
    return json::Object{{"error", std::string(error.what())}};
  }
  mlir::func::FuncOp function = *module->getOps<mlir::func::FuncOp>().begin();
  std::string text;
  raw_string_ostream out(text);
  function.print(out, mlir::OpPrintingFlags().useLocalScope());
  return json::Object{{"text", text + "\n"}, {"slow_part", findSlowPart(function)}};
}

static json::Value describeModel(const MappedFile &file) {
  if (file.bytes().empty())
    return json::Object{{"ops", supportedOnnxOps()}};
  OnnxImport model = importOnnx(file, {.readsWeights = false});
  auto names = [](ArrayRef<std::string> given) {
    return json::Array(map_range(given, [](const std::string &each) {
      return json::isUTF8(each) ? each : json::fixUTF8(each);
    }));
  };
  return json::Object{{"graph", model.graph.source},
                      {"sources", names(model.sources)},
                      {"structural", names(model.structuralInputs)},
                      {"problems", describeProblems(model.problems)},
                      {"postponed", describeProblems(model.postponed)}};
}

void describeForParent(const Request &request) {
  endWithParent();
  MappedFile file = readStandardInput(request.file);
  if (isOnnxPath(request.file)) {
    outs() << describeModel(file);
    return;
  }
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  json::Value lists = orFail(json::parse(file.bytes()), "read the op lists");
  if (!lists.getAsArray())
    fail("expects a list of op lists");
  outs() << json::Value(json::Array(map_range(*lists.getAsArray(), [&](const json::Value &list) {
    return describeOpList(context, list);
  })));
}

int runManyForParent(int (*runCommandLine)(int, const char *const *)) {
  for (std::string line; std::getline(std::cin, line);) {
    pid_t child = fork();
    if (child == 0) {
      endWithParent();
      auto words = orFail(json::parse<std::vector<std::string>>(line), "read a command");
      std::vector<const char *> arguments{"sluice"};
      append_range(arguments, map_range(words, std::mem_fn(&std::string::c_str)));
      return runCommandLine(static_cast<int>(arguments.size()), arguments.data());
    }
    int status = -1;
    waitpid(child, &status, 0);
    errs() << "\nstatus " << status << "\n";
  }
  return 0;
}

} // namespace sluice
