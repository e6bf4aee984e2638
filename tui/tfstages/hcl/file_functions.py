"""Tells whether a block may read a file while it is being planned."""

from tfstages.hcl import syntax
from tfstages.hcl.syntax import Block, Call

FILE_FUNCTIONS = frozenset({
    "file", "filebase64", "templatefile",
    "filemd5", "filesha1", "filesha256", "filesha512", "filebase64sha256", "filebase64sha512",
})  # fmt: skip
PATH_ARGUMENTS = ("filename", "source_file", "source_dir")  # of data sources


def reads_files(block: Block) -> bool:
    """Whether a block calls a function that reads a file, or is a data source that is given a path."""
    if block.type == "data" and not block.attributes.keys().isdisjoint(PATH_ARGUMENTS):
        return True
    parts = (part for attribute in block.all_attributes() for part in syntax.walk(attribute.expression))
    return any(isinstance(part, Call) and part.function in FILE_FUNCTIONS for part in parts)
