import doctest

from tfmill.base import registry


def test_the_examples_for_plug_in_authors_run():
    outcome = doctest.testmod(registry)
    assert outcome.attempted > 0
    assert outcome.failed == 0
