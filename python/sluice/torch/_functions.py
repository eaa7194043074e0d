"""The package's functions, with autograd."""

from .. import _functions as plain
from .. import _table_functions as plain_tables
from ._autocast import like_pooled, like_weight, single, with_autocast
from ._autograd import with_autograd

block_diag = with_autograd(plain.block_diag)
causal_softmax = with_autograd(plain.causal_softmax)
dequantize = with_autograd(plain_tables.dequantize)
embedding = with_autograd(plain.embedding)
embedding_bag = with_autocast(with_autograd(plain.embedding_bag), "per_sample_weights", like_weight)
embedding_bag_collection = with_autocast(
    with_autograd(plain_tables.embedding_bag_collection), "per_sample_weights", like_pooled
)
group_norm = with_autograd(plain.group_norm)
hsigmoid_loss = with_autocast(with_autograd(plain.hsigmoid_loss), "input", like_weight)
instance_norm = with_autograd(plain.instance_norm)
layer_norm = with_autograd(plain.layer_norm)
matrix_rank = with_autocast(with_autograd(plain.matrix_rank), "input", single)
normalize = with_autograd(plain.normalize)
pad = with_autograd(plain.pad)
quantize = with_autograd(plain_tables.quantize)
rms_norm = with_autograd(plain.rms_norm)
scaled_embedding = with_autograd(plain.scaled_embedding)
tril = with_autograd(plain.tril)
triu = with_autograd(plain.triu)
vector_norm = with_autograd(plain.vector_norm)
zero_pad1d = with_autograd(plain.zero_pad1d)
zero_pad2d = with_autograd(plain.zero_pad2d)
zero_pad3d = with_autograd(plain.zero_pad3d)
