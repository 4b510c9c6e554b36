"""Sets up a new site: its key, its public entry and its commented configuration."""

import tomllib
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import tomlkit

from securefedyj.infra.gate.keys import create_identity
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.config import CENTER_FILE, COORDINATOR_FILE, CenterConfig, CoordinatorConfig
from securefedyj.infra.storage.files import write_whole
from securefedyj_core.protocol.identity import Member
from securefedyj_core.protocol.job import DEFAULT_DEADLINE


def init_site(
    folder: Path, name: str | None, prefect_api_url: str, mailbox: str, endpoint_url: str | None, **terms: Any
) -> tuple[Member, Path]:
    """A center, or with no name the coordinator. Returns its entry, and the file that holds it.

    A configuration that is there already is kept, so that moving the key away and calling this again replaces it.
    """
    file_name = COORDINATOR_FILE if name is None else CENTER_FILE
    kind: type[CenterConfig | CoordinatorConfig] = CoordinatorConfig if name is None else CenterConfig
    values = {
        "name": name or "",
        "prefect_api_url": prefect_api_url,
        "deadline": DEFAULT_DEADLINE,
        **dict(Policy()),
        **terms,
    }
    text = _filled_template(file_name, values, _mailbox_lines(mailbox, endpoint_url))

    path = folder / file_name
    is_new = not path.exists()
    config = kind.parse(tomllib.loads(text), file_name, folder.absolute()) if is_new else kind.load(path)
    entry = folder / f"{config.name}.entry.json"
    member = create_identity(config.name, config.key, entry)
    if is_new:
        write_whole(path, text.encode())
    return member, entry


def _filled_template(file_name: str, values: dict[str, Any], mailbox_lines: str) -> str:
    template = Template(files(__name__).joinpath(file_name).read_text("utf-8"))
    literals = {key: tomlkit.item(value).as_string() for key, value in values.items()}
    return template.substitute(literals, mailbox=mailbox_lines)


def _mailbox_lines(location: str, endpoint_url: str | None) -> str:
    location_line = tomlkit.dumps({"location": location})
    if endpoint_url:
        return location_line + tomlkit.dumps({"endpoint_url": endpoint_url}).rstrip()
    return location_line + '# endpoint_url = "https://s3.example.org"'
