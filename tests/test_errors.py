import pytest

import motiwlib as mw
from motiwlib.errors import suggestion


def test_only_a_near_choice_is_suggested():
    assert "Did you mean 'Donor'" in suggestion("Donnor", ["Inhibitor", "Donor"])
    assert suggestion("Donnor", ["Inhibitor", "x"]) == "The choices are 'Inhibitor', 'x'."


@pytest.mark.parametrize("read", ["read_tracks", "read_spots"])
def test_a_list_of_files_is_refused_with_a_remedy(read):
    with pytest.raises(mw.MotiwError, match="not a list.*give their folder"):
        getattr(mw, read)(["a.csv", "b.csv"])
