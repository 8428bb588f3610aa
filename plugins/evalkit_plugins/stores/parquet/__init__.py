"""The store that many machines share: Parquet files in a folder or on S3."""

from collections.abc import Iterator

from evalkit import Store, StoreError, StoreType, hookimpl


@hookimpl
def evalkit_stores() -> Iterator[StoreType]:
    yield StoreType("parquet", _open_folder, summary="Parquet files in a folder, for many writers")
    yield StoreType("s3", _open_bucket, summary="Parquet files in an S3 bucket, for many writers")


def _open_folder(path: str) -> Store:
    from evalkit_plugins.stores.parquet.folder import Folder
    from evalkit_plugins.stores.parquet.store import ParquetStore

    if not path or "://" in path:
        hint = "Write parquet:PATH, or s3://BUCKET/PREFIX for a bucket."
        raise StoreError("a Parquet store needs the path of a folder", hint=hint)
    return ParquetStore(Folder(path))


def _open_bucket(address: str) -> Store:
    from evalkit_plugins.stores.parquet.bucket import Bucket
    from evalkit_plugins.stores.parquet.store import ParquetStore

    return ParquetStore(Bucket(f"s3:{address}"))
