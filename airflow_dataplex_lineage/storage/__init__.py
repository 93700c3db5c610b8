"""Files in a folder or under a ``gs://`` URL, behind one interface.

Everything that the provider stores goes through here, so Cloud Storage is always reached with the same identity and
endpoint as every other call. It imports no Google library.
"""

from __future__ import annotations

import os
from pathlib import Path

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.storage.base import Storage, StoredFile
from airflow_dataplex_lineage.storage.bucket import Bucket
from airflow_dataplex_lineage.storage.folder import Folder

__all__ = ["Folder", "Storage", "StoredFile", "open_parent", "open_storage"]


def open_storage(
    where: str | os.PathLike[str], connection: ApiSession, *, setting: str, private: bool = True
) -> Storage:
    """Return the storage at a path, a ``file://`` URL or a ``gs://`` URL. Nothing is read or created yet.

    :param setting: The setting or argument that gave the place, such as ``spool``, for error messages.
    :param private: In a folder, make new files readable by their owner alone. Otherwise the umask decides.
    :raises InputError: ``where`` is some other kind of URL.
    """
    text = os.fspath(where)
    if text.startswith("gs://"):
        if not text.removeprefix("gs://").partition("/")[0]:
            raise InputError(f"{setting}={text!r} names no bucket. Give a URL such as gs://my-bucket/{setting}.")
        return Bucket(text, connection)
    if "://" in text.removeprefix("file://"):
        raise InputError(f"Cannot use {setting}={text!r}. Give a folder, or a URL such as gs://my-bucket/{setting}.")
    return Folder(Path(text.removeprefix("file://")).expanduser().absolute(), setting, private=private)


def open_parent(
    file: str | os.PathLike[str], connection: ApiSession, *, setting: str, private: bool = True
) -> tuple[Storage, str]:
    """Return the storage that holds one file, and the file's name in it. The arguments are :func:`open_storage`'s."""
    folder, slash, name = os.fspath(file).rpartition("/")
    return open_storage(folder + slash, connection, setting=setting, private=private), name
