"""A block as a sample of a WebDataset tar: a safetensors file, and a JSON file that names its table."""

import hashlib
import json
import tarfile

from lprm.tables.splits import Split

HEADER_BYTES = tarfile.BLOCKSIZE  # before the block
END = bytes(2 * tarfile.BLOCKSIZE)  # of a tar


def sample(block: bytes, table: str, number: int, split: Split, rows: int) -> bytes:
    """Samples laid end to end, with `END` after them, are a tar. `number` counts the table's blocks."""
    key = f"{hashlib.sha256(table.encode()).hexdigest()[:16]}-{number:06}"
    about = json.dumps({"table": table, "split": split, "rows": rows}).encode()
    return _member(f"{key}.safetensors", block) + _member(f"{key}.json", about)


def _member(name: str, content: bytes) -> bytes:
    header = tarfile.TarInfo(name)
    header.size = len(content)
    return header.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE)
