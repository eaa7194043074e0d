include "Dialect.td"

def Sluice_BlockDiagOp : Sluice_GraphOp<"block_diag"> {
  let summary = "Lays blocks along the diagonal of a matrix of zeros";
  let description = [{
    Each block starts at the row and column where the one before it ends. A 0-D block counts as
    1 x 1, and a 1-D block as one row. A block with no rows still takes its columns, and one with no
    columns its rows. One kernel body serves any number of blocks.

    - (C1) There is at least one block.
    - (C2) Each block has rank 2 or less.
    - (C3) All blocks have one element type.

    ```mlir
    func.func @pair(%a: tensor<2x2xf32>, %b: tensor<3xf32>) -> tensor<3x5xf32> {
      %y = sluice.block_diag %a, %b : (tensor<2x2xf32>, tensor<3xf32>) -> tensor<3x5xf32>
      return %y : tensor<3x5xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Sluice_Tensor>:$blocks);
  let results = (outs Sluice_Tensor:$result);
  let assemblyFormat = "$blocks attr-dict `:` functional-type(operands, results)";
  let moreDeclarations = [{
    /// The rows and columns that a block of this shape takes.
    static std::pair<Index, Index> blockSize(::llvm::ArrayRef<Index> shape);
  }];
  let hasFolder = 1;
}
