// The examples, and one graph for each op.
// A transformer's residual connection and the norm after it. One kernel writes both results.
!Hidden0 = tensor<?x4096xbf16>

func.func @add_rms_norm(%x: !Hidden0, %residual: !Hidden0, %scale: tensor<4096xbf16>)
    -> (!Hidden0, !Hidden0) {
  %sum = arith.addf %x, %residual : !Hidden0
  %y = sluice.rms_norm %sum scale %scale {eps = 1.0e-6} : (!Hidden0, tensor<4096xbf16>) -> !Hidden0
  return %sum, %y : !Hidden0, !Hidden0
}

// Pools bags of table rows and normalises each: one kernel, with no tensor in between.
func.func @bag_norm(%ids: tensor<?xi64>, %offsets: tensor<?xi64>, %table: tensor<?x128xf32>,
                    %scale: tensor<128xf32>, %bias: tensor<128xf32>) -> tensor<?x128xf32> {
  %bags = sluice.embedding_bag sum %table[%ids] offsets %offsets
      : (tensor<?x128xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x128xf32>
  %y = sluice.layer_norm %bags scale %scale bias %bias
      : (tensor<?x128xf32>, tensor<128xf32>, tensor<128xf32>) -> tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}

// BERT's embedding layer: three lookups, two additions and a norm, as one kernel.
// The width is left open. `sluice run` fixes it from its inputs, and `--shape` does so ahead of time.
!Ids2 = tensor<?x?xi64>
!Table2 = tensor<?x?xf32>
!Tokens2 = tensor<?x?x?xf32>

func.func @bert_embeddings(%ids: !Ids2, %type_ids: !Ids2, %position_ids: !Ids2,
                           %word_table: !Table2, %type_table: !Table2, %position_table: !Table2,
                           %scale: tensor<?xf32>, %bias: tensor<?xf32>) -> !Tokens2 {
  %words = sluice.embedding %word_table[%ids] : (!Table2, !Ids2) -> !Tokens2
  %types = sluice.embedding %type_table[%type_ids] : (!Table2, !Ids2) -> !Tokens2
  %positions = sluice.embedding %position_table[%position_ids] : (!Table2, !Ids2) -> !Tokens2
  %typed = arith.addf %words, %types : !Tokens2
  %sum = arith.addf %typed, %positions : !Tokens2
  %y = sluice.layer_norm %sum scale %scale bias %bias {eps = 1.0e-12}
      : (!Tokens2, tensor<?xf32>, tensor<?xf32>) -> !Tokens2
  return %y : !Tokens2
}

// Three blocks of any size along a diagonal.
func.func @block_diag(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>)
    -> tensor<?x?xf32> {
  %y = sluice.block_diag %a, %b, %c
      : (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// The mean of each sentence's word vectors.
func.func @mean_bags(%ids: tensor<?xi64>, %offsets: tensor<?xi64>, %table: tensor<?x?xf32>)
    -> tensor<?x?xf32> {
  %y = sluice.embedding_bag mean %table[%ids] offsets %offsets
      : (tensor<?x?xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// Mirrors the border of each row: [1, 2, 3, 4] becomes [3, 2, 1, 2, 3, 4, 3].
func.func @pad(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = sluice.pad reflect %x low [0, 2] high [0, 1] : tensor<?x?xf32> -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// Whether a dense matrix has the shape of a sparse one, of which the caller passes only the shape.
#csr6 = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @same_shape(%x: tensor<?x?xf32>, %sparse: tensor<?x?xf32, #csr6>) -> i1 {
  %same = sluice.is_same_shape %x, %sparse : tensor<?x?xf32>, tensor<?x?xf32, #csr6>
  return %same : i1
}

// Three packed tables and a norm in one kernel. `examples/cpp/serve.cpp` calls it.
!ids7 = tensor<?xi64>
!users7 = tensor<?x64xf32>
!items7 = tensor<?x128xf32>
!tags7 = tensor<?x32xf32>
!features7 = tensor<?x352xf32>

func.func @serve(%users: tensor<?x72xui8>, %items: tensor<?x136xui8>, %tags: tensor<?x40xui8>,
                 %ids: !ids7, %offsets: !ids7) -> !features7 {
  %u = sluice.dequantize %users bits 8 : tensor<?x72xui8> -> !users7
  %i = sluice.dequantize %items bits 8 : tensor<?x136xui8> -> !items7
  %t = sluice.dequantize %tags bits 8 : tensor<?x40xui8> -> !tags7
  // The user, the item on offer, the items that the user has seen, and the item's tags.
  %pooled = sluice.embedding_bag_collection sum, sum, mean, mean %u, %i, %t[%ids] offsets %offsets
      {feature_tables = array<i64: 0, 1, 1, 2>} : (!users7, !items7, !tags7, !ids7, !ids7) -> !features7
  %features = sluice.layer_norm %pooled : (!features7) -> !features7
  return %features : !features7
}

// The backward pass of two bags and a step of row-wise Adagrad, in place.
!users8 = tensor<?x64xf32>
!items8 = tensor<?x128xf32>
!state8 = tensor<?xf32>
!ids8 = tensor<?xi64>

func.func @train_step(%users: !users8 {sluice.inout}, %items: !items8 {sluice.inout},
                      %user_state: !state8 {sluice.inout}, %item_state: !state8 {sluice.inout},
                      %ids: !ids8, %offsets: !ids8, %grad: tensor<?x192xf32>, %rate: f32)
    -> (!users8, !items8, !state8, !state8) {
  %new:4 = sluice.update_tables sum %users, %items[%ids] offsets %offsets
      by rowwise_adagrad states %user_state, %item_state grad %grad rate %rate
      : (!users8, !items8, !ids8, !ids8, !state8, !state8, tensor<?x192xf32>, f32)
      -> (!users8, !items8, !state8, !state8)
  return %new#0, %new#1, %new#2, %new#3 : !users8, !items8, !state8, !state8
}

// Keeps the lower triangle of a matrix. The rest is not read, so a NaN there does no harm.
func.func @tril(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = sluice.tril %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

func.func @op_block_diag(%a: tensor<2x2xf32>, %b: tensor<3xf32>) -> tensor<3x5xf32> {
  %y = sluice.block_diag %a, %b : (tensor<2x2xf32>, tensor<3xf32>) -> tensor<3x5xf32>
  return %y : tensor<3x5xf32>
}

func.func @op_causal_softmax(%scores: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
  %y = sluice.causal_softmax %scores : tensor<?x?x?xf32>
  return %y : tensor<?x?x?xf32>
}

func.func @op_dequantize(%table: tensor<?x72xui8>, %ids: tensor<?x20xi64>) -> tensor<?x64xf32> {
  %rows = sluice.dequantize %table bits 8 : tensor<?x72xui8> -> tensor<?x64xf32>
  %bags = sluice.embedding_bag mean %rows[%ids]
      : (tensor<?x64xf32>, tensor<?x20xi64>) -> tensor<?x64xf32>
  return %bags : tensor<?x64xf32>
}

func.func @op_embedding(%table: tensor<?x64xf32>, %ids: tensor<?x8xi64>) -> tensor<?x8x64xf32> {
  %rows = sluice.embedding %table[%ids]
      : (tensor<?x64xf32>, tensor<?x8xi64>) -> tensor<?x8x64xf32>
  return %rows : tensor<?x8x64xf32>
}

func.func @op_embedding_bag(%table: tensor<?x64xf32>, %ids: tensor<?xi64>, %offsets: tensor<?xi32>,
                %w: tensor<?xf32>) -> tensor<?x64xf32> {
  %bags = sluice.embedding_bag sum %table[%ids] offsets %offsets weights %w {padding_idx = 0}
      : (tensor<?x64xf32>, tensor<?xi64>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x64xf32>
  return %bags : tensor<?x64xf32>
}

func.func @op_embedding_bag_collection(%users: tensor<?x64xf32>, %items: tensor<?x32xf16>, %ids: tensor<?xi64>,
                    %offsets: tensor<?xi64>) -> tensor<?x128xf32> {
  %pooled = sluice.embedding_bag_collection sum, sum, mean %users, %items[%ids] offsets %offsets
      {feature_tables = array<i64: 0, 1, 1>}
      : (tensor<?x64xf32>, tensor<?x32xf16>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x128xf32>
  return %pooled : tensor<?x128xf32>
}

func.func @op_group_norm(%x: tensor<?x64x14x14xf32>, %g: tensor<64xf32>) -> tensor<?x64x14x14xf32> {
  %y = sluice.group_norm %x scale %g {groups = 8}
      : (tensor<?x64x14x14xf32>, tensor<64xf32>) -> tensor<?x64x14x14xf32>
  return %y : tensor<?x64x14x14xf32>
}

func.func @op_hsigmoid_loss(%x: tensor<?x64xf32>, %label: tensor<?xi64>, %w: tensor<999x64xf32>)
    -> tensor<?x1xf32> {
  %loss, %pre_out = sluice.hsigmoid_loss %x, %label, %w {num_classes = 1000, sparse}
      : (tensor<?x64xf32>, tensor<?xi64>, tensor<999x64xf32>)
      -> (tensor<?x1xf32>, tensor<?x10xf32>)
  return %loss : tensor<?x1xf32>
}

func.func @op_instance_norm(%x: tensor<?x?x?x3xf32>) -> tensor<?x?x?x3xf32> {
  %y = sluice.instance_norm %x {channels_last} : (tensor<?x?x?x3xf32>) -> tensor<?x?x?x3xf32>
  return %y : tensor<?x?x?x3xf32>
}

#csr19 = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @op_is_same_shape(%x: tensor<?x?xf32>, %y: tensor<?x3xf64, #csr19>) -> i1 {
  %same = sluice.is_same_shape %x, %y : tensor<?x?xf32>, tensor<?x3xf64, #csr19>
  return %same : i1
}

func.func @op_layer_norm(%x: tensor<?x768xbf16>, %g: tensor<768xf32>, %b: tensor<768xf32>)
    -> (tensor<?x768xbf16>, tensor<?xf32>) {
  %y, %mean, %rstd = sluice.layer_norm %x scale %g bias %b {eps = 1.0e-12, statistics}
      : (tensor<?x768xbf16>, tensor<768xf32>, tensor<768xf32>)
      -> (tensor<?x768xbf16>, tensor<?xf32>, tensor<?xf32>)
  return %y, %rstd : tensor<?x768xbf16>, tensor<?xf32>
}

func.func @op_matrix_rank(%x: tensor<?x8x8xf32>, %atol: f32) -> tensor<?xi64> {
  %rank = sluice.matrix_rank %x atol %atol : (tensor<?x8x8xf32>, f32) -> tensor<?xi64>
  return %rank : tensor<?xi64>
}

func.func @op_normalize(%x: tensor<?x64xf16>) -> tensor<?x64xf16> {
  %y = sluice.normalize %x {axis = -1} : tensor<?x64xf16>
  return %y : tensor<?x64xf16>
}

func.func @op_pad(%x: tensor<?x4xf32>, %n: index, %v: f32) -> tensor<?x6xf32> {
  %y = sluice.pad constant %x low [0, 3] high [%n, -1] fill %v : f32
      : tensor<?x4xf32> -> tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}

func.func @op_quantize(%table: tensor<?x64xf32>) -> tensor<?x36xui8> {
  %packed = sluice.quantize %table bits 4 : tensor<?x64xf32> -> tensor<?x36xui8>
  return %packed : tensor<?x36xui8>
}

func.func @op_rms_norm(%x: tensor<?x4096xf16>, %g: tensor<4096xf16>) -> tensor<?x4096xf16> {
  %y = sluice.rms_norm %x scale %g {eps = 1.0e-6}
      : (tensor<?x4096xf16>, tensor<4096xf16>) -> tensor<?x4096xf16>
  return %y : tensor<?x4096xf16>
}

func.func @op_scaled_embedding(%words: tensor<?x64xf16>, %ids: tensor<?xui16>, %places: tensor<?x64xf16>,
                  %positions: tensor<?xui16>, %alpha: f32) -> tensor<?x64xf16> {
  %y = sluice.scaled_embedding %words[%ids] times %alpha plus %places[%positions]
      : (tensor<?x64xf16>, tensor<?xui16>, f32, tensor<?x64xf16>, tensor<?xui16>)
      -> tensor<?x64xf16>
  return %y : tensor<?x64xf16>
}

func.func @op_tril(%scores: tensor<?x4x4xf32>) -> tensor<?x4x4xf32> {
  %y = sluice.tril %scores diagonal -1 : tensor<?x4x4xf32>
  return %y : tensor<?x4x4xf32>
}

func.func @op_triu(%scores: tensor<?x4x4xf32>) -> tensor<?x4x4xf32> {
  %y = sluice.triu %scores diagonal -1 : tensor<?x4x4xf32>
  return %y : tensor<?x4x4xf32>
}

func.func @op_update_tables(%table: tensor<?x64xf32> {sluice.inout}, %state: tensor<?xf32> {sluice.inout},
                %ids: tensor<?xi64>, %offsets: tensor<?xi64>, %grad: tensor<?x64xf32>, %rate: f32)
    -> (tensor<?x64xf32>, tensor<?xf32>) {
  %new:2 = sluice.update_tables sum %table[%ids] offsets %offsets
      by rowwise_adagrad states %state grad %grad rate %rate
      : (tensor<?x64xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>, tensor<?x64xf32>, f32)
      -> (tensor<?x64xf32>, tensor<?xf32>)
  return %new#0, %new#1 : tensor<?x64xf32>, tensor<?xf32>
}

func.func @op_vector_norm(%x: tensor<?x64xf32>) -> tensor<?xf32> {
  %y = sluice.vector_norm %x {axes = array<i64: -1>, p = 2.0} : tensor<?x64xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @op_zero_pad1d(%x: tensor<?x?x?x?x3xf32>) -> tensor<?x?x?x?x3xf32> {
  %y = sluice.zero_pad1d %x padding [1] {channels_last}
      : tensor<?x?x?x?x3xf32> -> tensor<?x?x?x?x3xf32>
  return %y : tensor<?x?x?x?x3xf32>
}

func.func @op_zero_pad2d(%x: tensor<?x?x?x?x3xf32>) -> tensor<?x?x?x?x3xf32> {
  %y = sluice.zero_pad2d %x padding [1] {channels_last}
      : tensor<?x?x?x?x3xf32> -> tensor<?x?x?x?x3xf32>
  return %y : tensor<?x?x?x?x3xf32>
}

func.func @op_zero_pad3d(%x: tensor<?x?x?x?x3xf32>) -> tensor<?x?x?x?x3xf32> {
  %y = sluice.zero_pad3d %x padding [1] {channels_last}
      : tensor<?x?x?x?x3xf32> -> tensor<?x?x?x?x3xf32>
  return %y : tensor<?x?x?x?x3xf32>
}
