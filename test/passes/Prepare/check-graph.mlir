// RUN: sluice-opt %s --split-input-file --verify-diagnostics --sluice-check-graph | FileCheck %s

// CHECK-NOT: @unused
// CHECK: func @names(%{{.+}}: tensor<2xui8>, %{{.+}}: f32) -> (tensor<2xui8>, tensor<f32>)
// CHECK-SAME: sluice.names = ["x", "arg1", "x_out", "result1"]
// CHECK-SAME: sluice.types = (tensor<2xui8>, f32) -> (tensor<2xui8>, tensor<f32>)
func.func private @unused()
func.func @names(%x: tensor<2xui8> {sluice.name = "x"}, %s: f32)
    -> (tensor<2xui8> {sluice.name = "x"}, f32) {
  return %x, %s : tensor<2xui8>, f32
}

// -----

// expected-error @+1 {{type 'tensor<*xf32>' is not supported}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

// expected-error @+1 {{the name '*/' must consist of letters}}
func.func @odd_name(%x: f32 {sluice.name = "*/"}) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{an entry must return a result}}
func.func @no_result() {
  return
}

// -----

func.func @control_flow(%c: i1, %x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{'scf.if' op is not supported in a Sluice graph}}
  %y = scf.if %c -> tensor<f32> { scf.yield %x : tensor<f32> } else { scf.yield %x : tensor<f32> }
  return %y : tensor<f32>
}

// -----

// expected-error @+1 {{the graph has no public function}}
module {}

// -----

func.func @directed_rounding(%x: f32) -> f16 {
  // expected-error @+1 {{can round only to nearest even}}
  %y = arith.truncf %x toward_zero : f32 to f16
  return %y : f16
}

// -----

func.func @no_lowering(%x: tensor<2xf32>) -> tensor<2xi1> {
  // expected-error @+1 {{'math.isnormal' op is not supported in a Sluice graph}}
  %y = math.isnormal %x : tensor<2xf32>
  return %y : tensor<2xi1>
}

// -----

#csr = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @sparse_data(%x: tensor<2x2xf32, #csr>, %i: index) -> f32 {
  // expected-error @+1 {{takes a sparse tensor, of which a graph may use only the shape}}
  %y = tensor.extract %x[%i, %i] : tensor<2x2xf32, #csr>
  return %y : f32
}

// -----

func.func @internal(%x: tensor<2x2xf32>) -> tensor<2x1xf32> {
  // expected-error @+1 {{is not supported in a Sluice graph}}
  %y = sluice.total sum %x over [1] : (tensor<2x2xf32>) -> tensor<2x1xf32>
  return %y : tensor<2x1xf32>
}

// -----

func.func @axis_past_32_bits(%x: tensor<?x?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{expects its groups to name the axes 0, 1, 2 and so on}}
  %y = tensor.collapse_shape %x [[0, 4294967297]] : tensor<?x?xf32> into tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @amount_that_means_an_operand(%x: tensor<4xf32>, %fill: f32) -> tensor<?xf32> {
  // expected-error @+1 {{expected 1 dynamic low values}}
  %y = tensor.pad %x low[-9223372036854775808] high[2] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<4xf32> to tensor<?xf32>
  return %y : tensor<?xf32>
}
