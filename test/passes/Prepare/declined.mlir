// RUN: sluice-opt %s --sluice-cpu-pipeline --remarks-filter-missed=sluice -o /dev/null 2>&1 | FileCheck %s

// CHECK: declined.mlir:[[@LINE+2]]:{{.+}}find-reduction{{.+}}not a sum from 0
func.func @sum_onto(%x: tensor<4x64xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<4x64xf32>) outs(%start : tensor<4xf32>) dimensions = [1]
  return %y : tensor<4xf32>
}
