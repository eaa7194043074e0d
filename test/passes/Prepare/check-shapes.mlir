// RUN: sluice-opt %s --split-input-file --verify-diagnostics --sluice-check-shapes | FileCheck %s

// CHECK-LABEL: func @proved
// CHECK-NOT: sluice.require
// CHECK: return
func.func @proved(%x: tensor<?x8xf32>, %s: tensor<8xf32>) -> tensor<?x8xf32> {
  %y = sluice.layer_norm %x scale %s : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @left_for_launch
// CHECK: %[[SAME:.+]] = arith.cmpi eq
// CHECK: sluice.require %[[SAME]], "dimension 0 of 'scale' is {}, but must equal dimension 1 of 'input', which is {}"
func.func @left_for_launch(%x: tensor<?x8xf32>, %s: tensor<?xf32>) -> tensor<?x8xf32> {
  %y = sluice.layer_norm %x scale %s : (tensor<?x8xf32>, tensor<?xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----

func.func @false_behind_a_question_mark(%x: tensor<4xf32>) -> tensor<?xf32> {
  %any = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  // expected-error @+1 {{has 4 elements and is padded by (5, 0), but reflect needs}}
  %y = sluice.pad reflect %any low [5] high [0] : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @no_rules(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'linalg.softmax' op is not supported in a Sluice graph}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @bad_divisor(%x: tensor<?xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{to divide only by constants above 0}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod -2)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<?xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%v: f32, %old: f32):
    linalg.yield %v : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @kept_axis(%x: tensor<?xf32>, %init: tensor<1xf32>) -> tensor<1xf32> {
  // expected-error @+1 {{each axis is a loop of its own}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (0)>],
                       iterator_types = ["reduction"]}
      ins(%x : tensor<?xf32>) outs(%init : tensor<1xf32>) {
  ^bb0(%v: f32, %old: f32):
    linalg.yield %v : f32
  } -> tensor<1xf32>
  return %y : tensor<1xf32>
}
