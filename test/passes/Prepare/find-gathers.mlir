// RUN: sluice-opt %s --sluice-normalize --canonicalize --sluice-find-gathers | FileCheck %s
// RUN: %near_miss %s | sluice-opt --sluice-normalize --canonicalize --sluice-find-gathers \
// RUN:   | FileCheck %s --check-prefix=MISS
// MISS-NOT: sluice.{{embedding|pad}}
#each = affine_map<(i, j) -> (i, j)>
#map = {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
!table = tensor<10x8xf32>

// CHECK-LABEL: func @lookup
// CHECK:         sluice.embedding %arg1[%arg0]
func.func @lookup(%ids: tensor<4xi64>, %table: !table) -> tensor<4x8xf32> {
  %empty = tensor.empty() : tensor<4x8xf32>
  %limit = arith.constant 10 : index
  // NEAR: %limit = arith.constant 9 : index
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xi64>) outs(%empty : tensor<4x8xf32>) {
  ^body(%id: i64, %unused: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %fits = arith.cmpi slt, %row, %limit : index
    cf.assert %fits, "no such row"
    %element = tensor.extract %table[%row, %column] : !table
    linalg.yield %element : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: func @bag
// CHECK:         sluice.embedding_bag sum %arg2[%arg0] offsets %arg1
func.func @bag(%ids: tensor<20xi64>, %offsets: tensor<4xi64>, %table: !table) -> tensor<4x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x8xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %bags = arith.constant 4 : index
  %count = arith.constant 20 : i64
  %y = linalg.generic {
      indexing_maps = [affine_map<(b, k, j) -> (k)>, affine_map<(b, k, j) -> (b)>,
                       affine_map<(b, k, j) -> (b, j)>],
      iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%ids, %offsets : tensor<20xi64>, tensor<4xi64>) outs(%zeros : tensor<4x8xf32>) {
  ^body(%id: i64, %begin: i64, %total: f32):
    %bag = linalg.index 0 : index
    %position = linalg.index 1 : index
    %column = linalg.index 2 : index
    %next = arith.addi %bag, %c1 : index
    %is_last = arith.cmpi eq, %next, %bags : index
    %place = arith.select %is_last, %c0, %next : index
    %offset = tensor.extract %offsets[%place] : tensor<4xi64>
    %end = arith.select %is_last, %count, %offset : i64
    %k = arith.index_cast %position : index to i64
    %has_begun = arith.cmpi sle, %begin, %k : i64
    %goes_on = arith.cmpi slt, %k, %end : i64
    // NEAR: %goes_on = arith.cmpi sle, %k, %end : i64
    %is_own = arith.andi %has_begun, %goes_on : i1
    %row = arith.index_cast %id : i64 to index
    %element = tensor.extract %table[%row, %column] : !table
    %sum = arith.addf %total, %element : f32
    %kept = arith.select %is_own, %sum, %total : f32
    linalg.yield %kept : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: func @reflected
// CHECK:         sluice.pad reflect %arg0 low [0, 2] high [0, 3]
func.func @reflected(%x: !table) -> tensor<10x13xf32> {
  %empty = tensor.empty() : tensor<10x13xf32>
  %shift = arith.constant -2 : i64
  %last = arith.constant 7 : i64
  // NEAR: %last = arith.constant 6 : i64
  %y = linalg.generic #map outs(%empty : tensor<10x13xf32>) {
  ^body(%unused: f32):
    %row = linalg.index 0 : index
    %column = linalg.index 1 : index
    %j = arith.index_cast %column : index to i64
    %shifted = arith.addi %j, %shift : i64
    %from_first = math.absi %shifted : i64
    %to_last = arith.subi %last, %from_first : i64
    %from_last = math.absi %to_last : i64
    %mirrored = arith.subi %last, %from_last : i64
    %source = arith.index_cast %mirrored : i64 to index
    %element = tensor.extract %x[%row, %source] : !table
    linalg.yield %element : f32
  } -> tensor<10x13xf32>
  return %y : tensor<10x13xf32>
}

// CHECK-LABEL: func @clamped
// CHECK:         sluice.pad replicate %arg0 low [0, 2] high [0, 3]
func.func @clamped(%x: !table) -> tensor<10x13xf32> {
  %empty = tensor.empty() : tensor<10x13xf32>
  %shift = arith.constant -2 : i64
  %first = arith.constant 0 : i64
  // NEAR: %first = arith.constant 1 : i64
  %last = arith.constant 7 : i64
  %y = linalg.generic #map outs(%empty : tensor<10x13xf32>) {
  ^body(%unused: f32):
    %row = linalg.index 0 : index
    %column = linalg.index 1 : index
    %j = arith.index_cast %column : index to i64
    %shifted = arith.addi %j, %shift : i64
    %floored = arith.maxsi %shifted, %first : i64
    %clamped = arith.minsi %floored, %last : i64
    %source = arith.index_cast %clamped : i64 to index
    %element = tensor.extract %x[%row, %source] : !table
    linalg.yield %element : f32
  } -> tensor<10x13xf32>
  return %y : tensor<10x13xf32>
}

// CHECK-LABEL: func @wrapped
// CHECK:         sluice.pad circular %arg0 low [2] high [0]
func.func @wrapped(%x: tensor<8xf32>) -> tensor<10xf32> {
  %empty = tensor.empty() : tensor<10xf32>
  %middle = tensor.insert_slice %x into %empty[2] [8] [1] : tensor<8xf32> into tensor<10xf32>
  %end = tensor.extract_slice %middle[8] [2] [1] : tensor<10xf32> to tensor<2xf32>
  // NEAR: %end = tensor.extract_slice %middle[7] [2] [1] : tensor<10xf32> to tensor<2xf32>
  %y = tensor.insert_slice %end into %middle[0] [2] [1] : tensor<2xf32> into tensor<10xf32>
  return %y : tensor<10xf32>
}
