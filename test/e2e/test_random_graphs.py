import pytest

from harness import Near, assert_matches, f64, function_text
from random_graph import RandomGraph

GRAPHS_PER_TEST = 10


def check_graphs(target, first_seed):
    graphs = {f"seed{s}": RandomGraph(s) for s in range(first_seed, first_seed + GRAPHS_PER_TEST)}
    texts = {
        name: function_text(name, "\n".join(g.lines), g.inputs, g.outputs, g.dynamic)
        for name, g in graphs.items()
        if g.outputs
    }
    for name, function in target.compile("".join(texts.values())).items():
        print(texts[name])
        results = function(*graphs[name].inputs.values(), gap=2)
        for actual, expected in zip(results, graphs[name].outputs.values(), strict=True):
            assert_matches(actual, Near(expected, f64, slack=1000))


@pytest.mark.parametrize("first_seed", range(0, 200, GRAPHS_PER_TEST))
def test_random_graphs(target, first_seed):
    check_graphs(target, first_seed)


@pytest.mark.full
@pytest.mark.parametrize("first_seed", range(200, 3000, GRAPHS_PER_TEST))
def test_many_random_graphs(tuned, first_seed):
    check_graphs(tuned, first_seed)
