"""Small manifests, and what a loader makes of them."""

from daemons import open_loader
from PIL import Image

NAMES = ["a.png", "my b.png", "sub/é,😀.png"]


def writer(tmp_path):
    """A fixture: writes a manifest beside three images, whose levels are 10, 20 and 30."""
    (tmp_path / "sub").mkdir()
    for index, name in enumerate(NAMES):
        Image.new("L", (4, 4), 10 + 10 * index).save(tmp_path / name)

    def write(content, name="list.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def _as_list(column):
    """Of an image or a mask, only the first level."""
    if isinstance(column, list):
        return column
    return (column.reshape(len(column), -1)[:, 0] if column.ndim > 2 else column).tolist()


def read(source, **options):
    with open_loader(source, batch_size=1000, **options) as loader:
        (batch,) = loader
        return tuple(map(_as_list, batch))


def read_fields(source, **fields):
    return dict(zip(fields, read(source, fields=fields), strict=True))
