from functools import partial

import torch

import pacdiag
from pacdiag.torch import (
    load_run,
    methods,
    predict,
)
from tests.torch.toys import (
    perceptron,
    problem,
    train,
)


def test_a_learned_prior_never_sees_the_certified_examples_and_the_bound_holds(tmp_path):
    inputs, labels = problem(2000)
    method = methods.VI(objective="bound", prior_share=0.5, draws=2000)
    options = {
        "method": method,
        "members": 30,
        "epochs": 4,
        "optimizer": partial(torch.optim.Adam, lr=0.02),
    }
    seen = []
    run = train(
        perceptron,
        (inputs, labels),
        augment=lambda x: seen.append(x[:, 0]) or x,
        out=tmp_path,
        **options,
    )
    early, late = (set(half.tolist()) for half in torch.cat(seen[1:]).chunk(2))
    assert (len(early), len(late), early & late) == (1000, 1000, set())
    error = pacdiag.decompose(
        pacdiag.score(predict(run, problem(5000, seed=1))), "zero_one"
    ).gibbs_loss
    assert error < run.certificate.value < 0.3
    assert (run.certificate.n_examples, run.certificate.kl) == (1000, run.diagnostics["kl"])
    assert load_run(tmp_path, perceptron).certificate == run.certificate
