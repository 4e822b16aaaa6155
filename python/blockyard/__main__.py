"""The `blockyard` command."""

import os
import sys

from ._errors import BlockyardError
from ._node import command_for


def main() -> None:
    try:
        command = command_for("cli.js")
    except BlockyardError as error:
        sys.exit(f"error: {error}")
    os.execv(command[0], [*command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
