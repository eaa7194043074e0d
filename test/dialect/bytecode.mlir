// RUN: sluice-opt %s --emit-bytecode | sluice-opt | FileCheck %s

// The ops that bytecode stores by name keep each attribute, and may have none.
// CHECK: sluice.embedding {{.+}}] {max_norm = 2.{{.+}}, padding_idx = 1 : i64, sparse}
// CHECK: sluice.embedding {{.+}}] :
// CHECK: sluice.embedding_bag sum {{.+}} weights {{.+}} {include_last_offset, scale_grad_by_freq}
// CHECK: sluice.embedding_bag max {{.+}} offsets %arg2 :
func.func @lookups(%table: tensor<?x2xf32>, %ids: tensor<?xi64>, %offsets: tensor<?xi64>, %weights: tensor<?xf32>) -> tensor<?x2xf32> {
  %0 = sluice.embedding %table[%ids] {max_norm = 2.0, padding_idx = 1, sparse} : (tensor<?x2xf32>, tensor<?xi64>) -> tensor<?x2xf32>
  %1 = sluice.embedding %0[%ids] : (tensor<?x2xf32>, tensor<?xi64>) -> tensor<?x2xf32>
  %2 = sluice.embedding_bag sum %1[%ids] offsets %offsets weights %weights {include_last_offset, scale_grad_by_freq} : (tensor<?x2xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>) -> tensor<?x2xf32>
  %3 = sluice.embedding_bag max %2[%ids] offsets %offsets : (tensor<?x2xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x2xf32>
  return %3 : tensor<?x2xf32>
}
