include "Dialect.td"

def Sluice_BagModesAttr : TypedArrayAttrBase<Sluice_BagModeAttr, "how each feature is pooled">;

def Sluice_EmbeddingBagCollectionOp : Sluice_GraphOp<"embedding_bag_collection",
    [AttrSizedOperandSegments]> {
  let summary = "Pools many features from many tables, with FBGEMM's and TorchRec's ids";
  let description = [{
    There are `T` features and `B` samples. `offsets` has `T * B + 1` entries, and the bag of feature
    `t` and sample `b` is `ids[offsets[t * B + b] : offsets[t * B + b + 1]]`. Row `b` of the result
    is that sample's pooled bags, side by side. Feature `t` reads table `feature_tables[t]`, or
    without that attribute table `t`. There is one mode for all features, or one for each.

    The tables may differ in height, width and type, and may come from `sluice.dequantize`. The
    result is f32, or f64 if a table is, but only an f64 table is summed in f64. Bags, their checks and
    `sparse` are as in `sluice.embedding_bag`. Of several bad ids, an error names the same one at any
    thread count.

    A `tensor.concat` of ordinary bags along their rows compiles to the same kernel.

    - (C1) There is a table, and each has rank 2.
    - (C2) `feature_tables` is not empty, and each entry is the number of a table.
    - (C3) There is one mode or one for each feature, each `sum` or `mean`.
    - (C4) `ids` and `offsets` have rank 1, and `offsets` has `T * B + 1` entries.
    - (C5) `weights` needs mode `sum`, the shape of the ids and the element type of the result.

    ```mlir
    func.func @features(%users: tensor<?x64xf32>, %items: tensor<?x32xf16>, %ids: tensor<?xi64>,
                        %offsets: tensor<?xi64>) -> tensor<?x128xf32> {
      %pooled = sluice.embedding_bag_collection sum, sum, mean %users, %items[%ids] offsets %offsets
          {feature_tables = array<i64: 0, 1, 1>}
          : (tensor<?x64xf32>, tensor<?x32xf16>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x128xf32>
      return %pooled : tensor<?x128xf32>
    }
    ```
  }];
  let arguments = (ins
    Sluice_BagModesAttr:$modes,
    Variadic<Sluice_FloatTensor>:$tables,
    Sluice_IdTensor:$ids,
    Sluice_IdTensor:$offsets,
    Optional<Sluice_FloatTensor>:$weights,
    OptionalAttr<DenseI64ArrayAttr>:$feature_tables,
    UnitAttr:$sparse);
  let results = (outs Sluice_FloatTensor:$result);
  let assemblyFormat = [{
    custom<Modes>($modes) $tables `` `[` $ids `]` `offsets` $offsets (`weights` $weights^)?
    attr-dict `:` functional-type(operands, results)
  }];
}

def Sluice_TableGradientsOp : Sluice_GraphOp<"table_gradients", [AttrSizedOperandSegments]> {
  let summary = "The sparse gradients of all tables of a collection, one after the other";
  let description = [{
    `grad` is the gradient of the result of `sluice.embedding_bag_collection`. For table `t`, the
    distinct ids are `rows[bounds[t] : bounds[t + 1]]`, rising, and their gradients are in the same
    rows of `values`, from column 0 on. It reads only the shapes of the tables.

    There is room for a row for each id, or for each row of the tables if that is less. `values` is as
    wide as the widest table, and has the type of the pooled features. What belongs to no table is
    not written.

    - (C1) to (C5) as in `sluice.embedding_bag_collection`.
    - (C6) `grad` has the shape of that op's result.

    ```mlir
    func.func @gradients(%users: tensor<?x64xf32>, %items: tensor<?x32xf32>, %ids: tensor<?xi64>,
                         %offsets: tensor<?xi64>, %grad: tensor<?x96xf32>)
        -> (tensor<?xi64>, tensor<?x64xf32>, tensor<3xi64>) {
      %rows, %values, %bounds = sluice.table_gradients sum %users, %items[%ids] offsets %offsets
          grad %grad
          : (tensor<?x64xf32>, tensor<?x32xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?x96xf32>)
          -> (tensor<?xi64>, tensor<?x64xf32>, tensor<3xi64>)
      return %rows, %values, %bounds : tensor<?xi64>, tensor<?x64xf32>, tensor<3xi64>
    }
    ```
  }];
  let arguments = (ins
    Sluice_BagModesAttr:$modes,
    Variadic<Sluice_FloatTensor>:$tables,
    Sluice_IdTensor:$ids,
    Sluice_IdTensor:$offsets,
    Optional<Sluice_FloatTensor>:$weights,
    Sluice_FloatTensor:$grad,
    OptionalAttr<DenseI64ArrayAttr>:$feature_tables);
  let results = (outs Sluice_I64Tensor:$rows, Sluice_FloatTensor:$values, Sluice_I64Tensor:$bounds);
  let assemblyFormat = [{
    custom<Modes>($modes) $tables `` `[` $ids `]` `offsets` $offsets (`weights` $weights^)?
    `grad` $grad attr-dict `:` functional-type(operands, results)
  }];
}

