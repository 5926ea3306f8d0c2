import importlib

import pytest

from motiwlib.renamed import MODULES


@pytest.mark.parametrize("old", MODULES)
def test_every_old_name_leads_to_a_module(old):
    importlib.import_module(old)


def test_the_imports_of_the_first_notebooks_work():
    from motiwlib.simulate import power, validation
    from motiwlib.stats import ontology_checks

    assert callable(power.plan_in_words)
    assert callable(validation.score_screen)
    assert callable(ontology_checks.stability)
