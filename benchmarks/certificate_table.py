"""Tabulate every held-out certificate for some ensembles, beside their observed losses.

python benchmarks/certificate_table.py --ensemble NAME FILE... [--ensemble NAME FILE...]
"""

import argparse
from collections.abc import Iterator

import pacdiag
from pacdiag.bounds.certificate import shown
from pacdiag.bounds.vote import TUNABLE, VOTE_BOUNDS


def cells(scores: pacdiag.Scores) -> Iterator[tuple[str, str]]:
    observed = {
        "average": 1 - pacdiag.calibration(scores).accuracy,
        "vote": pacdiag.decompose(scores, "zero_one").ensemble_loss,
    }
    for predictor, error in observed.items():
        yield f"**error of the {predictor}, observed**", f"**{error:.2%}**"
        named = [name for name, bound in VOTE_BOUNDS.items() if predictor in bound.predictors]
        for bound in "direct", "split", "cross", "occam", *named:
            cell = shown(pacdiag.certify(scores, "zero_one", bound=bound, predictor=predictor))
            if bound in TUNABLE:
                cell += f" ({pacdiag.fit_weights(scores, bound, predictor=predictor).bound:.1%})"
            yield f"`{bound}`", cell
    yield "**log loss, observed**", f"**{pacdiag.decompose(scores).ensemble_loss:.4f}**"
    for bound in "direct", "split", "cross", "second_order", "first_order":
        yield f"`{bound}`", shown(pacdiag.certify(scores, "log", bound=bound))


def main() -> None:
    parser = argparse.ArgumentParser(description="Tabulate every held-out certificate.")
    parser.add_argument(
        "--ensemble", nargs="+", action="append", required=True, metavar="NAME FILE"
    )
    ensembles = {name: files for name, *files in parser.parse_args().ensemble}
    print(f"| | {' | '.join(ensembles)} |\n{'|---' * (len(ensembles) + 1)}|")
    columns = [cells(pacdiag.score(pacdiag.load(files))) for files in ensembles.values()]
    for row in zip(*columns, strict=True):
        print(f"| {row[0][0]} | {' | '.join(cell for _, cell in row)} |")


if __name__ == "__main__":
    main()
