"""The checkpoints of earlier releases still load. Nothing under test/compatibility may change."""

from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch.distributed import checkpoint

import sluice.torch as st

RELEASED = Path(__file__).parents[1] / "compatibility/0.1"
CONFIGS = [st.TableConfig("users", 5, 4), st.TableConfig("items", 3, 2, ["clicked"], "mean")]
IDS, OFFSETS = torch.tensor([0, 4, 4, 1, 2]), torch.tensor([0, 2, 3, 4, 5])


def load_whole(model):
    model.load_state_dict(torch.load(RELEASED / "collection.pt"))
    return model


def load_pickled(model):
    return torch.load(RELEASED / "module.pt", weights_only=False)


def load_sharded(model):
    """Two processes saved it, with `users` cut by rows."""
    state = model.state_dict()
    checkpoint.load(state, checkpoint_id=RELEASED / "sharded", no_dist=True)
    model.load_state_dict(state)
    return model


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("load", [load_whole, load_pickled, load_sharded])
def test_a_collection_resumes(load):
    """The checkpoint is from after one step on this batch, with a gradient of ones."""
    model = load(st.EmbeddingBagCollection(CONFIGS, "rowwise_adagrad", lr=0.5))
    model(IDS, OFFSETS).sum().backward()

    two_steps = 0.5 * (1 + 0.5**0.5)
    users = (torch.arange(20.0).view(5, 4) - 3) / 8
    items = (torch.arange(6.0).view(3, 2) - 4) / 8
    users[[0, 4]] -= two_steps
    items[[1, 2]] -= two_steps
    expected = {
        "embedding_bags.users.weight": users,
        "embedding_bags.users.state": torch.tensor([2.0, 0, 0, 0, 8]),
        "embedding_bags.items.weight": items,
        "embedding_bags.items.state": torch.tensor([0.0, 2, 2]),
    }
    torch.testing.assert_close(dict(model.state_dict()), expected)
