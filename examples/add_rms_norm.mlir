// A transformer's residual connection and the norm after it. One kernel writes both results.
!Hidden = tensor<?x4096xbf16>

func.func @add_rms_norm(%x: !Hidden, %residual: !Hidden, %scale: tensor<4096xbf16>)
    -> (!Hidden, !Hidden) {
  %sum = arith.addf %x, %residual : !Hidden
  %y = sluice.rms_norm %sum scale %scale {eps = 1.0e-6} : (!Hidden, tensor<4096xbf16>) -> !Hidden
  return %sum, %y : !Hidden, !Hidden
}
