from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import sluice.torch as st
from feature_batches import CONFIGS, make_batch
from sluice import Error
from sluice.torch._sharding import plan_owners


def test_two_processes_then_four_from_their_checkpoint(python, tmp_path):
    for size in (2, 4):
        script = f"""
            import pathlib, sys
            sys.path.insert(0, {str(Path(__file__).parent)!r})
            import sharded_training
            sharded_training.main({{}}, {size}, pathlib.Path({str(tmp_path)!r}))
        """
        processes = [python.start(script.format(k), GLOO_SOCKET_IFNAME="lo") for k in range(size)]
        try:
            for process in processes:
                python.finish(process)
        finally:
            for process in processes:
                process.kill()

    from torch.distributed import checkpoint

    torch.manual_seed(0)
    trained, loaded = (st.EmbeddingBagCollection(CONFIGS, "rowwise_adagrad", 0.5) for _ in range(2))
    trained(*make_batch(9, 0)).backward(
        torch.randn(9, 21, generator=torch.Generator().manual_seed(0))
    )
    checkpoint.load(loaded.state_dict(), checkpoint_id=tmp_path / "one", no_dist=True)
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict())


def test_whole_tables_go_to_the_emptiest_process():
    assert plan_owners(CONFIGS, "table", 2) == [1, 0, 1]
    assert plan_owners(CONFIGS, {"users": 0, "flags": "row"}, 2) == [0, 1, None]
    assert plan_owners(CONFIGS, np.int64(1), 2) == [1, 1, 1]
    for sharding, message in [
        ("column", "must be 'table', 'row' or"),
        ({"user": 0}, "is no table"),
    ]:
        with pytest.raises(Error, match=message):
            plan_owners(CONFIGS, sharding, 2)
