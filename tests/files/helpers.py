import pytest

import pacdiag
from pacdiag._notes import with_code
from tests.helpers import codes


def facts_of(predictions, code):
    """Return the facts of the one note that has this code."""
    (note,) = with_code(predictions.notes, code)
    return dict(note.facts)


def load_warning(code, *files, **options):
    """Load files that must give this one warning, both issued and recorded."""
    with pytest.warns(UserWarning) as issued:  # noqa: PT030, since the code is checked below
        predictions = pacdiag.load(*files, **options)
    assert codes(predictions.warnings) == [code]
    assert [str(warning.message) for warning in issued] == list(predictions.warnings)
    return predictions
