import pytest

from isostain.cli import main


def status(*arguments):
    """Run a command, and give its exit status or the message that it was refused with."""
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code
