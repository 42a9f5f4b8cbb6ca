import pytest

from tfmill.base import counted


@pytest.mark.parametrize(
    ("plural", "singular"),
    [
        ("items", "item"),
        ("classes", "class"),
        ("audio files have no transcript and were", "audio file has no transcript and was"),
        ("examples are exact copies of others.", "example is an exact copy of others."),
        ("clips exceed full scale, and are clipped to it.", "clip exceeds full scale, and is clipped to it."),
    ],
)
def test_a_count_agrees_with_its_words(plural, singular):
    assert counted(1, plural) == f"1 {singular}"
    assert counted(1200, plural) == f"1,200 {plural}"
