"""Writes fleet files, and the secrets that they name."""

import json
import secrets
from pathlib import Path
from typing import Any

Table = dict[str, Any]


def write(file: Path, tables: dict[str, Table | list[Table]]) -> None:
    lines = []
    for name, content in tables.items():
        if isinstance(content, dict):
            lines += [f"[{name}]", *_assignments(content)]
        else:
            lines += [line for table in content for line in (f"[[{name}]]", *_assignments(table))]
    file.write_text("\n".join(lines) + "\n")


def write_new_secret(file: Path) -> None:
    file.touch(mode=0o600)
    file.write_text(secrets.token_hex(32))


def _assignments(table: Table) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in table.items()]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_assignments(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(str(value) if isinstance(value, Path) else value)
