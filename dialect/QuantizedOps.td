include "Dialect.td"

def Sluice_ByteTensor : RankedTensorOf<[AnyI8]>;

def Sluice_DequantizeOp : Sluice_GraphOp<"dequantize"> {
  let summary = "Reads a table of 8-bit or 4-bit rows as f32";
  let description = [{
    The rows are in the layout of PyTorch's `embedding_bag_byte_prepack` and
    `embedding_bag_4bit_prepack`. An element is `scale * code + bias`, rounded once.

    | `bits` | A row of width `D` | Bytes |
    | --- | --- | --- |
    | 8 | A byte for each code, an f32 scale, an f32 bias | `D + 8` |
    | 4 | Two codes in each byte, the first in the low half; an f16 scale, an f16 bias | `D / 2 + 4` |

    A lookup or a bag of the result reads only the rows that it needs, and the f32 table never
    exists. There is no gradient.

    - (C1) `rank(table) == 2`.
    - (C2) `bits` is 8 or 4.
    - (C3) A row has room for its scale and bias.

    ```mlir
    func.func @pool(%table: tensor<?x72xui8>, %ids: tensor<?x20xi64>) -> tensor<?x64xf32> {
      %rows = sluice.dequantize %table bits 8 : tensor<?x72xui8> -> tensor<?x64xf32>
      %bags = sluice.embedding_bag mean %rows[%ids]
          : (tensor<?x64xf32>, tensor<?x20xi64>) -> tensor<?x64xf32>
      return %bags : tensor<?x64xf32>
    }
    ```
  }];
  let arguments = (ins Sluice_ByteTensor:$table, Sluice_IntAttr:$bits);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = "$table `bits` $bits attr-dict `:` type($table) `->` type($result)";
}

// The sign of the result's bytes is the writer's choice, so no type is inferred.
def Sluice_QuantizeOp : Sluice_Op<"quantize",
    [Pure, DeclareOpInterfaceMethods<ShapeRulesOpInterface>]> {
  let summary = "Packs a table into 8-bit or 4-bit rows";
  let description = [{
    Gives the layout of `sluice.dequantize`, with the bytes that PyTorch gives. The bias is a row's
    least element, and the scale spreads its range over the codes. It computes in f32.

    It is an error if a row has a value that is not finite, or if its scale or bias would not be.
    With 4 bits those are f16, so no row may start below -65504.

    - (C1) `rank(table) == 2`.
    - (C2) `bits` is 8 or 4.
    - (C3) Rows are not empty, and with 4 bits have an even width.

    ```mlir
    func.func @pack(%table: tensor<?x64xf32>) -> tensor<?x36xui8> {
      %packed = sluice.quantize %table bits 4 : tensor<?x64xf32> -> tensor<?x36xui8>
      return %packed : tensor<?x36xui8>
    }
    ```
  }];
  let arguments = (ins Sluice_FloatTensor:$table, Sluice_IntAttr:$bits);
  let results = (outs Sluice_ByteTensor:$result);
  let assemblyFormat = "$table `bits` $bits attr-dict `:` type($table) `->` type($result)";
  let hasVerifier = 1;
}
