// BERT's embedding layer: three lookups, two additions and a norm, as one kernel.
// The width is left open. `sluice run` fixes it from its inputs, and `--shape` does so ahead of time.
!Ids = tensor<?x?xi64>
!Table = tensor<?x?xf32>
!Tokens = tensor<?x?x?xf32>

func.func @bert_embeddings(%ids: !Ids, %type_ids: !Ids, %position_ids: !Ids,
                           %word_table: !Table, %type_table: !Table, %position_table: !Table,
                           %scale: tensor<?xf32>, %bias: tensor<?xf32>) -> !Tokens {
  %words = sluice.embedding %word_table[%ids] : (!Table, !Ids) -> !Tokens
  %types = sluice.embedding %type_table[%type_ids] : (!Table, !Ids) -> !Tokens
  %positions = sluice.embedding %position_table[%position_ids] : (!Table, !Ids) -> !Tokens
  %typed = arith.addf %words, %types : !Tokens
  %sum = arith.addf %typed, %positions : !Tokens
  %y = sluice.layer_norm %sum scale %scale bias %bias {eps = 1.0e-12}
      : (!Tokens, tensor<?xf32>, tensor<?xf32>) -> !Tokens
  return %y : !Tokens
}
