// The flags of `sluice`.
#include "Commands.h"
#include "Convert.h"
#include "Parent.h"
#include "Quantize.h"

#include "Fail.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace {

cl::SubCommand check("check", "Print each entry's signature, and what is proved and checked");
cl::SubCommand run("run", "Run a graph, a model or a compiled library on tensor files");
cl::SubCommand bench("bench", "Time a graph, a model or a compiled library");
cl::SubCommand compile("compile", "Write a C header, libraries and a CMake package");
cl::SubCommand convert("convert",
                       "Write an ONNX model as a graph, and its weights as .safetensors");
cl::SubCommand quantize("quantize", "Pack the tables of a .safetensors file into 8 or 4 bits");
cl::SubCommandGroup graphCommands = {&check, &run, &bench, &compile};
cl::SubCommandGroup runningCommands = {&run, &bench};

cl::OptionCategory category("Sluice options");
const cl::cat ours(category);
const cl::sub everywhere(graphCommands);

cl::opt<std::string> file(cl::Positional, cl::Required, cl::desc("<graph.mlir|model.onnx>"), ours,
                          everywhere);
cl::opt<std::string> entry("entry", cl::desc("The function to use"), cl::value_desc("NAME"), ours,
                           everywhere);
cl::list<std::string> shapes("shape", cl::desc("Fix the ? sizes of an argument, as in table=?x128"),
                             cl::value_desc("NAME=DIMS"), ours, everywhere, cl::sub(convert));
cl::list<std::string>
    gradients("grad", cl::CommaSeparated,
              cl::desc("Add the backward function for these arguments; 'run' and 'bench' run it"),
              cl::value_desc("NAMES"), ours, everywhere);
cl::opt<sluice::BadIdPolicy> badIds(
    "bad-ids", cl::desc("What becomes of an id outside its table"),
    cl::values(clEnumValN(sluice::BadIdPolicy::Error, "error", "the call fails (the default)"),
               clEnumValN(sluice::BadIdPolicy::Skip, "skip", "it is padding, and is counted")),
    ours, everywhere);
cl::opt<std::string>
    padding("padding",
            cl::desc("The input that is 0 at padding: no work is done there, and results are 0"),
            cl::value_desc("NAME"), ours, everywhere);
cl::opt<sluice::WeightFormat> weights(
    "weights", cl::desc("How tables and the matrices of products are stored"),
    cl::values(clEnumValN(sluice::WeightFormat::Float, "float", "as they are (the default)"),
               clEnumValN(sluice::WeightFormat::Int8, "int8", "in 8 bits, with integer products")),
    ours, everywhere);
cl::opt<std::string> target("target", cl::desc("What to compile for"), cl::value_desc("cpu|cuda"),
                            cl::init("cpu"), ours, everywhere);
cl::list<std::string> archs(
    "arch", cl::CommaSeparated,
    cl::desc("native, x86-64-v3, x86-64-v4, aarch64, or sm_80, sm_90 and so on; with several, the "
             "best one that the machine has runs (default: with -o all of this machine's kind, "
             "else native)"),
    cl::value_desc("LIST"), ours, everywhere);
cl::opt<int>
    threads("threads",
            cl::desc("Threads to use, or a library's default (0: all cores in the CPU quota)"),
            cl::value_desc("N"), ours, everywhere);
cl::opt<int> vectorBits("vector-bits", cl::desc("Schedule for this width, not the architecture's"),
                        cl::value_desc("128|256|512"), ours, everywhere);
cl::list<std::string>
    schedule("schedule", cl::CommaSeparated,
             cl::desc("Override the GPU schedule's lanes, vectors, in-flight, registers or block"),
             cl::value_desc("NAME=N"), ours, everywhere);
cl::opt<bool> plain("plain", cl::desc("No fusion and no vectors"), ours, everywhere);
cl::opt<bool> verifyEach("verify-each", cl::desc("Verify the IR after every pass"), ours,
                         everywhere);

cl::list<std::string>
    inputs("input",
           cl::desc("A .npy file, FILE.safetensors:KEY, FILE.npz:KEY, or a value such as [1,2]; "
                    "or such a file alone, whose keys are the names"),
           cl::value_desc("NAME=SOURCE"), ours, cl::sub(runningCommands));
cl::list<std::string>
    outputs("output",
            cl::desc("A .npy file for a result, or one .safetensors file for all; "
                     "with none, the results are printed"),
            cl::value_desc("[NAME=]FILE"), ours, cl::sub(run));
cl::opt<double> seconds("seconds", cl::desc("How long to measure"), cl::init(1.0), ours,
                        cl::sub(bench));
cl::opt<bool> json("json", cl::desc("Print one JSON object"), ours, cl::sub(bench));
cl::opt<bool> timesKernels("kernels", cl::desc("Also show the time of each fused group"), ours,
                           cl::sub(bench));
cl::opt<std::string> directory("o", cl::desc("The folder to write to"), cl::value_desc("FOLDER"),
                               ours, cl::sub(compile));
cl::opt<sluice::Stage>
    stage("emit", cl::desc("Print one stage instead"),
          cl::values(clEnumValN(sluice::Stage::Linalg, "linalg", "fused kernels in linalg and scf"),
                     clEnumValN(sluice::Stage::Llvm, "llvm", "optimised LLVM IR"),
                     clEnumValN(sluice::Stage::Assembly, "asm", "the target's assembly"),
                     clEnumValN(sluice::Stage::Ptx, "ptx", "PTX, which implies --target cuda")),
          ours, cl::sub(compile));
cl::opt<bool>
    explains("explain",
             cl::desc("Print each fused group, its schedule and its traffic; needs no -o"), ours,
             cl::sub(compile));
