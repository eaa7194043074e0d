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
    empty row has mean 0, and NaN for the other.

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
