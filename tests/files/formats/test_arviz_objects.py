"""ArviZ's objects in memory, made by ArviZ itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pacdiag
from tests.files.helpers import load_warning
from tests.helpers import codes, refused, words

arviz = pytest.importorskip("arviz_stats")
xarray = pytest.importorskip("xarray")

RNG = np.random.default_rng(0)
Y = np.concatenate([RNG.normal(-2, 1, 24), RNG.normal(2, 1, 16)])
SITES = [f"site {i}" for i in range(40)]


def fit(centre):
    """Return draws from a posterior that is sure of a centre, with their log-likelihoods."""
    mu = xarray.DataArray(RNG.normal(centre, 0.05, (2, 200)), dims=("chain", "draw"))
    densities = stats.norm.logpdf(Y, mu.values[..., None])
    y = xarray.DataArray(densities, {"site": SITES}, ("chain", "draw", "site"))
    groups = {"posterior": xarray.Dataset({"mu": mu}), "log_likelihood": xarray.Dataset({"y": y})}
    return xarray.DataTree.from_dict(groups)


FITS = {"left": fit(-2), "middle": fit(0.5), "right": fit(2)}
DRAWS = FITS["left"]["log_likelihood"]["y"]


@pytest.fixture(scope="module")
def results():
    return {name: arviz.loo(tree, pointwise=True) for name, tree in FITS.items()}


def terms(results):
    return np.array([result.elpd_i for result in results.values()])


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (FITS["left"], None),
        (FITS["left"]["log_likelihood"], None),
        (DRAWS.transpose("site", "draw", "chain").rename("log_lik"), None),
        (DRAWS.stack(sample=("chain", "draw")).to_dataset(), "log_likelihoods"),
    ],
    ids=["tree", "group", "transposed", "stacked"],
)
def test_draws_are_found_by_their_dimensions(value, kind):
    predictions = load_warning("arviz_in_sample", value, kind=kind)
    assert_array_equal(predictions.members, DRAWS.values.reshape(400, 40))


def test_only_log_likelihoods_are_taken_for_them():
    posterior = FITS["left"]["posterior"]
    for value in posterior, posterior.to_dataset(), DRAWS:
        with refused("ambiguous_kind", saying="kind='log_likelihoods'"):
            pacdiag.load(value)
    with refused("no_log_likelihood"):
        pacdiag.load(xarray.DataTree.from_dict({"posterior": posterior.to_dataset()}))
    with refused("no_draws"):
        pacdiag.load(xarray.DataArray(DRAWS.values, name="log_lik"))

    both = xarray.DataTree.from_dict({"log_likelihood": xarray.Dataset({"y": DRAWS, "z": -DRAWS})})
    with refused("ambiguous_predictions", saying="key="):
        pacdiag.load(both)
    assert_array_equal(load_warning("arviz_in_sample", both, key="z").members[0], -DRAWS[0, 0])


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # inside ArviZ
def test_the_optimal_weights_are_those_of_stacking(results):
    report = pacdiag.diagnose(load_warning("leave_one_out", results))
    table = arviz.compare(results, method="stacking").loc[list(results)]
    assert report.names == tuple(results)
    assert_allclose(report.fitted_weights.optimal.weights, table["weight"], atol=2e-3)
    assert table["weight"].max() < 0.7
    elpds = [result.elpd for result in results.values()]
    assert_allclose(-40 * report.decomposition.log_loss.member_losses, elpds)


def test_nothing_is_called_a_guarantee(results):
    predictions = load_warning("leave_one_out", results, classes=2, groups=np.arange(40) // 2)
    report = pacdiag.diagnose(predictions)
    assert (report.regime.verdict, report.regime.nominal) == ("combination", True)
    assert (report.certificates, report.perplexity) == ((), None)
    assert "false alarm" not in words(report)
    for table in pacdiag.compare({"a": predictions}), pacdiag.shift({"a": predictions}):
        assert table.to_dict()["nominal"]
        assert "rough guides" in words(table)
    pacdiag.score(predictions).save("scores.npz")
    with refused("leave_one_out"):
        pacdiag.certify(pacdiag.Scores.load("scores.npz"))


@pytest.mark.parametrize(("scale", "factor"), [("log", 1), ("negative_log", -1), ("deviance", -2)])
def test_the_results_of_arviz_0_on_any_scale(scale, factor, results):
    # ArviZ 0 cannot be installed beside ArviZ 1. Its result is a Series with these entries.
    elpd_data = type("ELPDData", (pd.Series,), {"__module__": "arviz.stats.stats_utils"})
    old = {
        name: elpd_data(
            [False, factor * result.elpd_i, result.pareto_k, scale],
            index=["warning", "loo_i", "pareto_k", "scale"],
        )
        for name, result in results.items()
    }
    assert_allclose(load_warning("leave_one_out", old).members, terms(results))


def test_what_needs_loading_first(results):
    for value in results, list(results.values()), FITS["left"]:
        with refused("needs_load", saying="pacdiag.load"):
            pacdiag.diagnose(value)
    assert "pooled_draws" in codes(load_warning("arviz_in_sample", FITS).notes)


def test_results_without_every_term(results):
    for result in (
        arviz.loo(FITS["left"], pointwise=False),
        arviz.loo_subsample(FITS["left"], observations=10, pointwise=True),
    ):
        with refused("not_pointwise", saying="pointwise=True"):
            pacdiag.load({**results, "left": result})


def test_a_high_pareto_k_is_counted(results):
    shapes = results["left"].pareto_k.copy(data=np.where(np.arange(40) < 3, 0.9, 0.1))
    with pytest.warns(UserWarning, match="Leave-one-out|left: Pareto k is above 0.62 for 3"):
        predictions = pacdiag.load({**results, "left": replace(results["left"], pareto_k=shapes)})
    assert codes(predictions.warnings) == ["leave_one_out", "high_pareto_k"]


def test_observations_are_matched_by_their_labels(results):
    right = results["right"]

    def with_terms(changed):
        return {**results, "right": replace(right, elpd_i=changed)}

    for changed in right.elpd_i[::-1], right.elpd_i.drop_vars("site").rename(site="y_dim_0"):
        assert_array_equal(
            load_warning("leave_one_out", with_terms(changed)).members, terms(results)
        )
    with refused("observations_differ", saying="39 against 40"):
        pacdiag.load(with_terms(right.elpd_i[1:]))
    renamed = with_terms(right.elpd_i.assign_coords(site=[site.upper() for site in SITES]))
    with refused("observations_differ", saying="id_key=''"):
        pacdiag.load(renamed)
    assert_array_equal(load_warning("leave_one_out", renamed, id_key="").members, terms(results))


def test_dimensions_are_matched_by_their_names(results):
    grid = xarray.DataArray(terms(results)[0].reshape(5, 8), dims=("site", "day"))
    pair = [replace(results["left"], elpd_i=one) for one in (grid, grid.T)]
    assert_array_equal(load_warning("leave_one_out", pair).members, terms(results)[[0, 0]])
