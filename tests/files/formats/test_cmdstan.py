"""Stan's draws, as CmdStan, cmdstanpy and R's posterior write them."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacdiag
from tests.files.helpers import load_warning
from tests.helpers import codes, refused

DRAWS = -np.random.default_rng(0).gamma(2, size=(12, 11))
NAMES = [f"log_lik.{i}" for i in range(1, 12)]
SAMPLER = {"lp__": -3.5, "accept_stat__": 0.9, "stepsize__": 0.4}
ADAPTED = "# Adaptation terminated\n# Step size = 0.4\n# 1, 2.5\n"


def stan_text(draws=DRAWS, names=NAMES, first=SAMPLER, after=None, **settings):
    """``after`` maps a number of rows to the comment that follows them."""
    settings = {"stan_version_major": 2, "method": "sample (Default)", **settings}
    lines = [f"#   {name} = {value}\n" for name, value in settings.items()]
    lines.append(",".join([*first, "mu", "theta.1", *names]) + "\n")
    for i, row in enumerate(draws.tolist()):
        lines.append((after or {}).get(i, ""))
        lines.append(",".join(map(str, [*first.values(), 1, 2, *row])) + "\n")
    return "".join(lines) + "# \n#  Elapsed Time: 0.06 seconds (Warm-up)\n"


def save(text, name="fit.csv"):
    Path(name).write_text(text)
    return name


def members(*files, **options):
    return np.array(load_warning("stan_in_sample", *files, **options).members)


def test_chains_in_files_of_their_own_or_in_one():
    texts = [stan_text(half, after={0: ADAPTED, 3: "# note\n\n"}) for half in np.split(DRAWS, 2)]
    Path("b.csv.gz").write_bytes(gzip.compress(texts[1].encode()))
    assert_array_equal(members(save(texts[0], "a.csv"), "b.csv.gz"), DRAWS)
    assert_array_equal(members(save("".join(texts)), member_axis=0), DRAWS)


@pytest.mark.parametrize(
    ("settings", "n_left_out"),
    [
        ({"save_warmup": "true", "num_warmup": 5, "after": {5: ADAPTED}}, 5),
        ({"save_warmup": 1, "num_warmup": 10, "thin": 3}, 4),
        ({"save_warmup": "false (Default)", "num_warmup": 5}, 0),
        ({"save_warmup": 1, "num_warmup": 5, "algorithm": "fixed_param"}, 0),
        ({"method": "variational", "first": {"lp__": 0}}, 1),
        ({"method": "optimize", "first": {"lp__": -2}}, 11),
        ({"method": "pathfinder", "first": {"lp_approx__": -1, "lp__": -2}}, 0),
        ({"method": "generate_quantities", "first": {}}, 0),
    ],
)
def test_rows_that_are_no_draws_are_left_out(settings, n_left_out):
    assert_array_equal(members(save(stan_text(**settings))), DRAWS[n_left_out:])


def test_several_indices_are_in_the_order_of_numpy():
    names = [f"log_lik.{i}.{j}" for j in (1, 2, 3) for i in (1, 2)]
    matrices = DRAWS[:, :6].reshape(12, 2, 3)
    text = stan_text(matrices.transpose(0, 2, 1).reshape(12, 6), names)
    assert_array_equal(members(save(text)), DRAWS[:, :6])


def test_another_variable_must_be_named():
    path = save(stan_text(names=[name.replace("log_lik", "ll") for name in NAMES]))
    with refused("no_log_likelihood", keys=("theta", "ll"), saying="--key"):
        pacdiag.load(path)
    assert_array_equal(members(path, key="ll"), DRAWS)

    path = save(stan_text(names=NAMES[:6] + [f"log_lik_test.{i}" for i in range(1, 6)]))
    with refused("ambiguous_predictions", saying="--key"):
        pacdiag.load(path)
    assert_array_equal(members(path, key="log_lik_test"), DRAWS[:, 6:])


@pytest.mark.parametrize(
    ("spelling", "beside"),
    [
        ("log_lik[{}]", {"chain__": np.repeat([1, 2], 6), "draw__": range(1, 13), **SAMPLER}),
        ("log_lik[{}]", {".chain": 1, ".iteration": range(1, 13), ".draw": range(1, 13)}),
        ("log_lik[{},1]", {}),
        ("log_lik.{}.", {".chain": np.repeat([1, 2], 6)}),
        ("log_lik.{}", SAMPLER),
    ],
)
def test_tables_of_draws(spelling, beside):
    columns = {spelling.format(i + 1): DRAWS[:, i] for i in range(11)}
    frame = pd.DataFrame({**beside, **dict(sorted(columns.items()))})
    assert_array_equal(members(frame), DRAWS)
    for index in True, False:
        frame.to_csv("draws.csv", index=index)
        assert_array_equal(members("draws.csv"), DRAWS)


def test_a_table_that_could_be_either_way_round():
    frame = pd.DataFrame(DRAWS, columns=NAMES)
    with refused("draws_or_examples", saying=["--member-axis 0", "--member-axis 1"]):
        pacdiag.load(frame)
    assert_array_equal(members(frame, member_axis=0), DRAWS)
    by_column = pacdiag.load(frame, member_axis=1, kind="log_likelihoods")
    assert_array_equal(by_column.members, DRAWS.T)


def test_tables_whose_rows_are_not_all_plain_draws():
    frame = pd.DataFrame(DRAWS, columns=NAMES)
    densities = np.arange(0, -12, -1)
    variational = frame.assign(lp__=0, log_p__=densities, log_g__=densities)
    assert_array_equal(members(variational), DRAWS[1:])
    for column, code in ("stepsize__", "stan_warmup_kept"), (".log_weight", "stan_weighted_draws"):
        with pytest.warns(UserWarning, match="in-sample|draws"):
            found = pacdiag.load(frame.assign(lp__=0, **{column: np.linspace(0.1, 1, 12)}))
        assert codes(found.warnings) == ["stan_in_sample", code]


def test_faulty_files():
    text = stan_text()
    with refused("damaged_file", line=15):
        pacdiag.load(save(text[: text.index("# \n") - 60]))
    with refused("no_draws"):
        pacdiag.load(save(stan_text(save_warmup=1, num_warmup=1000)))
    with refused("observations_differ"):
        pacdiag.load(save(text), save(stan_text(DRAWS[:, :5], NAMES[:5]), "other.csv"))


@pytest.mark.parametrize(
    ("files", "n_members", "losses"),
    [("eight_schools_output1.csv", 100, [3.730659, 3.499563]), ("", 400, [3.729563, 3.481764])],
)
def test_real_chains(files, n_members, losses, shared):
    path = shared / "data/public/cmdstan_eight_schools" / files
    report = pacdiag.diagnose(load_warning("stan_in_sample", path))
    assert (len(report.names), report.n_examples, len(report.warnings)) == (n_members, 8, 1)
    found = report.decomposition.log_loss
    assert_allclose([found.ensemble_loss, found.member_losses.min()], losses, atol=1e-6)
