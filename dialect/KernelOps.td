// What the passes leave for each other.
#ifndef SLUICE_KERNEL_OPS_TD
#define SLUICE_KERNEL_OPS_TD

include "Dialect.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

class Sluice_KernelStageOp<string mnemonic, list<Trait> traits = []>
    : Sluice_Op<mnemonic, traits # [Internal]>;

def Sluice_CpuScheduleAttr : AttrDef<Sluice_Dialect, "CpuSchedule"> {
  let mnemonic = "cpu_schedule";
  let summary = "How one kernel runs on a CPU";
  let parameters = (ins
    AttrParameter<"int64_t", "Width of a vector register">:$vector_bits,
    AttrParameter<"int64_t", "Registers that a gather may keep accumulators in">:$strip_registers,
    AttrParameter<"int64_t", "Cache lines that a gather prefetches ahead">:$prefetch_lines,
    AttrParameter<"int64_t", "Size from which a result bypasses the cache">:$streaming_bytes,
    DefaultValuedParameter<"int64_t", "2", "The cache that a gather prefetches into">:$gather_cache);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Sluice_GpuScheduleAttr : AttrDef<Sluice_Dialect, "GpuSchedule"> {
  let mnemonic = "gpu_schedule";
  let summary = "How the threads of a GPU walk along the rows of one kernel";
  let parameters = (ins
    AttrParameter<"int64_t", "Adjacent columns that a thread moves as one vector">:$lanes,
    AttrParameter<"int64_t", "Vectors that a thread takes in one step">:$vectors,
    AttrParameter<"int64_t", "Vectors that a thread of a gather has in flight">:$in_flight,
    AttrParameter<"bool", "A row's threads wait for each other, and so share a block">:$cooperative,
    AttrParameter<"int64_t", "Threads in the largest block that may be launched">:$max_threads,
    AttrParameter<"int64_t", "Registers that a thread may use; 0 leaves it to ptxas">:$registers);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Sluice_GroupOp : Sluice_KernelStageOp<"group", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Ops that will share one loop over rows";
  let description = [{
    The first `loop_rank` axes of every result are the same, and form the loop. A value that is
    not yielded never exists at full size. One op inside may emit the kernels itself, and its further
    results may have any shape.
  }];
  let arguments = (ins Sluice_IntAttr:$loop_rank);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`loop_rank` $loop_rank `->` type($results) $region attr-dict";
  let extraClassDeclaration = [{
    /// On an op inside: its row is computed once and kept in scratch.
    static constexpr ::llvm::StringLiteral keepAttrName = SluiceDialect::KeepAttrHelper::getNameStr();
    /// On an op inside: its row is the same for a whole step of the loop, and is read in pieces.
    static constexpr ::llvm::StringLiteral hoistAttrName = SluiceDialect::HoistAttrHelper::getNameStr();
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
  let hasRegionVerifier = 1;
}

def Sluice_YieldOp : Sluice_KernelStageOp<"yield", [Pure, Terminator, HasParent<"GroupOp">]> {
  let summary = "Names the results of a group";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Sluice_KernelOp : Sluice_KernelStageOp<"kernel", [NoTerminator, SingleBlock, AutomaticAllocationScope]> {
  let summary = "One launch: a parallel loop over rows";
  let description = [{
    The body ends with an `scf.forall` over the rows. The ops before it run at least once, even
    with no rows. `bytes` estimates the memory traffic, and decides how many threads are worth it.
    `pools` says that a row sums up others, even if a known size has folded that loop away. `serial`
    says that a row is a job for one thread, or on a GPU for one warp if it has a loop marked
    `sluice.tally`. `in_blocks` says that a row is a tile, for a whole block of a GPU. A `guarded`
    kernel must not run once any check has failed. On a GPU, `threads` are those of a row and of a
    block.
  }];
  let arguments = (ins Index:$bytes, Variadic<Index>:$threads, OptionalAttr<AnyAttr>:$schedule,
                       UnitAttr:$pools, UnitAttr:$serial, UnitAttr:$in_blocks, UnitAttr:$guarded);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `bytes` $bytes (`threads` $threads^)? (`schedule` $schedule^)? $region attr-dict
  }];
}

def Sluice_RequireOp : Sluice_KernelStageOp<"require", [MemoryEffects<[MemWrite]>, AttrSizedOperandSegments]> {
  let summary = "Ends the call with an error unless a condition holds";
  let description = [{
    Each `{}` in the message stands for the next value. Outside a kernel the error is one of shape,
    and inside one of data. Where checks run at once, the failure at the lowest `position` is the
    one reported. A check that serves several operands has `wordings`, of which `choice` picks the one
    that takes the place of the message.
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<Index>:$values,
                       Variadic<Index>:$position, Optional<Index>:$choice,
                       OptionalAttr<StrArrayAttr>:$wordings);
  let assemblyFormat = [{
    $condition `,` $message (`(` $values^ `)`)? (`at` $position^)? (`choice` $choice^)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// The wordings, or else the one message.
    ::llvm::SmallVector<::llvm::StringRef> getAllMessages();
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Sluice_OutputOp : Sluice_KernelStageOp<"output"> {
  let summary = "The caller's buffer for a result, which must have these sizes";
  let arguments = (ins Sluice_IntAttr:$position, Variadic<Index>:$sizes);
  let results = (outs AnyMemRef:$buffer);
  let assemblyFormat = "$position `(` $sizes `)` attr-dict `:` type($buffer)";
}

def Sluice_LookaheadOp : Sluice_KernelStageOp<"lookahead", [Pure]> {
  let summary = "How many rows of this size a gather prefetches ahead; the schedule decides";
  let arguments = (ins Index:$row_bytes);
  let results = (outs Index:$rows);
  let assemblyFormat = "$row_bytes attr-dict";
}

def Sluice_Grain : I32Enum<"Grain", "what a chunk is made of", [
    I32EnumCase<"Ids", 0, "ids">, I32EnumCase<"Rows", 1, "rows">,
    I32EnumCase<"Steps", 2, "steps">, I32EnumCase<"Bags", 3, "bags">]> {
  let cppNamespace = "::sluice";
}
def Sluice_GrainAttr : EnumAttr<Sluice_Dialect, Sluice_Grain, "grain">;

def Sluice_GrainOp : Sluice_KernelStageOp<"grain", [Pure]> {
  let summary = "How many ids, rows or bags make a chunk, or how many steps run at once; the target decides";
  let arguments = (ins Sluice_GrainAttr:$kind);
  let results = (outs Index:$count);
  let assemblyFormat = "`` $kind attr-dict";
}

def Sluice_ThreadsOp : Sluice_KernelStageOp<"threads", [Pure]> {
  let summary = "How many CPU threads this call may use; no result may depend on it";
  let results = (outs Index:$count);
  let assemblyFormat = "attr-dict";
}

def Sluice_PickOp : Sluice_KernelStageOp<"pick", [NoMemoryEffect]> {
  let summary = "One of many sizes that are known at launch, by position";
  let description = [{ Lowers to a table, so the code is the same for any number of choices. }];
  let arguments = (ins Index:$position, Variadic<Index>:$choices, DenseI64ArrayAttr:$static_choices);
  let results = (outs Index:$result);
  let assemblyFormat = "$position `of` custom<DynamicIndexList>($choices, $static_choices) attr-dict";
}

def Sluice_PickRowOp : Sluice_KernelStageOp<"pick_row", [NoMemoryEffect, AttrSizedOperandSegments]> {
  let summary = "A row of one of many buffers, by position";
  let description = [{
    As `sluice.pick`. `row` is a position along the leading axes; it may have one axis more than a
    buffer has, at 0. The row has `width` elements.
  }];
  let arguments = (ins Index:$position, Variadic<Index>:$row, Index:$width,
                       Variadic<AnyMemRef>:$buffers);
  let results = (outs MemRefRankOf<[AnyType], [1]>:$result);
  let assemblyFormat = [{
    $position `row` `[` $row `]` `width` $width `of` $buffers attr-dict
    `:` type($buffers) `->` type($result)
  }];
}

def Sluice_PickBufferOp : Sluice_KernelStageOp<"pick_buffer", [NoMemoryEffect]> {
  let summary = "One of many buffers of one rank, by position";
  let description = [{ As `sluice.pick`. }];
  let arguments = (ins Index:$position, Variadic<AnyMemRef>:$buffers);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$position `of` $buffers attr-dict `:` type($buffers) `->` type($result)";
}

def Sluice_LoadNibbleOp : Sluice_KernelStageOp<"load_nibble"> {
  let summary = "Half a byte of a row; the last index counts halves, the low one first";
  let description = [{ The byte after it must exist, since a vector of them may read that too. }];
  let arguments = (ins Arg<MemRefOf<[I8]>, "", [MemRead]>:$buffer, Variadic<Index>:$indices);
  let results = (outs I32:$result);
  let assemblyFormat = "$buffer `[` $indices `]` attr-dict `:` type($buffer)";
}

def Sluice_TakeSlotOp : Sluice_KernelStageOp<"take_slot"> {
  let summary = "Gives a counter's value, and adds one to it";
  let description = [{
    The steps of a loop marked `sluice.tally` take their slots in order, even where they run at once.
    Only the last index may differ between them, and it is below 2^31.
  }];
  let arguments = (ins Arg<MemRefOf<[I32, I64]>, "", [MemRead, MemWrite]>:$counters,
                       Variadic<Index>:$indices);
  let results = (outs Index:$slot);
  let assemblyFormat = "$counters `[` $indices `]` attr-dict `:` type($counters)";
}

def Sluice_CountBadIdsOp : Sluice_KernelStageOp<"count_bad_ids", [MemoryEffects<[MemWrite]>]> {
  let summary = "Adds to the caller's count of ids that were skipped";
  let arguments = (ins Index:$count);
  let assemblyFormat = "$count attr-dict";
}

#endif
