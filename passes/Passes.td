include "mlir/Pass/PassBase.td"

// In pipeline order.

def CheckGraphPass : Pass<"sluice-check-graph", "::mlir::ModuleOp"> {
  let summary = "Picks the entries, records their signatures and refuses what cannot be compiled";
  let description = [{
    Every public function is an entry. Its argument and result names come from `sluice.name`
    attributes. The names and the types as written go into `sluice.names` and `sluice.types`, since
    later passes change both. Scalar results become tensors of rank 0. Expects calls to be inlined.
    `sluice.inout` and `sluice.weight` move from the arguments to the function, and `sluice.bad_ids`
    records the option.
  }];
  let options = [Option<"skipBadIds", "skip-bad-ids", "bool", "false",
                        "Take an id outside its table for padding, and count it">,
                 Option<"bindsWeights", "bind-weights", "bool", "true",
                        "Without it, a weight is an argument like any other">];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def SpecializePass : Pass<"sluice-specialize", "::mlir::ModuleOp"> {
  let summary = "Fixes `?` sizes of arguments";
  let description = [{
    Each shape is `NAME=DIMS`, such as `table=?x128`. A `?` leaves that size as it is.
  }];
  let options = [ListOption<"shapes", "shapes", "std::string", "Shapes of named arguments">,
                 Option<"skipUnknown", "skip-unknown", "bool", "false",
                        "Pass over a name that no argument has">];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def NormalizePass : Pass<"sluice-normalize", "::mlir::func::FuncOp"> {
  let summary = "Rewrites upstream ops into the few that have shape rules and row lowerings";
  let description = [{
    Signed and unsigned integers become signless, and `affine` ops become `arith`. Nothing is folded,
    since that could drop a shape rule. Elementwise ops, named `linalg` ops, splats and
    `tensor.generate` become `linalg.generic`. A `tensor.pad` with one fill value becomes
    `sluice.pad`, `cf.assert` becomes a check, and `sluice.is_same_shape` compares extents. A
    `linalg.generic` loses its unused results, and the axes of extent 1 that it writes at a constant 0.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect", "::mlir::linalg::LinalgDialect",
                           "::sluice::SluiceDialect"];
}

def DefineArithmeticPass : Pass<"sluice-define-arithmetic", "::mlir::func::FuncOp"> {
  let summary = "Gives a value to each scalar op that could give poison";
  let description = [{
    LLVM may remove a check of an id or a size that is poison. So a shift by the width or more shifts
    every bit out, a float converts to the nearest integer in range and NaN to 0, and overflow, exact
    and fast-math flags are dropped. `math.fpowi` becomes `math.powf`, and a power with a small whole
    exponent becomes products.
  }];
}

def CheckShapesPass : Pass<"sluice-check-shapes", "::mlir::func::FuncOp"> {
  let summary = "Proves each shape rule, or leaves a `sluice.require` that checks it at launch";
  let description = [{
    Follows every extent from the arguments through the graph. A rule that is certain to fail is an
    error. It runs before anything is folded, so that no rule is folded away.
  }];
  let dependentDialects = ["::sluice::SluiceDialect"];
}

def FindGathersPass : Pass<"sluice-find-gathers", "::mlir::func::FuncOp"> {
  let summary = "Turns lookups, bags and pads that are written element by element into ops";
  let description = [{
    A `linalg.generic` that extracts whole rows by id becomes `sluice.embedding`, unless it asserts
    more than that the ids are in range. One that adds the rows between two offsets becomes
    `sluice.embedding_bag`, whose offsets must start at 0 and not fall, as PyTorch's must. One that
    reflects or clamps its position becomes `sluice.pad`, and so do slices that wrap a tensor around
    its own border. A padded axis must have a fixed extent. Constant indices that only join axes
    become a reshape.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def FindSoftmaxPass : Pass<"sluice-find-softmax", "::mlir::func::FuncOp"> {
  let summary = "Turns a softmax that is written in plain ops into one op, which rounds once";
  let description = [{
    It finds `exp(z - max(z))` divided by its sum, along any axis, and gives `sluice.softmax`.

    Along the last axis, `z` may select -infinity where a `sluice.tril`, a `sluice.triu` or a
    comparison of positions says so, or add it there. That gives `sluice.causal_softmax`, which has
    no NaN for a masked element, or because of one, where the plain form would.
  }];
  let options = [Option<"masks", "masks", "bool", "true", "Look for triangular masks too">];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def FindTrianglesPass : Pass<"sluice-find-triangles", "::mlir::func::FuncOp"> {
  let summary = "Turns a selection of 0 on one side of a diagonal into `sluice.tril` or `sluice.triu`";
  let dependentDialects = ["::sluice::SluiceDialect"];
}

def FindReductionsPass : Pass<"sluice-find-reductions", "::mlir::func::FuncOp"> {
  let summary = "Turns a `linalg` sum, maximum or minimum of floats into `sluice.reduce`";
  let description = [{
    The total must start from 0, or from the infinity that every element replaces. Products of
    matrices are left for `sluice-raise-products`.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def FindNormsPass : Pass<"sluice-find-norms", "::mlir::func::FuncOp"> {
  let summary = "Turns a norm that an exporter has taken apart into one op";
  let description = [{
    It finds `c / sqrt(mean(c * c) + eps)` along the last axes, in f32 or f64, where `c` is `x - mean(x)`
    or `x` itself. The statistics may be computed in a wider type. A scale and a bias stay ops of their
    own, and fuse with the norm. It also finds a group norm that is applied as a factor and an offset
    for each channel, and the root of a sum of squares.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def FindAttentionPass : Pass<"sluice-find-attention", "::mlir::func::FuncOp"> {
  let summary = "Turns a product, a softmax and a second product into `sluice.attention`";
  let description = [{
    Between the first two it takes constant factors, added masks and selections of a constant, in f32
    or f64. After the softmax it takes the replacement of NaN by 0 that exporters add. It leaves a
    softmax that has another reader.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def DifferentiatePass : Pass<"sluice-differentiate", "::mlir::ModuleOp"> {
  let summary = "Adds the backward function of each entry that has one of the named arguments";
  let description = [{
    `<entry>_backward` takes the entry's inputs, then `<result>_grad` for each result that depends on
    those arguments, and gives `<argument>_grad` for each. A sparse gradient is `_grad_rows`,
    `_grad_values` and `_grad_count`. It computes again what it needs of the forward pass. The pass
    asks `GradientOpInterface`, and names no op. Expects shapes to be checked.
  }];
  let options = [ListOption<"arguments", "arguments", "std::string", "Names of float arguments">];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::sluice::SluiceDialect"];
}

def DropPaddingPass : Pass<"sluice-drop-padding", "::mlir::func::FuncOp"> {
  let summary = "Computes products, attention and what follows them only where a mask input is 1";
  let description = [{
    It follows the axes of the batch and of the tokens from the inputs on. An op that works on each
    token alone then runs on all real tokens as one batch, and attention on their offsets. Results get
    zeros at padding. Where another op reads such a tensor, the model must shield it from the padding,
    which is checked as it runs; if nothing in the model could, that is an error.
  }];
  let options = [Option<"mask", "mask", "std::string", "", "The name of the input">];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::sluice::SluiceDialect"];
}

def RaiseProductsPass : Pass<"sluice-raise-products", "::mlir::func::FuncOp"> {
  let summary = "Turns each `linalg.generic` that sums products of two tensors into `sluice.product`";
  let description = [{
    It takes in the transposes and conversions before it. Where a graph gathers a triangle from the
    products of a sample's vectors with each other, that becomes `sluice.pair_dots`. Attention is
    marked `sluice.tiled`.
  }];
  let options = [Option<"tiles", "tiles", "bool", "true",
                        "Without it, make only products">];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def ShareSamplesPass : Pass<"sluice-share-samples", "::mlir::func::FuncOp"> {
  let summary = "Computes once what is the same for all samples";
  let description = [{
    A lookup, norm, reduction or product of a tensor that is broadcast along its first axis moves
    before the broadcast. A product of a concatenation becomes two, if some parts are such tensors. So
    a ranker works on its user once, however many candidates there are.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::sluice::SluiceDialect"];
}

def QuantizeWeightsPass : Pass<"sluice-quantize-weights", "::mlir::func::FuncOp"> {
  let summary = "Makes the entry take its tables and its products' matrices as packed 8-bit rows";
  let description = [{
    A matrix gets a row for each column of its product, and `sluice.transposed` lists those that are
    turned for this. The product's other side goes through `sluice.quantize_rows`, and its sums are
    integers. Any other reader of the weight sees it through `sluice.dequantize`.
  }];
  let options = [Option<"bindsWeights", "bind-weights", "bool", "true",
                        "Without it, the weights then become arguments like any other">];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::sluice::SluiceDialect"];
}

def ProductsToLoopsPass : Pass<"sluice-products-to-loops", "::mlir::func::FuncOp"> {
  let summary = "Turns each `sluice.product` into a `linalg.generic`, for a target without tiles";
  let dependentDialects = ["::mlir::linalg::LinalgDialect"];
}

def DecomposePass : Pass<"sluice-decompose", "::mlir::func::FuncOp"> {
  let summary = "Leaves only ops whose row is their last axis, and no use of a tensor for its shape";
  let description = [{
    A norm over several axes becomes a reshape, a norm and a reshape. An op that is made of others,
    such as `sluice.hsigmoid_loss`, becomes those. A `linalg` reduction in f16 or bf16 becomes one in
    f32. A sum or a mean of
    looked-up rows becomes a bag, and bags that are concatenated become `sluice.pool_bags`.
    `tensor.dim` is left only on arguments, and an `outs` operand that is never read becomes
    `tensor.empty`, so every other use of a tensor reads it.
  }];
  let options = [Option<"tiles", "tiles", "bool", "true",
                        "Mark the transposes and the sums across rows that a CPU has its own forms of">,
                 Option<"gpu", "gpu", "bool", "false",
                        "Mark the ops that a GPU has its own forms of `sluice.for_gpu`">];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::sluice::SluiceDialect"];
}

def SplitWeightsPass : Pass<"sluice-split-weights", "::mlir::ModuleOp"> {
  let summary = "Moves what depends on weights alone into a function that runs when a model is opened";
  let description = [{
    That function, `<entry>.open`, also packs the matrices of products. Its results become further
    arguments of the entry. What is free to compute again stays, and so does what is larger than its
    operands: a table is never copied, or unpacked.
  }];
  let dependentDialects = ["::sluice::SluiceDialect"];
}

def TieUpdatesPass : Pass<"sluice-tie-updates", "::mlir::func::FuncOp"> {
  let summary = "Makes it safe for each update to write over its arguments";
  let description = [{
    Moves the updates to the end, after every other read and check. It is an error if one writes an
    argument that is not marked `sluice.inout`, or if anything could see a half-updated table.
  }];
}

def FuseRowsPass : Pass<"sluice-fuse-rows", "::mlir::func::FuncOp"> {
  let summary = "Puts each op in a `sluice.group`, together with the ops that feed it row by row";
  let description = [{
    A producer joins its consumer unless that would repeat its work. Ops that only move data are
    copied into every group that reads them. A producer that is also needed later joins as a second
    result, if it has the same rows. An op that emits its own kernels leads its group, and the others
    run inside those. The pass asks `RowOpInterface`, and names no op.
  }];
  let options = [Option<"maxOps", "max-ops", "unsigned", "256",
                        "Most ops in one group; 1 turns fusion off">,
                 Option<"explain", "explain", "bool", "false",
                        "Note on each group its ops, and why it did not join its reader">];
  let dependentDialects = ["::sluice::SluiceDialect"];
}

def LowerRowsPass : Pass<"sluice-lower-rows", "::mlir::ModuleOp"> {
  let summary = "Turns each group into an `scf.forall` over rows, with `linalg` sweeps along a row";
  let description = [{
    Arguments become row-strided buffers, results become `sluice.output`, and a value passed between
    kernels becomes a `memref.alloc`. A sweep is a 1-D `linalg.generic`. A `memref.alloca` inside a
    kernel is scratch for one row.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect", "::sluice::SluiceDialect"];
}

def SinkReadsPass : Pass<"sluice-sink-reads", "::mlir::func::FuncOp"> {
  let summary = "Moves scalars that are read from tensors into the kernels that use them";
  let description = [{
    Afterwards the code outside kernels reads no tensor, so shapes can be asked for without data. A
    size that depends on tensor data is an error.
  }];
}

def ChooseGrainsPass : Pass<"sluice-choose-grains", "::mlir::func::FuncOp"> {
  let summary = "Gives each `sluice.grain` its number";
  let options = [Option<"ids", "ids", "int64_t", "4096", "Fewest ids in a chunk of a sort">,
                 Option<"rows", "rows", "int64_t", "32", "Fewest rows in a partial sum">,
                 Option<"steps", "steps", "int64_t", "1", "Steps of a tally that run at once">,
                 Option<"bags", "bags", "int64_t", "32", "Bags of one feature in a chunk">];
}

def CpuSchedulePass : Pass<"sluice-cpu-schedule", "::mlir::func::FuncOp"> {
  let summary = "Records a `#sluice.cpu_schedule` on each kernel that has none";
  let options = [Option<"vectorBits", "vector-bits", "int64_t", "256",
                        "Names the target: 128 for NEON, 256 for AVX2, 512 for AVX-512">,
                 Option<"tune", "tune", "std::string", "\"generic\"",
                        "LLVM's name of the CPU to tune for">];
  let dependentDialects = ["::sluice::SluiceDialect"];
}

def CpuViewJoinedRowsPass : Pass<"sluice-cpu-view-joined-rows", "::mlir::func::FuncOp"> {
  let summary = "Skips a copy that only lays rows end to end, if they lie that way already";
  let description = [{
    A norm over several axes takes its rows as one. Strides are known only when the kernel runs, so
    the loop that is marked `sluice.joined_axes` stays, for rows that have gaps between them.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def CpuRecutRowsPass : Pass<"sluice-cpu-recut-rows", "::mlir::func::FuncOp"> {
  let summary = "Gives a kernel steps of a useful size where its rows are very short or very long";
  let description = [{
    An elementwise kernel with short rows gets a second form, which takes dense tensors as one row. A
    kernel with long rows and no reduction gets one more loop, over pieces of a row, so that threads
    can share one row. A kernel that reduces its rows gets a series of kernels beside it, which run in its
    place when there is only one row and that is huge.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def CpuPrefetchRowsPass : Pass<"sluice-cpu-prefetch-rows", "::mlir::func::FuncOp"> {
  let summary = "Fetches a later row while a kernel works on one that is already in cache";
  let description = [{
    The hardware prefetches only while loads miss, so a norm would otherwise leave memory idle after
    its first sweep. The prefetches go into the later ones. Those that a gather has already go into
    the schedule's `gather_cache`.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::sluice::SluiceDialect"];
}

def CpuStreamOutputsPass : Pass<"sluice-cpu-stream-outputs", "::mlir::func::FuncOp"> {
  let summary = "Writes large results past the cache";
  let description = [{
    An ordinary store first reads its cache line. A sweep that writes a result which no kernel reads
    gets a second form with streaming stores. It runs if the result has at least the schedule's
    `streaming_bytes`, and its rows are long or make up whole cache lines.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def CpuVectorizePass : Pass<"sluice-cpu-vectorize", "::mlir::func::FuncOp"> {
  let summary = "Applies each kernel's schedule: sweeps become loops over vector registers";
  let description = [{
    A sweep with a loop inside, such as a bag, is cut into strips whose accumulators stay in
    registers. Tails use overlapping or narrower vectors, never masks. A reduction's tree is spelt out, and depends
    only on its length, its type and the vector width. A sweep whose reads are not contiguous, and a
    kernel with no schedule, are left for `convert-linalg-to-loops`. The sums of such a kernel are
    compensated.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def CpuOutlinePass : Pass<"sluice-cpu-outline", "::mlir::ModuleOp"> {
  let summary = "Splits each entry into a plan function and one function for each kernel";
  let description = [{
    They share a frame of 64-bit words, as `runtime/Program.h` describes. The plan keeps the shape
    checks, and places temporaries and large scratch rows in the workspace. A kernel runs a range of
    rows. Where everything lies is recorded in the plan's `sluice.layout`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def CpuShareKernelsPass : Pass<"sluice-cpu-share-kernels", "::mlir::ModuleOp"> {
  let summary = "Gives one function to the kernels that differ only in their places in the frame";
  let description = [{
    Each of them calls it with a table of its own places. So a model's code hardly grows with its layers.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def CpuTileBlocksPass : Pass<"sluice-cpu-tile-blocks", "::mlir::ModuleOp"> {
  let summary = "Generates the register tiles of products";
  let description = [{
    Each `sluice.multiply_block` and `sluice.transpose_block` becomes a call of a function that is
    generated for its types and the vector width. A tile's shape changes no bit of a result.
  }];
  let options = [Option<"vectorBits", "vector-bits", "int64_t", "256",
                        "Names the target: 128 for NEON, 256 for AVX2, 512 for AVX-512">,
                 Option<"byteDots", "byte-dots", "bool", "false", "Use the dot products of bytes that only some CPUs have">];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}

def GpuSchedulePass : Pass<"sluice-gpu-schedule", "::mlir::func::FuncOp"> {
  let summary = "Records a `#sluice.gpu_schedule` and a thread count on each kernel that has none";
  let description = [{
    The threads that share a row are its team: part of a warp, a warp or a block, by the row's
    width, and several blocks if no column depends on another. For a `?` width the same rule runs at
    launch. An option of 0 leaves its number to the pass.
  }];
  let options = [
    Option<"lanes", "lanes", "int64_t", "0", "Most columns in a thread's vector">,
    Option<"vectors", "vectors", "int64_t", "0", "Vectors that a thread takes in one step">,
    Option<"inFlight", "in-flight", "int64_t", "0", "Vectors in flight in a gather's thread">,
    Option<"registers", "registers", "int64_t", "0", "Registers that a thread may use; -1 leaves it to ptxas">,
    Option<"block", "block", "int64_t", "0", "Threads in a block of small teams">];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
                           "::sluice::SluiceDialect"];
}

def GpuDistributePass : Pass<"sluice-gpu-distribute", "::mlir::func::FuncOp"> {
  let summary = "Applies each kernel's schedule: a row's code becomes that of one thread of its team";
  let description = [{
    Neighbouring threads take neighbouring vectors, each one access where the address allows. A row
    that several sweeps use stays in registers. Reductions merge by shuffles, then through shared
    memory. Barriers go wherever a thread reads what another wrote. In a loop over short spans, parts
    of the team take several at once, as they do in a loop marked `sluice.apart`. The threads of a warp
    take the steps of a loop marked `sluice.tally` side by side, and find its running total by shuffles.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def GpuBatchLoadsPass : Pass<"sluice-gpu-batch-loads", "::mlir::func::FuncOp"> {
  let summary = "Makes a gather load several rows before it uses the first";
  let description = [{
    A loop marked `sluice.batch = N` takes N steps at once, op by op: N ids, their checks, N rows,
    then the sums in their old order. The steps that are left go in batches of falling size.
  }];
}

def GpuOutlinePass : Pass<"sluice-gpu-outline", "::mlir::ModuleOp"> {
  let summary = "Splits each entry into a plan function and kernels in a `gpu.module`";
  let description = [{
    A kernel takes the frame by value, as `runtime/Cuda/Program.h` describes. Each row gets a team.
    Scratch rows go into shared memory if they fit, which for a `?` size is decided at launch. If not
    they go into the workspace, and fewer teams stride over the rows.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect"];
}

def GpuRecordChecksPass : Pass<"sluice-gpu-record-checks", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Makes a thread whose `sluice.require` fails write the error record and leave";
  let description = [{ Expects `cf` in place of `scf`. }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect"];
}

def GpuToNvvmPass : Pass<"sluice-gpu-to-nvvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Turns `gpu` ops into NVVM, and math that has no instruction into libdevice calls";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def ExpandNibblesPass : Pass<"sluice-expand-nibbles", "::mlir::ModuleOp"> {
  let summary = "Turns each `sluice.load_nibble` that no vector has taken into a load of its byte";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect"];
}

def ExpandSlotsPass : Pass<"sluice-expand-slots", "::mlir::ModuleOp"> {
  let summary = "Turns each `sluice.take_slot` that no warp has taken into a load and a store";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect"];
}

def ExpandHalvesPass : Pass<"sluice-expand-halves", "::mlir::ModuleOp"> {
  let summary = "Computes f16 and bf16 in f32, and holds them as i16";
  let description = [{
    Each op rounds its result to nearest even, exactly, with instructions that work on whole vectors
    and need no library call.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

def ExpandMathPass : Pass<"sluice-expand-math", "::mlir::ModuleOp"> {
  let summary = "Turns common f32 functions into arithmetic, and on a CPU the rest into libm calls";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def LowerChecksPass : Pass<"sluice-lower-checks", "::mlir::ModuleOp"> {
  let summary = "Turns each `sluice.require` into a cold branch that returns its number";
  let description = [{
    Expects `cf` in place of `scf`. The messages go into the module's `sluice.checks`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::cf::ControlFlowDialect"];
}