def Sluice_Optimizer : I32Enum<"Optimizer", "how a row follows its gradient", [
    I32EnumCase<"Sgd", 0, "sgd">, I32EnumCase<"Adagrad", 1, "adagrad">,
    I32EnumCase<"RowwiseAdagrad", 2, "rowwise_adagrad">, I32EnumCase<"Adam", 3, "adam">]> {
  let cppNamespace = "::sluice";
}
def Sluice_OptimizerAttr : EnumAttr<Sluice_Dialect, Sluice_Optimizer, "optimizer">;

// The rate, then any betas, then any seeds; see `StepOperands`.
defvar stepOperands = Variadic<AnyTypeOf<[Sluice_Float, Sluice_I64Tensor]>>;

defvar optimizerSettings = (ins
  Sluice_OptimizerAttr:$optimizer,
  DefaultValuedOptionalAttr<Sluice_RealAttr, "1e-8">:$eps,
  DefaultValuedOptionalAttr<Sluice_RealAttr, "0.0">:$weight_decay,
  UnitAttr:$decoupled);

def Sluice_UpdateTablesOp : Sluice_GraphOp<"update_tables", [AttrSizedOperandSegments]> {
  let summary = "The backward pass of `sluice.embedding_bag_collection` and an optimiser's step, in place";
  let description = [{
    `grad` is the gradient of that op's result. For each row `W` that the ids name, `g` is the sum of
    all that it gets, from every feature of its table. The row and its state `m` then change once.
    Other rows do not change, and no gradient tensor exists.

    | Optimiser | State of a table | Step |
    | --- | --- | --- |
    | `sgd` | none | `W -= rate * g` |
    | `adagrad` | its shape | `m += g * g`, `W -= rate * g / (sqrt(m) + eps)` |
    | `rowwise_adagrad` | a value for each row | `m += mean(h * h)`, `k = rate / (sqrt(m) + eps)`, `W = c * W - k * g` |
    | `adam` | `m` and `v`, of its shape | `m += (1 - beta1) * (g - m)`, `v += (1 - beta2) * (g * g - v)`, `W -= rate * m / (sqrt(v) + eps)` |

    In `rowwise_adagrad`, `h = g + weight_decay * W` and `c = 1 - k * weight_decay`. With `decoupled`,
    `h = g` and `c = 1 - rate * weight_decay`. `adam` takes `betas %beta1, %beta2` after the rate, which
    must include the bias correction. Its states are the `m` of all tables, then their `v`.

    A row's sum is in the order of its ids, in chunks of 256, so its bits do not depend on threads or on
    other rows. A rate of NaN calls the step off: no table or state changes.

    Half-precision rows round to nearest, which loses a step far smaller than a value. With
    `seeds %seeds`, which has an i64 for each table, they round up or down at random, without bias.
    The choice follows from the seed plus the id, the column and the value, so pass new seeds for each
    step.

    The results are the tables, then the states. They take the place of their operands, which must be
    arguments marked `sluice.inout`, and they must be returned and used for nothing else. The compiled
    entry has no outputs for them. The rest of the graph sees the old values, and all its checks come
    before the first write, so a call that fails has changed no table.

    - (C1) to (C5) as in `sluice.embedding_bag_collection`.
    - (C6) `grad` has the shape of that op's result.
    - (C7) Each table has the state above, in f32, or f64 for an f64 table.
    - (C8) `eps >= 0` and `weight_decay >= 0`. Only `rowwise_adagrad` has a weight decay.
    - (C9) Only `adam` has betas. `seeds` has rank 1, and an entry for each table.

    ```mlir
    func.func @step(%table: tensor<?x64xf32> {sluice.inout}, %state: tensor<?xf32> {sluice.inout},
                    %ids: tensor<?xi64>, %offsets: tensor<?xi64>, %grad: tensor<?x64xf32>, %rate: f32)
        -> (tensor<?x64xf32>, tensor<?xf32>) {
      %new:2 = sluice.update_tables sum %table[%ids] offsets %offsets
          by rowwise_adagrad states %state grad %grad rate %rate
          : (tensor<?x64xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>, tensor<?x64xf32>, f32)
          -> (tensor<?x64xf32>, tensor<?xf32>)
      return %new#0, %new#1 : tensor<?x64xf32>, tensor<?xf32>
    }
    ```
  }];
  let arguments = !con((ins
    Sluice_BagModesAttr:$modes,
    Variadic<Sluice_FloatTensor>:$tables,
    Sluice_IdTensor:$ids,
    Sluice_IdTensor:$offsets,
    Optional<Sluice_FloatTensor>:$weights,
    Variadic<Sluice_FloatTensor>:$states,
    Sluice_FloatTensor:$grad,
    stepOperands:$step,
    OptionalAttr<DenseI64ArrayAttr>:$feature_tables), optimizerSettings);
  let results = (outs Variadic<Sluice_FloatTensor>:$updated);
  let assemblyFormat = [{
    custom<Modes>($modes) $tables `` `[` $ids `]` `offsets` $offsets (`weights` $weights^)?
    `by` `` $optimizer (`states` $states^)? `grad` $grad custom<Step>($step) attr-dict
    `:` functional-type(operands, results)
  }];
}

