"""The feature cache: the only code that knows Zarr and Parquet. store_schema.md specifies the format."""

from tats.store.clip import Clip
from tats.store.layout import FeatureSet
from tats.store.queries import Queries, QueryStore, open_queries
from tats.store.reader import Store, open_store
from tats.store.summary import summarise_clip, summarise_store
from tats.store.verify import verify_store

__all__ = [
    "Clip",
    "FeatureSet",
    "Queries",
    "QueryStore",
    "Store",
    "open_queries",
    "open_store",
    "summarise_clip",
    "summarise_store",
    "verify_store",
]
