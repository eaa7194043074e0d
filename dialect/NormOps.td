include "Dialect.td"

def Sluice_LayerNormOp : Sluice_GraphOp<"layer_norm", [AttrSizedOperandSegments]> {
  let summary = "Centres and rescales each row";
  let description = [{
    A row is the axes from `axis` on. With its `mean` and biased variance `var`,
    `rstd = 1 / sqrt(var + eps)` and `result = (input - mean) * rstd * scale + bias`. The variance
    comes from a second pass over centred values, so a large mean costs no accuracy. An infinity or
    NaN makes its whole row NaN.

    With `statistics` there are two more results, `mean` and `rstd`, with the shape of the axes
    before `axis` and type f32 (f64 for f64). With `variance` too, the last is `var` instead. An
    empty row has mean 0, and NaN for the other. The statistics carry no gradient.

    - (C1) `-rank <= axis < rank`.
    - (C2) `scale` and `bias` have the shape of a row, or are 1-D with as many elements.
    - (C3) They have the element type of the input, or f32 beside f16 or bf16.
    - (C4) `eps >= 0`.
    - (C5) `variance` needs `statistics`.

    ```mlir
    func.func @norm(%x: tensor<?x768xbf16>, %g: tensor<768xf32>, %b: tensor<768xf32>)
        -> (tensor<?x768xbf16>, tensor<?xf32>) {
      %y, %mean, %rstd = sluice.layer_norm %x scale %g bias %b {eps = 1.0e-12, statistics}
          : (tensor<?x768xbf16>, tensor<768xf32>, tensor<768xf32>)
          -> (tensor<?x768xbf16>, tensor<?xf32>, tensor<?xf32>)
      return %y, %rstd : tensor<?x768xbf16>, tensor<?xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_FloatTensor:$input,
    Optional<Sluice_FloatTensor>:$scale,
    Optional<Sluice_FloatTensor>:$bias,
    DefaultValuedOptionalAttr<Sluice_IntAttr, "-1">:$axis,
    DefaultValuedOptionalAttr<Sluice_RealAttr, "1.0e-5">:$eps,
    UnitAttr:$statistics,
    UnitAttr:$variance);
  let results = (outs Sluice_FloatTensor:$result, Variadic<Sluice_FloatTensor>:$row_statistics);
  let assemblyFormat = [{
    $input (`scale` $scale^)? (`bias` $bias^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasCanonicalizeMethod = 1;
}

def Sluice_RmsNormOp : Sluice_GraphOp<"rms_norm"> {
  let summary = "Rescales each row by its root mean square";
  let description = [{
    A row is the axes from `axis` on. `rstd = 1 / sqrt(mean(input^2) + eps)` and
    `result = input * rstd * scale`. `eps` has no default, since frameworks disagree on it.
    `cast_before_scale` rounds `input * rstd` to the input's type before it is scaled, as ONNX does.
    With `statistics`, `rstd` is a second result, as in `sluice.layer_norm`.

    - (C1) to (C4) as in `sluice.layer_norm`.

    ```mlir
    func.func @norm(%x: tensor<?x4096xf16>, %g: tensor<4096xf16>) -> tensor<?x4096xf16> {
      %y = sluice.rms_norm %x scale %g {eps = 1.0e-6}
          : (tensor<?x4096xf16>, tensor<4096xf16>) -> tensor<?x4096xf16>
      return %y : tensor<?x4096xf16>
    }
    ```
  }];
  let arguments = (ins
    Sluice_FloatTensor:$input,
    Optional<Sluice_FloatTensor>:$scale,
    DefaultValuedOptionalAttr<Sluice_IntAttr, "-1">:$axis,
    Sluice_RealAttr:$eps,
    UnitAttr:$statistics,
    UnitAttr:$cast_before_scale);
  let results = (outs Sluice_FloatTensor:$result, Variadic<Sluice_FloatTensor>:$row_statistics);
  let assemblyFormat = "$input (`scale` $scale^)? attr-dict `:` functional-type(operands, results)";
  let hasCanonicalizeMethod = 1;
}

class Sluice_ChannelNormOp<string mnemonic, dag groups>
    : Sluice_GraphOp<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con(
    (ins Sluice_FloatTensor:$input, Optional<Sluice_FloatTensor>:$scale,
         Optional<Sluice_FloatTensor>:$bias),
    groups,
    (ins DefaultValuedOptionalAttr<Sluice_RealAttr, "1.0e-5">:$eps, UnitAttr:$channels_last,
         UnitAttr:$statistics, UnitAttr:$variance));
  let results = (outs Sluice_FloatTensor:$result, Variadic<Sluice_FloatTensor>:$group_statistics);
  let assemblyFormat = [{
    $input (`scale` $scale^)? (`bias` $bias^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Sluice_GroupNormOp : Sluice_ChannelNormOp<"group_norm", (ins Sluice_IntAttr:$groups)> {
  let summary = "Centres and rescales each group of channels of each sample";
  let description = [{
    The input is `[samples, channels, ...]`, or with `channels_last` `[samples, ..., channels]`.
    Adjacent channels form `groups` equal groups. Each is normalised as a row of
    `sluice.layer_norm` is, over its channels and all positions. `scale` and `bias` have one value
    for each channel. The statistics have the shape `[samples, groups]`.

    - (C1) `rank(input) >= 2`.
    - (C2) `groups >= 1`, and it divides the number of channels.
    - (C3) to (C5) as in `sluice.layer_norm`.

    ```mlir
    func.func @norm(%x: tensor<?x64x14x14xf32>, %g: tensor<64xf32>) -> tensor<?x64x14x14xf32> {
      %y = sluice.group_norm %x scale %g {groups = 8}
          : (tensor<?x64x14x14xf32>, tensor<64xf32>) -> tensor<?x64x14x14xf32>
      return %y : tensor<?x64x14x14xf32>
    }
    ```
  }];
}

def Sluice_InstanceNormOp : Sluice_ChannelNormOp<"instance_norm", (ins)> {
  let summary = "Centres and rescales each channel of each sample";
  let description = [{
    `sluice.group_norm` with a group for each channel. There are no running statistics.

    - (C1) `rank(input) >= 3`.
    - (C3) to (C5) as in `sluice.layer_norm`.

    ```mlir
    func.func @norm(%x: tensor<?x?x?x3xf32>) -> tensor<?x?x?x3xf32> {
      %y = sluice.instance_norm %x {channels_last} : (tensor<?x?x?x3xf32>) -> tensor<?x?x?x3xf32>
      return %y : tensor<?x?x?x3xf32>
    }
    ```
  }];
  let moreDeclarations = "std::optional<int64_t> getGroups() { return std::nullopt; }";
}

def Sluice_VectorNormOp : Sluice_GraphOp<"vector_norm"> {
  let summary = "The p-norm over some axes";
  let description = [{
    `(sum |input|^p)^(1/p)` over `axes`, or over all if there are none. An infinite `p` gives the
    largest or the smallest magnitude, and 0 counts the elements that are not zero. The powers may
    leave the range of floats, as long as the norm does not. With `keepdim`, the axes stay, with
    extent 1.

    The gradient is zero where an element or the norm is. Elements that tie share it equally.

    - (C1) The axes are distinct, and each is in `[-rank, rank)`.
    - (C2) `p` is not NaN.
    - (C3) If `p` is negative or infinite, none of the axes is empty.

    ```mlir
    func.func @lengths(%x: tensor<?x64xf32>) -> tensor<?xf32> {
      %y = sluice.vector_norm %x {axes = array<i64: -1>, p = 2.0} : tensor<?x64xf32> -> tensor<?xf32>
      return %y : tensor<?xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_FloatTensor:$input,
    OptionalAttr<DenseI64ArrayAttr>:$axes,
    DefaultValuedOptionalAttr<Sluice_RealAttr, "2.0">:$p,
    UnitAttr:$keepdim);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let moreDeclarations = [{
    /// In rising order, and counted from the front.
    ::llvm::SmallVector<int64_t> getReducedAxes();
  }];
}

def Sluice_NormalizeOp
    : Sluice_GraphOp<"normalize", [AllTypesMatch<["input", "result"]>], /*traitsFixTypes=*/1> {
  let summary = "Scales vectors to a p-norm of 1";
  let description = [{
    `input / max(norm, eps)`, with the norm of `sluice.vector_norm` along `axis`. Where that
    divisor is 0, the result is 0. `axis` has no default, since frameworks disagree on it.

    - (C1) `-rank <= axis < rank`.
    - (C2) `p` is not NaN.
    - (C3) `eps >= 0`.

    ```mlir
    func.func @unit(%x: tensor<?x64xf16>) -> tensor<?x64xf16> {
      %y = sluice.normalize %x {axis = -1} : tensor<?x64xf16>
      return %y : tensor<?x64xf16>
    }
    ```
  }];
  let arguments = (ins
    Sluice_FloatTensor:$input,
    Sluice_IntAttr:$axis,
    DefaultValuedOptionalAttr<Sluice_RealAttr, "2.0">:$p,
    DefaultValuedOptionalAttr<Sluice_RealAttr, "1.0e-12">:$eps);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
