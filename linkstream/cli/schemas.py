"""`linkstream schemas`."""

from pathlib import Path
from typing import Annotated

from linkstream.cli.options import Config, output


def schemas(folder: Annotated[Path, output("DIR", "Where to write them.")], config: Config = None) -> None:
    """Write the JSON Schema and the Avro schema of every record."""
    import json

    from linkstream.schemas.derived import avro_schema, json_schema
    from linkstream.schemas.records import DEFINITIONS

    folder.mkdir(parents=True, exist_ok=True)
    for name, record in DEFINITIONS.items():
        for ending, schema in (("schema.json", json_schema(record)), ("avsc", avro_schema(record))):
            (folder / f"{name}.{ending}").write_text(json.dumps(schema, indent=2) + "\n")
    print(f"wrote {2 * len(DEFINITIONS)} schemas to {folder}")