def Sluice_PoolBagsOp : Sluice_PartOp<"pool_bags"> {
  let summary = "The results of many `sluice.embedding_bag` ops, side by side and in one type";
  let description = [{ `bags` are the operands of each, and `settings` its properties. }];
  let arguments = (ins VariadicOfVariadic<Sluice_Tensor, "operand_counts">:$bags,
                       DenseI32ArrayAttr:$operand_counts, DictArrayAttr:$settings,
                       TypeAttr:$element_type);
  let results = (outs Sluice_FloatTensor:$result);
}

def Sluice_ListLookupsOp : Sluice_PartOp<"list_lookups"> {
  let summary = "Checks the ids and offsets of a collection, and says of each id what it stands for";
  let description = [{
    Its key is its row among those of all tables, end to end, or -1 if it is skipped. Its place is
    its sample and its feature. Its share is its part in a mean; if no feature has one, `shares` is
    empty. It reads only the shapes of the tables.
  }];
  let arguments = (ins Variadic<Sluice_FloatTensor>:$tables, Sluice_IdTensor:$ids,
                       Sluice_IdTensor:$offsets, Sluice_BagModesAttr:$modes,
                       OptionalAttr<DenseI64ArrayAttr>:$feature_tables);
  let results = (outs Sluice_I64Tensor:$keys, Sluice_I64Tensor:$places, Sluice_FloatTensor:$shares);
}

def Sluice_LookupDotsOp : Sluice_PartOp<"lookup_dots"> {
  let summary = "For each id of `sluice.list_lookups`, its row times the gradient of its bag";
  let arguments = (ins Variadic<Sluice_FloatTensor>:$tables, Sluice_I64Tensor:$keys,
                       Sluice_I64Tensor:$places, Sluice_FloatTensor:$grad,
                       OptionalAttr<DenseI64ArrayAttr>:$feature_tables);
  let results = (outs Sluice_FloatTensor:$result);
}

// The results of `sluice.list_lookups`, once `sluice.sort_ids` has gathered equal keys into runs.
defvar sortedLookups = (ins
  Sluice_I64Tensor:$keys,
  Sluice_I64Tensor:$order,
  Sluice_I64Tensor:$starts,
  Sluice_I64Tensor:$places,
  Optional<Sluice_FloatTensor>:$factors,
  Sluice_FloatTensor:$grad);

def Sluice_SumTableRunsOp : Sluice_PartOp<"sum_table_runs", [AttrSizedOperandSegments]> {
  let summary = "`sluice.table_gradients`, once `sluice.sort_ids` has gathered equal keys into runs";
  let arguments = !con((ins Variadic<Sluice_FloatTensor>:$tables), sortedLookups,
                       (ins OptionalAttr<DenseI64ArrayAttr>:$feature_tables));
  let results = (outs Sluice_I64Tensor:$rows, Sluice_FloatTensor:$values, Sluice_I64Tensor:$bounds);
}

def Sluice_DealRowsOp : Sluice_PartOp<"deal_rows"> {
  let summary = "Gives some tables of a `sluice.table_gradients` each a gradient of its own";
  let description = [{
    `numbers` are their places in `bounds`, and `types` the element types of their gradients. A
    gradient is one tensor, or with `sparse` its rows, values and count. It reads only the shapes of
    the tables.
  }];
  let arguments = (ins Variadic<Sluice_FloatTensor>:$tables, Sluice_I64Tensor:$rows,
                       Sluice_FloatTensor:$values, Sluice_I64Tensor:$bounds,
                       DenseI64ArrayAttr:$numbers, TypeArrayAttr:$types, UnitAttr:$sparse);
  let results = (outs Variadic<Sluice_Tensor>:$gradients);
}

def Sluice_UpdateRunsOp : Sluice_PartOp<"update_runs", [AttrSizedOperandSegments, UpdatesInPlace]> {
  let summary = "`sluice.update_tables`, once `sluice.sort_ids` has gathered equal keys into runs";
  let arguments = !con(
    (ins Variadic<Sluice_FloatTensor>:$tables, Variadic<Sluice_FloatTensor>:$states), sortedLookups,
    (ins stepOperands:$step, OptionalAttr<DenseI64ArrayAttr>:$feature_tables), optimizerSettings);
  let results = (outs Variadic<Sluice_FloatTensor>:$updated);
}
