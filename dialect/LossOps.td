include "Dialect.td"

def Sluice_HSigmoidLossOp : Sluice_GraphOp<"hsigmoid_loss", [AttrSizedOperandSegments]> {
  let summary = "The loss of a hierarchical softmax, as in Paddle";
  let description = [{
    Each sample of `input [N, D]` has a path of up to `L` tree nodes, and a bit for each. A node's
    logit is `z = clamp(dot(weight[node], input[i]) + bias[node], -40, 40)`. The results are
    `loss [N, 1]`, the sum of `softplus(z) - bit * z`, and `pre_out [N, L]`, which is `softplus(z)`.

    A slot past the end of a path counts with `z = 0`, and so adds ln 2, as Paddle's does.
    `exact_path` leaves that out of the loss, which is then the negative log-likelihood.

    The default tree is a heap with `num_classes` leaves. With `c = label + num_classes`, slot `j`
    has the node `(c >> (j + 1)) - 1` and the bit `(c >> j) & 1`. A label outside
    `[0, num_classes)` is an error. A custom tree has a row of `path_table` and of `path_code` for
    each sample, and a path ends at its first negative node. A node past the weights is an error.

    The clamp is not differentiated, and `pre_out` carries no gradient. With `sparse`, the gradient
    of `weight` is only the rows that the paths name.

    - (C1) `input` and `weight` have rank 2 and one width. With `bias`, they have one element type.
    - (C2) `label` is `[N]` or `[N, 1]`, and `bias` is `[K]` or `[K, 1]` for `K` rows of `weight`.
    - (C3) `num_classes` is in `[2, 2^56)`. The default tree needs it, and `K == num_classes - 1`.
    - (C4) `path_table` and `path_code` come together, and are both `[N, L]`.

    ```mlir
    func.func @loss(%x: tensor<?x64xf32>, %label: tensor<?xi64>, %w: tensor<999x64xf32>)
        -> tensor<?x1xf32> {
      %loss, %pre_out = sluice.hsigmoid_loss %x, %label, %w {num_classes = 1000, sparse}
          : (tensor<?x64xf32>, tensor<?xi64>, tensor<999x64xf32>)
          -> (tensor<?x1xf32>, tensor<?x10xf32>)
      return %loss : tensor<?x1xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_FloatTensor:$input,
    Sluice_IdTensor:$label,
    Sluice_FloatTensor:$weight,
    Optional<Sluice_FloatTensor>:$bias,
    Optional<Sluice_IdTensor>:$path_table,
    Optional<Sluice_IdTensor>:$path_code,
    OptionalAttr<Sluice_IntAttr>:$num_classes,
    UnitAttr:$exact_path,
    UnitAttr:$sparse);
  let results = (outs Sluice_FloatTensor:$loss, Sluice_FloatTensor:$pre_out);
  let assemblyFormat = [{
    $input `,` $label `,` $weight (`bias` $bias^)? (`path_table` $path_table^)?
    (`path_code` $path_code^)? attr-dict `:` functional-type(operands, results)
  }];
  let moreDeclarations = [{
    /// The longest path of the default tree.
    static int64_t depthOf(int64_t classes) { return ::llvm::bit_width<uint64_t>(classes - 1); }
  }];
}
