"""The data sets: a folder with `transfer.parquet` or `card.parquet`, or with `edges.parquet` and `nodes.parquet`."""

from pathlib import Path
from typing import NamedTuple

from linkstream.evaluation import splits, static
from linkstream.evaluation.splits import Sizes, Split
from linkstream.evaluation.views import View
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.files import read_events
from linkstream.schemas.settings import Settings
from linkstream.schemas.tables import read_table
from linkstream.schemas.times import parse_duration, parse_time

TERMS = {  # the cutoff and the horizon, by the folder's name. Any other set gets the defaults of `evaluate`
    "birmingham-cards": ("2017-03-01", "90d"),
    "email-eu": ("2004-11-28", "90d"),
    "erc20-adex": ("2018-02-01", "30d"),
    "erc20-dgd": ("2018-02-01", "90d"),
    "crunchbase": ("2012-10-01", "365d"),
}


class DataSet(NamedTuple):
    split: Split
    settings: Settings
    horizon: int


def load(folder: Path, sizes: Sizes, seed: int) -> DataSet:
    settings = Settings()
    if (folder / "edges.parquet").exists():
        edges, nodes = (
            read_table(folder / "edges.parquet", ["src", "dst"]),
            read_table(folder / "nodes.parquet", ["node"]),
        )
        events, settings = static.static_events({"transfer": edges}, nodes, settings, seed)
        split = splits.edge_sampling(View.of(events, settings), ["transfer"], sizes, seed)
        return DataSet(split, settings, static.HORIZON)
    inputs = [f"{name}={path}" for name in settings.relations if (path := folder / f"{name}.parquet").exists()]
    if len(inputs) != 1:
        raise LinkstreamError(f"expected one of transfer.parquet, card.parquet and edges.parquet in {folder}")
    whole = View.of(in_order(read_events(inputs, settings)), settings)
    day, length = TERMS.get(folder.name, (None, "90d"))
    horizon = parse_duration(length)
    cutoff = parse_time(day) if day else splits.default_cutoff(whole, horizon)
    return DataSet(splits.out_of_time(whole, cutoff, horizon, sizes, seed), settings, horizon)
