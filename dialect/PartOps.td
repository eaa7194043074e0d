// The parts that gradients and composite ops are made of.
include "PadOps.td"

def Sluice_Reduction : I32Enum<"Reduction", "what a reduction finds", [
    I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Max", 1, "max">, I32EnumCase<"Dot", 2, "dot">,
    I32EnumCase<"Squares", 3, "squares">]> {
  let cppNamespace = "::sluice";
}
def Sluice_ReductionAttr : EnumAttr<Sluice_Dialect, Sluice_Reduction, "reduction">;

def Sluice_TotalOp : Sluice_PartOp<"total"> {
  let summary = "Reduces the last axis, or any of the others, to extent 1";
  let description = [{
    `dot` takes two inputs. The result has the accumulation type, but `squares` gives its sum of
    squares in f64, which holds that of any narrower floats.
  }];
  let arguments = (ins Sluice_ReductionAttr:$kind, Variadic<Sluice_FloatTensor>:$inputs,
                       DenseI64ArrayAttr:$axes);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = "`` $kind $inputs `over` $axes attr-dict `:` functional-type(operands, results)";
}

def Sluice_KeepRowsOp : Sluice_PartOp<"keep_rows"> {
  let summary = "Its input, each row of which is finished before a reader starts on it";
  let description = [{ It keeps scattered reads out of a sweep that could run in vectors. }];
  let arguments = (ins Sluice_Tensor:$input);
  let results = (outs Sluice_Tensor:$result);
}

def Sluice_GatherRowsOp : Sluice_PartOp<"gather_rows"> {
  let summary = "`sluice.embedding`, but an id outside the table gives zeros";
  let arguments = (ins Sluice_Tensor:$table, Sluice_I64Tensor:$ids);
  let results = (outs Sluice_Tensor:$result);
}

def Sluice_BagNumbersOp : Sluice_PartOp<"bag_numbers"> {
  let summary = "The bag of each id, or -1; checks the offsets as `sluice.embedding_bag` does";
  let description = [{ It reads only the size of `ids`. }];
  let arguments = (ins Sluice_IdTensor:$ids, Sluice_IdTensor:$offsets,
                       UnitAttr:$include_last_offset);
  let results = (outs Sluice_I64Tensor:$result);
}

def Sluice_BagWinnersOp : Sluice_PartOp<"bag_winners"> {
  let summary = "For each bag and column, the position that mode `max` takes, or -1";
  let description = [{ `rows` has the table row of each position. A negative id is padding. }];
  let arguments = (ins Sluice_FloatTensor:$rows, Sluice_I64Tensor:$ids, Sluice_IdTensor:$offsets,
                       UnitAttr:$include_last_offset);
  let results = (outs Sluice_I64Tensor:$result);
}

def Sluice_SortIdsOp : Sluice_PartOp<"sort_ids"> {
  let summary = "Gathers equal ids into runs";
  let description = [{
    Ids outside `[0, height)` are dropped. There are `count` runs, and room for
    `min(size(ids), height)`. Run `k` has the id `rows[k]`, and the rising positions
    `order[starts[k] : starts[k + 1]]`. The runs after `count` are empty, with the id -1. With
    `by_row`, `runs[id]` is the run of each id, or -1; without it, `runs` is empty.
  }];
  let arguments = (ins Sluice_I64Tensor:$ids, Index:$height, UnitAttr:$by_row);
  let results = (outs Sluice_I64Tensor:$order, Sluice_I64Tensor:$starts, Sluice_I64Tensor:$rows,
                      Sluice_I64Tensor:$count, Sluice_I64Tensor:$runs);
}

def Sluice_SumRunsOp : Sluice_PartOp<"sum_runs"> {
  let summary = "Adds up the rows of `updates` in each run of `sluice.sort_ids`";
  let description = [{
    The result has a row for each run, or for each entry of `runs`, and the accumulation type. A long
    run is summed in chunks, side by side. `mean` divides by a run's length.
  }];
  let arguments = (ins Sluice_FloatTensor:$updates, Sluice_I64Tensor:$order,
                       Sluice_I64Tensor:$starts, Optional<Sluice_I64Tensor>:$runs, UnitAttr:$mean);
  let results = (outs Sluice_FloatTensor:$result);
}

def Sluice_PadGradOp : Sluice_PartOp<"pad_grad"> {
  let summary = "The gradient of a pad of one axis that repeats elements, in the accumulation type";
  let arguments = (ins Sluice_PadModeAttr:$mode, Sluice_FloatTensor:$grad, Sluice_IntAttr:$axis,
                       Index:$low, Index:$high);
  let results = (outs Sluice_FloatTensor:$result);
}

def Sluice_NormGradOp : Sluice_PartOp<"norm_grad"> {
  let summary = "The gradients of `sluice.layer_norm` or `sluice.rms_norm` over the last axis";
  let description = [{
    That of the input, then those that are asked for of the scale and the bias, all in the
    accumulation type. The rows are read once.
  }];
  let arguments = (ins Sluice_FloatTensor:$input, Sluice_FloatTensor:$grad,
                       Optional<Sluice_FloatTensor>:$scale, Sluice_RealAttr:$eps,
                       UnitAttr:$centred, UnitAttr:$of_scale, UnitAttr:$of_bias);
  let results = (outs Sluice_FloatTensor:$result, Variadic<Sluice_FloatTensor>:$totals);
}

def Sluice_GroupNormGradOp : Sluice_PartOp<"group_norm_grad"> {
  let summary = "The gradients of `sluice.group_norm`, or with no `groups` of `sluice.instance_norm`";
  let description = [{
    All in the accumulation type. Those of the scale and the bias have a row for each sample.
  }];
  let arguments = (ins Sluice_FloatTensor:$input, Sluice_FloatTensor:$grad,
                       Optional<Sluice_FloatTensor>:$scale, OptionalAttr<Sluice_IntAttr>:$groups,
                       Sluice_RealAttr:$eps, UnitAttr:$channels_last);
  let results = (outs Sluice_FloatTensor:$result, Sluice_FloatTensor:$scale_grads,
                      Sluice_FloatTensor:$bias_grads);
}
