import pytest

from streamtrack.errors import naming_flags, option


@pytest.mark.parametrize(
    ("arguments", "flag", "keyword"),
    [
        (["--channel"], "--channel", "channel="),
        (["--axes", "tyx"], "--axes tyx", 'axes="tyx"'),
        (["--follow", True], "--follow", "follow=True"),
        (["--threads", 1], "--threads 1", "threads=1"),
        (["--group-by"], "--group-by", "group_by="),
        (["--interval"], "--interval", "Settings(interval_min=...)"),
        (["-o"], "-o", "run="),
    ],
)
def test_an_option_is_named_as_its_reader_writes_it(arguments, flag, keyword):
    with naming_flags():
        assert option(*arguments) == flag
    assert option(*arguments) == keyword
