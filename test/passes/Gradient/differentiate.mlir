// RUN: sluice-opt %s --split-input-file --verify-diagnostics --sluice-check-graph --sluice-normalize \
// RUN:   --sluice-differentiate=arguments=arg0 --canonicalize | FileCheck %s

// CHECK-LABEL: func @mask(
// CHECK-LABEL: func @mask_backward(
// CHECK-SAME:    %[[GRAD:[a-z0-9]+]]: tensor<?x4xf32>) -> tensor<?x4xf32>
// CHECK-SAME:    sluice.names = ["arg0", "result0_grad", "arg0_grad"]
// CHECK:         sluice.require {{.*}} "dimension 0 of 'result0_grad' is {}, but that of 'result0' is {}"
// CHECK-NEXT:    %[[MASKED:.+]] = sluice.tril %[[GRAD]] diagonal 1
// CHECK-NEXT:    return %[[MASKED]]
func.func @mask(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = sluice.tril %x diagonal 1 : tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

// Nothing has the table's height, and the forward lookup is gone.
// CHECK-LABEL: func @sparse_backward(
// CHECK-SAME:    "arg0_grad_rows", "arg0_grad_values", "arg0_grad_count"
// CHECK-NOT:     sluice.embedding
// CHECK:         sluice.sort_ids
// CHECK-NOT:     by_row
// CHECK:         sluice.sum_runs
// CHECK-NOT:     1000x
func.func @sparse(%table: tensor<1000x4xf32>, %ids: tensor<3xi64>) -> tensor<3x4xf32> {
  %y = sluice.embedding %table[%ids] {sparse} : (tensor<1000x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// -----

// Only the gradient that is asked for, and none for the statistics.
// CHECK-LABEL: func @scale_backward(
// CHECK-SAME:    sluice.names = ["arg0", "arg1", "result0_grad", "arg0_grad"]
// CHECK:         sluice.norm_grad {{.*}} {eps = {{.*}} : f64, of_scale}
func.func @scale(%g: tensor<4xf32>, %x: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2xf32>) {
  %y, %rstd = sluice.rms_norm %x scale %g {eps = 1.0e-6, statistics}
      : (tensor<2x4xf32>, tensor<4xf32>) -> (tensor<2x4xf32>, tensor<2xf32>)
  return %y, %rstd : tensor<2x4xf32>, tensor<2xf32>
}

// -----

// expected-error @+1 {{'arg0' has no gradient, since it has type 'tensor<2x2xi32>'}}
func.func @integers(%x: tensor<2x2xi32>) -> tensor<2x2xi32> {
  return %x : tensor<2x2xi32>
}

// -----

// expected-error @+1 {{no result of 'rank' has a gradient for 'arg0'}}
func.func @rank(%x: tensor<2x2xf32>) -> tensor<i64> {
  %rank = sluice.matrix_rank %x : (tensor<2x2xf32>) -> tensor<i64>
  return %rank : tensor<i64>
}

// -----

func.func @read_in_a_body(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{'tensor.extract' op has no gradient rule}}
    %element = tensor.extract %x[%i] : tensor<4xf32>
    tensor.yield %element : f32
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @window(%x: tensor<5xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has no gradient rule for an operand that is read at affine_map<(d0) -> (d0 + 1)>}}
  %z = linalg.generic {indexing_maps = [affine_map<(i) -> (i + 1)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]} ins(%x : tensor<5xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%element: f32, %out: f32):
    linalg.yield %element : f32
  } -> tensor<4xf32>
  return %z : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}
// expected-error @+1 {{the name 'f_backward' is needed for a backward function}}
func.func @f_backward(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}