cl::opt<bool> forParent("for-parent", cl::ReallyHidden, ours, cl::sub(compile), cl::sub(check));
cl::opt<std::string> parentsWeights("parents-weights", cl::ReallyHidden, ours, cl::sub(compile),
                                    cl::sub(check));
cl::opt<std::string> weightsToPack("weights-to-pack", cl::ReallyHidden, ours, cl::sub(check));

cl::opt<std::string> model(cl::Positional, cl::Required, cl::desc("<model.onnx>"), ours,
                           cl::sub(convert));
cl::opt<std::string> folder("o", cl::Required, cl::desc("The folder to write to"),
                            cl::value_desc("FOLDER"), ours, cl::sub(convert));
cl::list<std::string> starts("inputs", cl::CommaSeparated, cl::desc("Tensors to start from"),
                             cl::value_desc("NAMES"), ours, cl::sub(convert));
cl::list<std::string> ends("outputs", cl::CommaSeparated, cl::desc("Tensors to end at"),
                           cl::value_desc("NAMES"), ours, cl::sub(convert));
cl::opt<std::string> name("name", cl::desc("Of the files and the entry (default: the model's)"),
                          cl::value_desc("NAME"), ours, cl::sub(convert));

cl::opt<std::string> source(cl::Positional, cl::Required, cl::desc("<tables.safetensors>"), ours,
                            cl::sub(quantize));
cl::opt<std::string> destination("o", cl::Required, cl::desc("The file to write"),
                                 cl::value_desc("FILE"), ours, cl::sub(quantize));
cl::opt<int> bits("bits", cl::desc("Bits for each element (default: 8)"), cl::value_desc("8|4"),
                  cl::init(8), ours, cl::sub(quantize));
cl::list<std::string>
    tables("table", cl::desc("Pack only this tensor, and not every float matrix; may be repeated"),
           cl::value_desc("NAME"), ours, cl::sub(quantize));

/// Copies the flags, which the linker would otherwise reset.
sluice::Request readRequest() {
  bool namesTarget = target.getNumOccurrences() > 0;
  bool impliesCuda = !namesTarget && stage.getNumOccurrences() && stage == sluice::Stage::Ptx;
  return {.file = file,
          .options = {.target = impliesCuda ? "cuda" : target.getValue(),
                      .archs = {archs.begin(), archs.end()},
                      .threads = threads,
                      .entry = entry,
                      .shapes = {shapes.begin(), shapes.end()},
                      .vectorBits = vectorBits,
                      .plain = plain,
                      .verifyEach = verifyEach,
                      .schedule = {schedule.begin(), schedule.end()},
                      .gradients = {gradients.begin(), gradients.end()},
                      .badIds = badIds,
                      .padding = padding,
                      .weights = weights},
          .namesTarget = namesTarget,
          .inputs = {inputs.begin(), inputs.end()},
          .outputs = {outputs.begin(), outputs.end()},
          .directory = directory,
          .stage = stage.getNumOccurrences() ? std::optional(stage.getValue()) : std::nullopt,
          .explains = explains,
          .seconds = seconds,
          .json = json,
          .timesKernels = timesKernels};
}

void dispatch() {
  if (check && forParent && !weightsToPack.empty())
    sluice::packForParent(readRequest(), weightsToPack, parentsWeights);
  else if (check && forParent && !parentsWeights.empty())
    sluice::importForParent(readRequest(), parentsWeights);
  else if (compile && forParent && !parentsWeights.empty())
    sluice::saveForParent(readRequest(), parentsWeights);
  else if (check && forParent)
    sluice::describeForParent(readRequest());
  else if (check)
    sluice::checkCommand(readRequest());
  else if (run)
    sluice::runCommand(readRequest());
  else if (bench)
    sluice::benchCommand(readRequest());
  else if (compile && forParent)
    sluice::compileForParent(readRequest());
  else if (compile)
    sluice::compileCommand(readRequest());
  else if (convert)
    sluice::convertCommand(model, folder,
                           {{starts.begin(), starts.end()},
                            {ends.begin(), ends.end()},
                            {shapes.begin(), shapes.end()},
                            name});
  else if (quantize)
    sluice::quantizeCommand({source, destination, bits, {tables.begin(), tables.end()}});
  else
    throw sluice::Error(
        "name a command: check, run, bench, compile, convert or quantize (see --help)");
}

int runCommandLine(int argc, const char *const *argv) {
  cl::SetVersionPrinter([](raw_ostream &out) { out << "Sluice " SLUICE_VERSION "\n"; });
  for (cl::SubCommand *command :
       {&cl::SubCommand::getTopLevel(), &check, &run, &bench, &compile, &convert, &quantize})
    cl::HideUnrelatedOptions(category, *command);
  if (!cl::ParseCommandLineOptions(argc, argv, "compiles and runs graphs of tensor ops\n", &errs()))
    return 2;
  // LLVM's own containers cannot throw, and would abort.
  install_bad_alloc_error_handler([](void *, const char *, bool) {
    fputs("error: out of memory\n", stderr);
    _Exit(1);
  });
  try {
    dispatch();
    outs().flush();
    std::error_code error = outs().error();
    outs().clear_error();
    sluice::orFail(error, "write to standard output");
  } catch (const std::bad_alloc &) {
    errs() << "error: out of memory\n";
    return 1;
  } catch (const std::exception &error) {
    errs() << "error: " << error.what() << "\n";
    return 1;
  }
  return 0;
}

} // namespace

int main(int argc, char **argv) {
  if (argc == 2 && StringRef(argv[1]) == "--many-for-parent")
    return sluice::runManyForParent(runCommandLine);
  return runCommandLine(argc, argv);
}
