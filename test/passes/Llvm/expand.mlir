// RUN: sluice-opt %s --sluice-expand-halves --sluice-expand-math | FileCheck %s --implicit-check-not=bf16

// CHECK-LABEL: func @brain_floats(%arg0: vector<8xi16>) -> vector<8xi16>
// CHECK: arith.shli
// CHECK: arith.addf {{.+}} : vector<8xf32>
// CHECK: arith.cmpf uno
// CHECK: arith.trunci
func.func @brain_floats(%x: vector<8xbf16>) -> vector<8xbf16> {
  %y = arith.addf %x, %x : vector<8xbf16>
  return %y : vector<8xbf16>
}

// CHECK-LABEL: func @functions
// CHECK-NOT: math.exp
// CHECK: call @cbrtf
// CHECK: math.sqrt
func.func @functions(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  %1 = math.cbrt %0 : f32
  %2 = math.sqrt %1 : f32
  return %2 : f32
}
